// Package preflight turns what the cluster says about planned objects into findings. It only reads.
package preflight

import (
	"context"
	"fmt"

	"github.com/skeg-dev/skeg/internal/isolate"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/redact"
	"github.com/skeg-dev/skeg/plan"
)

// Checker runs the checks that need the whole operation. It serves one plan, and asks nothing twice.
type Checker struct {
	Operation
	// Account acts for the release, and Caller reads policy. They are the same without an account.
	Account, Caller *cluster.Client
	// Actor names the account in messages.
	Actor string
	// Discreet withholds the policy of namespaces where the account may not write.
	Discreet bool
	APIs     *cluster.APIs
	Secrets  *redact.Redactor
	// Runner evaluates the schemas of the chart's own CRDs.
	Runner isolate.Runner

	indexed  *index
	access   *access
	exists   map[manifest.ID]presence
	roles    map[manifest.ID]liveRole
	reviewed map[accountQuestion]answer
}

// Check returns the findings of the dry runs together with its own, less those that its own say better.
func (c *Checker) Check(ctx context.Context, findings []plan.Finding) (_ []plan.Finding, err error) {
	c.access = newAccess(c.Account.Reviews)
	c.exists = map[manifest.ID]presence{}
	c.roles = map[manifest.ID]liveRole{}
	c.reviewed = map[accountQuestion]answer{}
	for _, one := range []struct {
		subject string
		run     check
	}{
		{"permissions", c.checkPermissions},
		{"custom resources", adding(c.checkSchemas)},
		{"sizes", adding(c.checkSizes)},
		{"pods", c.checkPods},
		{"what hooks may do", c.doubtOvertaken},
		{"references", adding(c.checkReferences)},
	} {
		if findings, err = one.run(ctx, findings); err != nil {
			return nil, fmt.Errorf("check %s: %w", one.subject, err)
		}
	}
	return findings, nil
}

// check is given the findings so far, and returns them with its own. It may drop or lower earlier ones.
type check func(context.Context, []plan.Finding) ([]plan.Finding, error)

// adding makes a check of a function that needs no earlier findings.
func adding(find func(context.Context) ([]plan.Finding, error)) check {
	return func(ctx context.Context, earlier []plan.Finding) ([]plan.Finding, error) {
		own, err := find(ctx)
		return append(earlier, own...), err
	}
}

// mayReveal reports whether the caller's view of a namespace may be shown to whoever declared the release.
func (c *Checker) mayReveal(ctx context.Context, namespace string) (bool, error) {
	if !c.Discreet {
		return true, nil
	}
	for _, step := range c.Steps {
		if step.GetNamespace() != namespace {
			continue
		}
		if allowed, err := c.access.allowsAll(ctx, step.writing()); allowed || err != nil {
			return allowed, unlessAnswer(err)
		}
	}
	return false, nil
}

// unlessAnswer drops a refusal, after which a check cannot tell, and keeps an error that should end the plan.
func unlessAnswer(err error) error {
	if cluster.IsAPIError(err) {
		return nil
	}
	return err
}
