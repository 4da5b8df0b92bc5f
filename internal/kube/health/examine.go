package health

import (
	"context"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/redact"
)

// Text that others wrote is cut to this many characters, since a condition holds several such.
const quoteLimit = 600

// Examiner finds out why objects are not ready.
type Examiner struct {
	Client  *cluster.Client
	Secrets *redact.Redactor
	// Patience is how long a pod or claim may take before that alone counts as a fault. A Deployment has its own deadline.
	Patience time.Duration
	// Since is when the operation began that waits for the verdicts, and zero if none does.
	// Trouble from before then is not hopeless, because the operation may be its cure.
	Since time.Time
	// Checks are the release's own rules.
	Checks []v1.HealthCheck
	// Rules runs them.
	Rules Rules
	// Logs lets AddLogs and FinalLogs read the logs of containers.
	Logs bool
}

// Examine judges one of a manifest's objects and finds the cause of its trouble. live is nil for a missing one.
func (e Examiner) Examine(ctx context.Context, object manifest.Object, live *unstructured.Unstructured) Result {
	verdict, checked := e.check(ctx, live, time.Now())
	switch {
	case !checked && e.awaitsItsController(live):
		return Judge(object, live)
	case !checked:
		return e.Explain(ctx, Judge(object, live), live)
	case verdict.State == Ready || !hasPods(live):
		return verdict
	}
	// The release's own rule decides, and the pods only explain.
	found := e.look(ctx, live).cause()
	found.state = Progressing
	found.crashLoop = false
	return verdict.with(found)
}

// awaitsItsController reports whether a Deployment's pods can say nothing yet about what an operation has just written.
func (e Examiner) awaitsItsController(live *unstructured.Unstructured) bool {
	const patience = 10 * time.Second
	return !e.Since.IsZero() && live != nil && live.GroupVersionKind().GroupKind() == (schema.GroupKind{Group: "apps", Kind: "Deployment"}) &&
		!Observed(live) && time.Since(specWritten(live)) < min(patience, e.Patience/2)
}

// Explain adds the cause to a verdict where the object, its pods or its claims show one, and hides secrets in it.
// Diagnosis is a courtesy, so a read that fails only makes the message shorter.
func (e Examiner) Explain(ctx context.Context, verdict Result, live *unstructured.Unstructured) Result {
	switch {
	case live == nil, live.GetDeletionTimestamp() != nil:
	case verdict.State == Ready && e.Since.IsZero() && ReadyIgnoringPods(live):
		return e.look(ctx, live).doubt(verdict)
	case verdict.State == Ready:
	case hasPods(live):
		return e.look(ctx, live).explain(verdict)
	case verdict.Object.IsCore(claimKind):
		found := e.newScene(live).claimCause(e.readClaim(ctx, live))
		verdict.State = found.state
		verdict.Message = found.text
	default:
		verdict.Message = e.quote(verdict.Message)
	}
	return verdict
}

// quote makes text that others wrote fit for a message.
func (e Examiner) quote(text string) string {
	return clip(strings.Join(strings.Fields(e.Secrets.Text(text)), " "))
}

func clip(text string) string {
	if runes := []rune(text); len(runes) > quoteLimit {
		return string(runes[:quoteLimit]) + "..."
	}
	return text
}

// cause is what a pod, claim or Event says about the object above it. The zero value says nothing.
type cause struct {
	state     State
	text      string
	log       Log
	crashLoop bool
}

func (c cause) after(subject string) cause {
	c.text = subject + " " + c.text
	return c
}

func (s State) gravity() int {
	return map[State]int{Progressing: 1, Broken: 2, Missing: 3, Failed: 4}[s]
}

// graver prefers a where both are equally grave.
func graver(a, b cause) cause {
	if b.state.gravity() > a.state.gravity() {
		return b
	}
	return a
}

func (v Result) with(found cause) Result {
	if found.text == "" {
		return v
	}
	v.Message = v.Message + "; " + found.text
	v.Log = found.log
	if found.state.gravity() > v.State.gravity() {
		v.State = found.state
		v.crashLoop = found.crashLoop
	}
	return v
}
