package release

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/batch"
	"github.com/skeg-dev/skeg/internal/engine/execute"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/plan"
)

// Causes of a failure to plan.
var (
	// ErrInvalid says that the HelmRelease is wrong, so trying again cannot help.
	ErrInvalid = errors.New("the HelmRelease is invalid")
	// ErrChart says that the chart could not be fetched or read.
	ErrChart = errors.New("the chart is not available")
	// ErrValues says that a source of values could not be read or merged.
	ErrValues = errors.New("the values are not available")
	// ErrRender says that the chart's templates or its schema refused the values.
	ErrRender = errors.New("the chart does not render")
	// ErrSecretInputMissing says that the selection lacks a secret input of the bundle.
	ErrSecretInputMissing = batch.ErrSecretInputMissing
)

// Causes for which a release's plan is refused before any of it is written.
var (
	// ErrBlocked says that the plan has a finding of severity error.
	ErrBlocked = engine.ErrBlocked
	// ErrDowngrade comes with ErrBlocked for a bundle whose chart is older than the deployed one.
	ErrDowngrade = batch.ErrDowngrade
	// ErrManaged says that an operator manages the release, and it is not suspended.
	ErrManaged = engine.ErrManaged
	// ErrStale says that the release changed after the plan was made.
	ErrStale = storage.ErrStale
	// ErrLocked says that another process was working on the release when the plan was made.
	ErrLocked = storage.ErrLocked
)

// Ends of an operation that has begun.
var (
	// ErrFailed says that the operation has ended without success: a hook failed, or an object was refused or never became ready.
	ErrFailed = errors.New("the operation failed")
	// ErrRolledBack says that the release whose upgrade failed is back at the revision before.
	// For the other releases of a bundle, see the [Result].
	ErrRolledBack = batch.ErrRolledBack
)

// Error is an error about one release.
type Error struct {
	// Namespace and Name are those of the HelmRelease.
	Namespace, Name string
	// Findings are those that block the plan, with [ErrBlocked].
	Findings []plan.Finding
	// Objects are those that failed or never became ready, with [ErrFailed].
	Objects []ObjectHealth
	Err     error

	// kind is the variable that stands for an error of an internal type, or nil.
	kind error
}

func (e *Error) Error() string {
	name := strings.Trim(e.Namespace+"/"+e.Name, "/")
	return strings.TrimPrefix(fmt.Sprintf("%s: %v%s", name, e.Err, batch.Blockers(e.Findings)), ": ")
}

// Unwrap returns Err.
func (e *Error) Unwrap() error { return e.Err }

// Is lets [errors.Is] find this package's variables.
func (e *Error) Is(target error) bool { return e.kind != nil && target == e.kind }

func invalid(release *v1.HelmRelease, err error) error {
	public := &Error{Err: err, kind: ErrInvalid}
	if release != nil {
		public.Namespace = release.Namespace
		public.Name = release.Name
	}
	return public
}

// publicError words err in this package's types. A context that has ended shows in it, whatever its cause.
func publicError(ctx context.Context, err error) error {
	errs := publicParts(err)
	if len(errs) > 0 && ctx.Err() != nil && !errors.Is(err, ctx.Err()) {
		errs = append(errs, ctx.Err())
	}
	if len(errs) == 1 {
		return errs[0]
	}
	return errors.Join(errs...)
}

// publicParts leaves out the releases that were skipped, so that errors.As finds a cause.
func publicParts(err error) []error {
	switch err := err.(type) { //nolint:errorlint // Only the top of the tree is a list of releases.
	case nil:
		return nil
	case *batch.Error:
		if errors.Is(err, batch.ErrSkipped) {
			return nil
		}
		return []error{aboutRelease(err)}
	case interface{ Unwrap() []error }:
		var parts []error
		for _, part := range err.Unwrap() {
			parts = append(parts, publicParts(part)...)
		}
		return parts
	}
	return []error{err}
}

func aboutRelease(internal *batch.Error) *Error {
	public := &Error{Namespace: internal.Release.Object.Namespace, Name: internal.Release.Object.Name, Err: internal.Err}
	if internal.Plan != nil {
		public.Findings = slices.DeleteFunc(slices.Clone(internal.Plan.Findings), func(found plan.Finding) bool {
			return found.Severity != plan.SeverityError
		})
	}
	if failure, failed := errors.AsType[*execute.Failure](internal.Err); failed {
		public.kind = ErrFailed
		public.Objects = healthOf(failure.Culprits)
	} else if early, failed := errors.AsType[*engine.StageError](internal.Err); failed {
		public.kind = map[engine.Stage]error{
			engine.StageSpec: ErrInvalid, engine.StageSource: ErrChart, engine.StageValues: ErrValues, engine.StageRender: ErrRender,
		}[early.Stage]
	}
	return public
}
