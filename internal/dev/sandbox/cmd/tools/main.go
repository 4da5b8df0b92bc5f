// Command tools builds every program that the tests need, and prints their paths. `make test` runs it first.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/skeg-dev/skeg/internal/dev/sandbox/tools"
)

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "tools:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	toolbox, err := tools.Open()
	if err != nil {
		return err
	}
	for _, program := range append(tools.ControlPlane(), tools.Helm, tools.Helm3) {
		path, err := toolbox.Path(ctx, program, os.Stderr)
		if err != nil {
			return err
		}
		fmt.Println(path)
	}
	return nil
}
