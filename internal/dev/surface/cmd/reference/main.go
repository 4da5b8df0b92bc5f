// Command reference writes the generated pages of docs/reference. It runs from the root of the repository.
package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/skeg-dev/skeg/internal/dev/surface"
)

func main() {
	if err := write(); err != nil {
		fmt.Fprintln(os.Stderr, "reference:", err)
		os.Exit(1)
	}
}

func write() error {
	pages, err := surface.Reference(".")
	if err != nil {
		return err
	}
	for name, text := range pages {
		if err := os.WriteFile(filepath.Join("docs", "reference", name), []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}
