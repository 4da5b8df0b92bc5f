package batch

import (
	"errors"
	"fmt"
	"strings"

	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/report"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
	"github.com/skeg-dev/skeg/internal/yamltext"
	"github.com/skeg-dev/skeg/plan"
)

// Causes that callers tell apart.
var (
	ErrSkipped            = errors.New("skipped")
	ErrDowngrade          = errors.New("it is a downgrade")
	ErrSecretInputMissing = errors.New("a secret input is missing")
	ErrRolledBack         = errors.New("it was rolled back")
)

// Error concerns one release. Those of several releases are joined.
type Error struct {
	Release input.Release
	// Plan is the one that was refused or failed, if any.
	Plan *engine.Plan
	Err  error
}

func (e *Error) Error() string {
	// In a bundle's folder, a release may have no namespace yet.
	name := strings.TrimPrefix(Key(e.Release).String(), "/")
	if e.Release.File == "" || e.Plan != nil {
		return fmt.Sprintf("%s: %v", name, e.Err)
	}
	return fmt.Sprintf("%s: %s: %v", yamltext.Place(e.Release.File, e.Release.Line), name, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// About says which release an error concerns, and where it is declared. It passes nil through.
func About(declared input.Release, err error) error {
	if err == nil {
		return nil
	}
	return &Error{Release: declared, Err: err}
}

// Blockers words the findings that block a plan, to follow an error for someone who has not seen the plan.
func Blockers(findings []plan.Finding) string {
	var text strings.Builder
	for _, found := range findings {
		if found.Severity == plan.SeverityError {
			text.WriteString("\n" + report.Finding(found))
		}
	}
	return text.String()
}
