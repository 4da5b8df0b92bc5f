package cli

import (
	"github.com/spf13/pflag"

	"github.com/skeg-dev/skeg/internal/operator"
	"github.com/skeg-dev/skeg/internal/source"
)

// legacyFlags are those that concern only the Flux Helm Operator's resources.
type legacyFlags struct{}

func (*legacyFlags) bind(*pflag.FlagSet) {}

func (*legacyFlags) configure(*operator.Options, source.Options) error { return nil }

// arguments returns the command line that the program's name and arguments stand for.
func arguments(argv []string) []string { return argv[1:] }
