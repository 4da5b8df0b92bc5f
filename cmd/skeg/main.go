// Command skeg keeps Helm releases at their declared state, as an operator or from the terminal.
package main

import (
	"os"

	"github.com/skeg-dev/skeg/internal/cli"
)

func main() { os.Exit(cli.Main()) }
