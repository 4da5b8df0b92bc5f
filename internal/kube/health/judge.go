// Package health tells whether objects work, and if not, why. It only reads.
package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/phrase"
	"github.com/skeg-dev/skeg/internal/redact"
)

// State is how an object is doing.
type State string

// States.
const (
	Ready State = "Ready"
	// Progressing may still become Ready.
	Progressing State = "Progressing"
	// Broken has a known fault, and may still become Ready once that is put right.
	Broken State = "Broken"
	// Failed does not become Ready without a change.
	Failed  State = "Failed"
	Missing State = "Missing"
)

// Unhealthy reports whether something is known to be wrong.
func (s State) Unhealthy() bool { return s == Broken || s == Failed || s == Missing }

// Result is the health of one object.
type Result struct {
	Object manifest.ID
	State  State
	// Message goes into status and Events. It holds no log line and no secret, and changes only when its cause does.
	Message string
	// Log names the container whose log may say more, if there is one.
	Log Log

	// crashLoop marks a failure that may still end when something else in the release starts to work.
	crashLoop bool
	// shownName, if set, is the object's name without what a secret put into it.
	shownName string
}

func (v Result) String() string { return v.Label() + ": " + v.Message }

// Label names the object for people.
func (v Result) Label() string {
	id := v.Object
	id.Name = cmp.Or(v.shownName, id.Name)
	return id.String()
}

// HidingNames returns a verdict that prints nothing of what a secret put into the names of the object and its pods.
func (v Result) HidingNames(secrets *redact.Redactor) Result {
	if shown := secrets.Name(v.Object.Name); shown != v.Object.Name {
		v.shownName = shown
	}
	v.Message = secrets.Name(v.Message)
	return v
}

// IsTerminal reports whether waiting cannot make all of a release's objects Ready.
func IsTerminal(verdicts []Result) bool {
	var looping, starting bool
	for _, verdict := range verdicts {
		switch {
		case verdict.crashLoop:
			looping = true
		case verdict.State == Failed, verdict.State == Missing:
			return true
		case verdict.State != Ready:
			starting = true
		}
	}
	// What is still starting may be the database that the crashing container needs.
	return looping && !starting
}

// Summary joins the first few verdicts into one line.
func Summary(verdicts []Result) string {
	var parts []string
	for _, verdict := range verdicts {
		parts = append(parts, verdict.String())
	}
	return phrase.Clauses(parts)
}

// Judge gives the health of one of a manifest's objects from its live form alone, which is nil if there is none.
func Judge(object manifest.Object, live *unstructured.Unstructured) Result {
	id := object.ID()
	verdict := Result{Object: id, State: Ready}
	switch {
	case live == nil && Ends(object):
		verdict.Message = "gone, as a finished " + id.Kind + " may be"
	case live == nil:
		verdict.State = Missing
		verdict.Message = "missing"
	case live.GetDeletionTimestamp() != nil:
		verdict.State = Broken
		verdict.Message = Terminating(live)
	case flag(live, "spec", "paused") && id.Group == "apps", flag(live, "spec", "suspend") && id.IsJob():
		verdict.Message = "paused"
	case isApps(live, "DaemonSet") && updatesOnDelete(live) && Observed(live) &&
		number(live, "status", "numberAvailable") >= number(live, "status", "desiredNumberScheduled"):
		// No rollout will replace its old pods, so none is awaited.
	case id.IsJob(), id.IsCore("Pod") && text(live, "status", "phase") == "Failed":
		return Outcome(live)
	case id.IsCRD():
		verdict.State, verdict.Message = established(live)
	default:
		verdict.State, verdict.Message = byConvention(live)
	}
	return verdict
}

// surplusPods begins kstatus's count of the pods beyond spec.replicas.
const surplusPods = "Pending termination: "

func byConvention(live *unstructured.Unstructured) (State, string) {
	result, err := status.Compute(live)
	switch {
	case err != nil:
		return Progressing, "its status cannot be read: " + err.Error()
	case result.Status == status.CurrentStatus:
		return Ready, ""
	case result.Status == status.FailedStatus && isApps(live, "Deployment"):
		return Failed, result.Message
	case manifest.IDOf(live).IsCore("Pod"):
		return Progressing, "not ready"
	case strings.HasPrefix(result.Message, surplusPods):
		// They may go on serving for as long as the new ones are not ready.
		return Progressing, "Pods still to go: " + strings.TrimPrefix(result.Message, surplusPods)
	case result.Status == status.FailedStatus, Condition(live, "Ready")["status"] == "False":
		return Broken, cmp.Or(result.Message, "not ready")
	}
	return Progressing, cmp.Or(result.Message, "not ready")
}

func established(crd *unstructured.Unstructured) (State, string) {
	if names := Condition(crd, "NamesAccepted"); names["status"] == "False" {
		return Failed, describe(names)
	}
	if Condition(crd, "Established")["status"] != "True" {
		return Progressing, "not established yet"
	}
	return Ready, ""
}

// Outcome says how a Job or Pod ended: Ready, Failed, or Progressing while it has not.
func Outcome(live *unstructured.Unstructured) Result {
	verdict := Result{Object: manifest.IDOf(live), State: Progressing, Message: "not finished"}
	phase := text(live, "status", "phase")
	failed := Condition(live, "Failed")
	switch {
	case phase == "Succeeded", Condition(live, "Complete")["status"] == "True":
		verdict.State = Ready
		verdict.Message = ""
	case phase == "Failed":
		verdict.State = Failed
		verdict.Message = "failed"
	case failed["status"] == "True":
		verdict.State = Failed
		verdict.Message = describe(failed)
	}
	return verdict
}

// Ends reports whether an object is meant to finish, after which it may be cleaned up.
func Ends(object manifest.Object) bool {
	policy := text(object.Unstructured, "spec", "restartPolicy")
	return object.ID().IsJob() || (object.ID().IsCore("Pod") && (policy == "Never" || policy == "OnFailure"))
}

// Inert reports whether objects of a kind work as soon as they exist.
func Inert(id manifest.ID) bool {
	return id.IsCore("ConfigMap") || id.IsCore("Secret") || id.IsCore("ServiceAccount") ||
		slices.Contains([]string{"rbac.authorization.k8s.io", "admissionregistration.k8s.io", "networking.k8s.io"}, id.Group)
}

// Terminating says what keeps a deleted object from going.
func Terminating(live *unstructured.Unstructured) string {
	if finalizers := live.GetFinalizers(); len(finalizers) > 0 {
		return fmt.Sprintf("being deleted, held by the finalizers %v", finalizers)
	}
	return "being deleted"
}
