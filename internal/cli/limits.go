package cli

import (
	"github.com/spf13/pflag"

	"github.com/skeg-dev/skeg/internal/engine"
)

// limitFlags bound what one chart may use.
type limitFlags struct{}

func (*limitFlags) bind(*pflag.FlagSet) {}

func (*limitFlags) limits() (engine.Limits, error) { return engine.Limits{}, nil }
