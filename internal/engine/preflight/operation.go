package preflight

import (
	"slices"

	helm "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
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

// thereBy reports whether the step's object is there by the end of a stage.
func (s Step) thereBy(stage Stage) bool { return s.Stage <= stage && !s.goneBy(stage) }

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
	return slices.DeleteFunc(slices.Clone(o.Steps), func(step Step) bool { return !step.thereBy(stage) })
}
