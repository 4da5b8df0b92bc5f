package release

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/skeg-dev/skeg/plan"
)

// Event is a [Started], [ObjectChanged], [Waiting], [BackedUp], [Replanned] or [Finished]. Later versions may add others.
type Event interface {
	// Release names the HelmRelease that the event is about.
	Release() types.NamespacedName
}

type subject struct{ name types.NamespacedName }

func (s subject) Release() types.NamespacedName { return s.name }

// Started says that an operation begins. A rollback after a failure is an operation of its own.
type Started struct {
	subject
	Plan plan.Release
}

// ObjectChanged says what has happened to an object or a hook.
type ObjectChanged struct {
	subject
	Object Object
	Verb   Verb
	// Hook is Helm's name for the moment, such as pre-upgrade, if the object is a hook.
	Hook string
}

// Verb is what has happened to an object.
type Verb string

// Verbs.
const (
	VerbCreated   Verb = "created"
	VerbUpdated   Verb = "updated"
	VerbAdopted   Verb = "adopted"
	VerbRecreated Verb = "recreated"
	VerbDeleted   Verb = "deleted"
	VerbKept      Verb = "kept"
	VerbReady     Verb = "ready"
	// VerbRunning and VerbSucceeded are for hooks, and VerbIgnored for a test that failed under test.ignoreFailures.
	VerbRunning   Verb = "running"
	VerbSucceeded Verb = "succeeded"
	VerbIgnored   Verb = "ignored"
)

// Waiting says what an operation waits for. It comes again whenever that changes.
type Waiting struct {
	subject
	Message string
	// Deadline is when the operation fails if nothing has moved.
	Deadline time.Time
}

// BackedUp says that a CRD and its objects were saved to File, for `skeg restore`.
// Where spec.preflight.allow lets an operation go on without a backup, File is empty and Problem says why.
type BackedUp struct {
	subject
	CRD           string
	File, Problem string
}

// Replanned says that a release's plan came out different once its dependencies were applied. This plan is the one that counts.
type Replanned struct {
	subject
	Plan plan.Release
}

// Finished says that an operation has ended or was cut off.
type Finished struct {
	subject
	Plan plan.Release
	// Notes is the chart's NOTES.txt after an operation that made a revision, with secrets hidden.
	Notes string
	// Err is nil after a success, and otherwise an [*Error].
	Err error
}
