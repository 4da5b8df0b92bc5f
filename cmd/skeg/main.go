// Command skeg keeps Helm releases at their declared state, as an operator or from the terminal.
package main

import (
	"os"
	_ "time/tzdata" // Charts name time zones, and the image has no database of them.

	"github.com/skeg-dev/skeg/internal/cli"
	"github.com/skeg-dev/skeg/internal/engine"
)

func main() {
	engine.ServeRenders()
	os.Exit(cli.Main())
}
