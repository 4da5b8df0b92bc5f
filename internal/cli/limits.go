package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/skeg-dev/skeg/internal/engine"
)

// defaultRenderTimeout is text so that the linker can raise it in a build with the race detector, which renders many times slower.
var defaultRenderTimeout = "30s"

// limitFlags bound what one chart may use.
type limitFlags struct {
	renderTimeout time.Duration
	renderMemory  string
}

func (l *limitFlags) bind(flags *pflag.FlagSet) {
	timeout, _ := time.ParseDuration(defaultRenderTimeout) // A malformed one is zero, which limits refuses.
	flags.DurationVar(&l.renderTimeout, "render-timeout", timeout,
		"Time limit of one render; a release's spec.timeout applies if it is shorter")
	flags.StringVar(&l.renderMemory, "render-memory", "512Mi", "Memory limit of one render")
}

func (l *limitFlags) limits() (engine.Limits, error) {
	if l.renderTimeout <= 0 {
		return engine.Limits{}, errors.New("--render-timeout must be above zero")
	}
	// A render process needs a good part of the least just to start.
	memory, err := resource.ParseQuantity(l.renderMemory)
	if err != nil || memory.Cmp(resource.MustParse("64Mi")) < 0 || memory.Cmp(resource.MustParse("1Ti")) > 0 {
		return engine.Limits{}, fmt.Errorf("--render-memory %q is not a size from 64Mi to 1Ti; write it as 512Mi or 2Gi", l.renderMemory)
	}
	return engine.NewLimits(l.renderTimeout, memory.Value())
}
