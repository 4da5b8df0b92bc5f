package engine

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// withheldError says that a release's account may not read a Secret of global values.
type withheldError struct {
	secret manifest.ID
	// namespace and account name the ServiceAccount.
	namespace, account string
}

func (w *withheldError) finding() plan.Finding {
	return finding.Error(finding.Forbidden, w.secret.String(),
		fmt.Sprintf("ServiceAccount %s/%s may not get this Secret of global values", w.namespace, w.account),
		fmt.Sprintf("Set spec.globalValues to Ignore, or grant the account get on the Secret %s in namespace %s, as `skeg rbac` does.",
			w.secret.Name, w.secret.Namespace))
}

func (w *withheldError) Error() string { return w.finding().Message + ". " + w.finding().Remedy }

// forbidsSecret tells the refusal of a Secret from that of the impersonation.
func forbidsSecret(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsForbidden(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "secrets"
}

// withheldFindings returns a finding for each withheld Secret, or nil if err has any other cause too.
func withheldFindings(err error) (findings []plan.Finding) {
	switch err := err.(type) { //nolint:errorlint // This walks the tree of errors.
	case *withheldError:
		return []plan.Finding{err.finding()}
	case interface{ Unwrap() error }:
		return withheldFindings(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, cause := range err.Unwrap() {
			more := withheldFindings(cause)
			if more == nil {
				return nil
			}
			findings = append(findings, more...)
		}
	}
	return findings
}

// PlanUnresolved turns an error of [Engine.Resolve] into a blocked plan, if all that is amiss is the right to read global values.
// It returns any other error as it is.
func (e *Engine) PlanUnresolved(ctx context.Context, release *v1.HelmRelease, unresolved error) (*Plan, error) {
	findings := withheldFindings(unresolved)
	if findings == nil {
		return nil, unresolved
	}
	p, err := e.newPlanner(ctx, release, helmrelease.Declared(release))
	if err != nil {
		return nil, err
	}
	planned := p.finish()
	// preflight.allow cannot lower these: there are no values to go on with.
	planned.Findings = finding.Arrange(findings, nil)
	return planned, nil
}
