package storage

import (
	"slices"
	"time"

	helm "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
	"github.com/skeg-dev/skeg/internal/kube/diff"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// Operation is a plan's decisions and how far they have been carried out.
// With the revision's record it is all that another process needs to finish the work.
type Operation struct {
	Action plan.Action `json:"action"`
	// Revision is the record whose manifest the operation applies or removes.
	Revision int `json:"revision"`
	// RollbackTo is the revision that a rollback copies.
	RollbackTo int `json:"rollbackTo,omitempty"`
	// Inputs and Held replace the state's once the revision's record exists.
	Inputs *RevisionInputs    `json:"made,omitempty"`
	Held   stablevalues.Table `json:"held,omitzero"`
	Adopt  v1.AdoptPolicy     `json:"adopt,omitempty"`

	// Attempt identifies the declaration that an install or upgrade tries.
	Attempt            string `json:"attempt,omitempty"`
	IgnoreTestFailures bool   `json:"ignoreTestFailures,omitempty"`

	// Drain is a hook of an abandoned operation, which is left to end first.
	Drain *Target `json:"drain,omitempty"`
	// Establish names the CRDs from crds/ that must be served before the rest begins.
	Establish []string  `json:"establish,omitempty"`
	Hooks     []HookRun `json:"hooks,omitempty"`
	Writes    []Write   `json:"writes,omitempty"`
	Deletes   []Target  `json:"deletes,omitempty"`
	// Postponed are the objects from crds/ that the server could not take at the beginning.
	Postponed []WholeWrite `json:"postponed,omitempty"`

	Started time.Time `json:"started,omitzero"`
	Phase   Phase     `json:"phase,omitempty"`
	// Done counts the Writes or Deletes of the phase that come before the first unfinished one.
	Done int `json:"done,omitempty"`
	// Ahead lists, in order, the indexes of later Writes that are finished too, because they went on past one that must wait.
	Ahead []int `json:"ahead,omitempty"`
	// WaitingSince is when the present wait began.
	WaitingSince time.Time `json:"waitingSince,omitzero"`
}

// Phase is a stage of an operation.
type Phase string

// Phases. The empty one comes before the first.
const (
	PhaseDrain     Phase = "drain"
	PhaseEstablish Phase = "establish"
	PhasePreHooks  Phase = "pre-hooks"
	PhaseApply     Phase = "apply"
	PhaseDelete    Phase = "delete"
	PhaseWait      Phase = "wait"
	PhasePostHooks Phase = "post-hooks"
	PhaseTest      Phase = "test"
	PhaseFinish    Phase = "finish"
)

// Phases returns the operation's phases in order.
func (o *Operation) Phases() []Phase {
	switch o.Action {
	case plan.ActionRepair:
		return []Phase{PhaseApply, PhaseFinish}
	case plan.ActionUninstall:
		return []Phase{PhaseDrain, PhasePreHooks, PhaseDelete, PhaseWait, PhasePostHooks, PhaseFinish}
	default:
		return []Phase{PhaseDrain, PhaseEstablish, PhasePreHooks, PhaseApply, PhaseDelete, PhaseWait, PhasePostHooks, PhaseTest, PhaseFinish}
	}
}

// Remaining returns how many of a phase's total items are still to do.
func (o *Operation) Remaining(phase Phase, total int) int {
	phases := o.Phases()
	switch at, asked := slices.Index(phases, o.Phase), slices.Index(phases, phase); {
	case at < asked:
		return total
	case at == asked:
		return total - o.Done
	}
	return 0
}

// Unwritten returns the indexes of the Writes that are still to do.
func (o *Operation) Unwritten() []int {
	var open []int
	for i := len(o.Writes) - o.Remaining(PhaseApply, len(o.Writes)); i < len(o.Writes); i++ {
		if _, ahead := slices.BinarySearch(o.Ahead, i); !ahead {
			open = append(open, i)
		}
	}
	return open
}

// Wrote notes that one of the Writes is finished.
func (o *Operation) Wrote(index int) {
	at, _ := slices.BinarySearch(o.Ahead, index)
	o.Ahead = slices.Insert(o.Ahead, at, index)
	for len(o.Ahead) > 0 && o.Ahead[0] == o.Done {
		o.Done = o.Done + 1
		o.Ahead = o.Ahead[1:]
	}
}

// Rewound returns a copy that goes back to make the given writes, in place of the unwritten ones. No hook runs again,
// and one that is running may end first.
func (o *Operation) Rewound(writes []Write) *Operation {
	rewound := *o
	rewound.Writes = writes
	rewound.Done = 0
	rewound.Ahead = nil
	rewound.Deletes = o.Deletes[len(o.Deletes)-o.Remaining(PhaseDelete, len(o.Deletes)):]
	if phases := o.Phases(); slices.Index(phases, o.Phase) > slices.Index(phases, PhaseApply) {
		rewound.Phase = PhaseApply
		rewound.Drain = o.RunningHook()
		if rewound.Drain != nil {
			rewound.Phase = PhaseDrain
		}
	}
	return &rewound
}

// LateHookBegan reports whether a Job or Pod has been started since the objects were written.
func (o *Operation) LateHookBegan() bool {
	pre, _ := HookEvents(o.Action)
	return slices.ContainsFunc(o.Hooks, func(run HookRun) bool { return run.Event != pre && run.Runs() && run.Phase != "" })
}

// HookEvents returns the events before and after an action's work.
func HookEvents(action plan.Action) (pre, post helm.HookEvent) {
	name := string(action)
	if action == plan.ActionUninstall {
		name = "delete"
	}
	return helm.HookEvent("pre-" + name), helm.HookEvent("post-" + name)
}

// Target is one particular live object.
type Target struct {
	manifest.ID
	UID types.UID `json:"uid,omitempty"`
}

// Write is the apply of one of the manifest's objects. Its UID is empty for one that did not exist.
type Write struct {
	Target
	// Op is empty for a write that changes only who owns the fields.
	Op plan.Op `json:"op,omitempty"`
	// Owner is who managed the object when the plan was made, if not the release.
	Owner string `json:"owner,omitempty"`
	// IgnoredFields lists the fields that keep their live value.
	IgnoredFields []diff.Path `json:"yield,omitempty"`
	// Drop lists fields that the chart dropped but that have no owner, so that apply would leave them.
	Drop []diff.Path `json:"drop,omitempty"`
	// Restore says that a person's edit stands in the way of the apply, and is undone first.
	Restore bool `json:"restore,omitempty"`
	// IfMissing marks an unchanged object, which is written only if a hook has deleted it.
	IfMissing bool `json:"ifMissing,omitempty"`
}

// WholeWrite is a Write together with its object, for one that is in no record.
type WholeWrite struct {
	Write
	Object *unstructured.Unstructured `json:"object"`
}

// Desired returns the object with the fields of Drop emptied where that clears them. The server then refills none of them,
// and a workload rolls out once. The release owns the empty fields until its next write.
// A Secret's keys cannot be cleared so, and take an edit after the apply.
func (w Write) Desired(object manifest.Object) manifest.Object {
	if len(w.Drop) == 0 || w.IsCore("Secret") {
		return object
	}
	object.Unstructured = object.DeepCopy()
	for _, path := range w.Drop {
		path.Set(object.Object, "")
	}
	return object
}

// HookRun is one run of one hook.
type HookRun struct {
	// Hook is an index into the revision's parsed hooks.
	Hook  int            `json:"hook"`
	Event helm.HookEvent `json:"event"`
	// Target gets its UID, and a generated name, once the object exists.
	Target
	// Phase is empty at first, and Running from just before the object is created.
	Phase     helm.HookPhase `json:"phase,omitempty"`
	Started   time.Time      `json:"started,omitzero"`
	Completed time.Time      `json:"completed,omitzero"`
	// Displaced says that its operation was given up for helm or a suspension, while the hook still had time.
	Displaced bool `json:"displaced,omitempty"`
}

// RunningHook returns the Job or Pod that the operation is waiting for, if any.
func (o *Operation) RunningHook() *Target {
	if o.Drain != nil && (o.Phase == "" || o.Phase == PhaseDrain) {
		return o.Drain
	}
	for _, run := range o.Hooks {
		if run.Phase == helm.HookPhaseRunning && run.Runs() && run.Name != "" {
			return &run.Target
		}
	}
	return nil
}

// DisplacedHook returns the running hook as [State.Overdue] keeps it for the next operation to drain, or nil.
func (o *Operation) DisplacedHook() *HookRun {
	target := o.RunningHook()
	if target == nil {
		return nil
	}
	displaced := HookRun{Target: *target}
	if at := slices.IndexFunc(o.Hooks, func(run HookRun) bool { return run.Phase == helm.HookPhaseRunning && run.Target == *target }); at >= 0 {
		displaced = o.Hooks[at]
	}
	displaced.Displaced = true
	return &displaced
}
