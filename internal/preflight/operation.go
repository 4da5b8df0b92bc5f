package preflight

import (
	"context"
	"fmt"
	"slices"
	"strings"

	helm "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/skeg-dev/skeg/internal/cluster"
	"github.com/skeg-dev/skeg/internal/isolate"
	"github.com/skeg-dev/skeg/internal/manifest"
	"github.com/skeg-dev/skeg/internal/redact"
	"github.com/skeg-dev/skeg/plan"
)

// Stage is a part of an operation. What one stage writes is there for the later ones.
type Stage int

// Stages, in order.
const (
	// StageFoundations has the namespace that skeg creates, and crds/.
	StageFoundations Stage = iota
	StagePreHooks
	StageObjects
	StagePostHooks
	StageTests
)

// Step is one write of an object.
type Step struct {
	manifest.Object
	Stage    Stage
	Resource schema.GroupResource
	// Hook is set if the object is one.
	Hook *manifest.Hook
	// Creates says that the object does not exist at that moment, and Deletes that the operation also deletes it.
	Creates, Deletes bool
	// Posted says that it is created by a plain create, not by an apply.
	Posted bool
	// MayFail says that the operation goes on if the object's pods fail.
	MayFail bool
	Trial
}

// recreates reports whether an ordinary object is deleted and made anew.
func (s Step) recreates() bool { return s.Hook == nil && s.Creates && s.Deletes }

// outcome returns the object as the server would store it, or else as the chart has it.
func (s Step) outcome() *unstructured.Unstructured {
	if s.After != nil {
		return s.After
	}
	return s.Unstructured
}

// goneBy reports whether the object is a hook that has been cleaned up when a stage begins.
func (s Step) goneBy(stage Stage) bool {
	return s.Hook != nil && s.Stage < stage && s.Hook.DeletedOn(helm.HookSucceeded)
}

// Operation is an install, upgrade, rollback or uninstall as the checks see it.
type Operation struct {
	// Steps are in the order of writing.
	Steps []Step
	// Declared lists the ordinary objects that stand afterwards, written or not.
	Declared []manifest.Object
	// Pruned lists the objects that are deleted, as the stored manifest has them.
	Pruned []manifest.Object
	// NewRecords counts the Secrets that skeg creates for itself in StorageNamespace, and FreedRecords those that it deletes first.
	NewRecords, FreedRecords int
	StorageNamespace         string
	// Awaited lists the namespaces that the plan of a dependency creates. What else that puts in them is not known.
	Awaited []string
	// Needs lists the permissions that do not follow from Steps.
	Needs []Need
}

// before returns the steps that are done and whose objects are still there when the step at an index begins.
func (o Operation) before(index int) []Step {
	stage := o.Steps[index].Stage
	return slices.DeleteFunc(slices.Clone(o.Steps[:index]), func(step Step) bool { return step.goneBy(stage) })
}

// upTo returns the steps whose objects are there by the end of a stage.
func (o Operation) upTo(stage Stage) []Step {
	return slices.DeleteFunc(slices.Clone(o.Steps), func(step Step) bool { return step.Stage > stage || step.goneBy(stage) })
}

func (o Operation) creates(id manifest.ID) bool {
	return slices.ContainsFunc(o.Steps, func(step Step) bool { return step.Creates && !step.recreates() && step.ID() == id })
}

func (o Operation) writes(id manifest.ID) bool {
	return slices.ContainsFunc(o.Steps, func(step Step) bool { return step.ID() == id })
}

func (o Operation) prunes(id manifest.ID) bool {
	return slices.ContainsFunc(o.Pruned, func(object manifest.Object) bool { return object.ID() == id })
}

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

	access   *access
	exists   map[manifest.ID]presence
	roles    map[manifest.ID]liveRole
	reviewed map[accountQuestion]answer
}

// Check returns the findings of the dry runs together with its own, less those that its own say better.
func (c *Checker) Check(ctx context.Context, findings []plan.Finding) ([]plan.Finding, error) {
	c.access, c.exists, c.roles = newAccess(c.Account.Reviews), map[manifest.ID]presence{}, map[manifest.ID]liveRole{}
	c.reviewed = map[accountQuestion]answer{}
	findings, err := c.checkPermissions(ctx, findings)
	if err != nil {
		return nil, fmt.Errorf("check permissions: %w", err)
	}
	invalid, err := c.checkSchemas(ctx)
	if err != nil {
		return nil, fmt.Errorf("check custom resources: %w", err)
	}
	if findings, err = c.checkPods(ctx, append(findings, invalid...)); err != nil {
		return nil, fmt.Errorf("check pods: %w", err)
	}
	if err := c.doubtOvertaken(ctx, findings); err != nil {
		return nil, fmt.Errorf("check what hooks may do: %w", err)
	}
	missing, err := c.checkReferences(ctx)
	if err != nil {
		return nil, fmt.Errorf("check references: %w", err)
	}
	return append(findings, missing...), nil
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
	if cluster.IsAnswer(err) {
		return nil
	}
	return err
}

// decode reads an object or a part of one. What does not fit its type is left for the dry run to report.
func decode[T any](fields map[string]any) (value T, ok bool) {
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &value)
	return value, err == nil
}

func text(fields map[string]any, path ...string) string {
	value, _, _ := unstructured.NestedString(fields, path...)
	return value
}

func mapping(fields map[string]any, path ...string) map[string]any {
	value, _, _ := unstructured.NestedFieldNoCopy(fields, path...)
	found, _ := value.(map[string]any)
	return found
}

// some lists the first few of the items, without repeats.
func some(items []string) string {
	const shown = 3
	items = distinct(items)
	if len(items) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
	}
	return strings.Join(items, ", ")
}

func distinct(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }
