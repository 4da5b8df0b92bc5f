package execute

import (
	"context"
	"time"

	helm "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/kube/health"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/redact"
)

// Work is the executable half of a plan.
type Work struct {
	Release          manifest.Release
	StorageNamespace string
	// Base is what was stored when the plan was made.
	Base storage.Snapshot
	// State is stored first. With no operation in it, that is all the work.
	State storage.State
	// Resume says that the operation has begun already.
	Resume bool
	// Abandon, if set, is why the operation is recorded as failed instead of being carried on. A rollback is only interrupted.
	Abandon string
	// Contents are the objects and hooks of the operation's revision.
	Contents *manifest.Contents

	// Backup, if set, runs under the lock and before any object is changed. Its error stops the operation.
	Backup func(context.Context, func(Event)) error
	// SaveSecret, if set, is called just before desired is applied over live, or live is deleted and desired is nil.
	// Its error leaves the object as it is.
	SaveSecret func(ctx context.Context, live, desired *unstructured.Unstructured, progress func(Event)) error
	// Namespace is created first, if set.
	Namespace *unstructured.Unstructured
	// CRDs are the objects from crds/ that are written.
	CRDs []SharedWrite
	// Record is the new revision, if the operation makes one.
	Record *helm.Release

	Timeout      time.Duration
	Wait         bool
	HealthChecks []v1.HealthCheck
	Rules        health.Rules
	// WaitForWatchEvent, if set, waits briefly for a watch event about one of the objects, and reports whether one came.
	WaitForWatchEvent func(context.Context) bool
	// RecheckFirst, if set, picks the objects that an earlier run did not find ready.
	RecheckFirst func(manifest.ID) bool
	// Logs asks for the last log lines of a failed container, before a hook's delete policy removes them.
	Logs       bool
	MaxHistory int
	Secrets    *redact.Redactor
}

// SharedWrite is the write of an object from crds/, which is in no record.
type SharedWrite struct {
	storage.Write
	Object manifest.Object
}

// Event reports progress.
type Event struct {
	// Verb is what happened, such as "created", "running" or "ready".
	Verb   string
	Object manifest.ID
	// Hook is the event that the object is a hook for, if it is one.
	Hook helm.HookEvent
	// Backup is where the backup of a CRD is, and Problem why none was made.
	Backup, Problem string
	// Saved says which data of a Secret was saved before it was overwritten, and how to get it back.
	Saved string
	// Logs are those of a hook that has succeeded and asks for them to be shown.
	Logs []health.Log
}

// Waiting says what an operation waits for.
type Waiting struct {
	Message  string
	Since    time.Time
	Deadline time.Time
	// Unready lists the objects that are waited for, and Effort is how long it took to look at them.
	Unready []health.Result
	Effort  time.Duration
	// ForReadiness says that those are the revision's own objects, all written, and not hooks or deletions.
	ForReadiness bool
}

// Failure is the recorded end of an operation that did not succeed. Any other error leaves the operation open.
type Failure struct {
	Message string
	// Culprits are the objects that failed or never became ready.
	Culprits []health.Result
	// unfinished says that nothing failed: the operation was given up while it waited.
	unfinished bool
}

func (f *Failure) Error() string { return f.Message }
