package engine

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine/preflight"
	"github.com/skeg-dev/skeg/internal/engine/renderjob"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/isolate"
	"github.com/skeg-dev/skeg/internal/kube/health"
	"github.com/skeg-dev/skeg/internal/limit"
)

// Limits bound the time and memory of whatever runs a chart's or a release's own logic: templates, patches,
// schemas and health rules. With the zero value all that runs in this process, and unbounded.
type Limits struct {
	pool     *isolate.Pool
	timeout  time.Duration
	verdicts *health.RuleMemory
}

// NewLimits returns limits that child processes enforce. The program's main must call [ServeRenders].
func NewLimits(timeout time.Duration, memory int64) (Limits, error) {
	pool, err := isolate.NewPool(memory, "--render-memory")
	return Limits{pool: pool, timeout: timeout, verdicts: health.NewRuleMemory()}, err
}

// ServeRenders returns at once, unless this process was started to render. Then it never returns.
func ServeRenders() {
	isolate.Serve(renderjob.Task(), health.RuleTask(), preflight.SchemaTask())
}

// ExceedsLimit reports whether err says that a chart or a declaration is too large, too deep or too costly.
// The same input would fail again.
func ExceedsLimit(err error) bool { return errors.Is(err, limit.ErrExceeded) }

// OnSlowRender returns a context under which notify is called when a render turns out to be long or large,
// so that the caller can stop counting it as a worker. notify may be called often and concurrently, and must not block.
func OnSlowRender(ctx context.Context, notify func()) context.Context {
	return isolate.OnSlow(ctx, notify)
}

func (l Limits) runner(release *v1.HelmRelease) isolate.Runner {
	if own := helmrelease.Timeout(release); own > 0 && own < l.timeout {
		return isolate.Runner{Pool: l.pool, Timeout: own, TimeoutName: "spec.timeout"}
	}
	return isolate.Runner{Pool: l.pool, Timeout: l.timeout, TimeoutName: "--render-timeout"}
}

// listSize bounds one list that a template looks up. The template works on a copy of it.
func (l Limits) listSize() int {
	if l.pool == nil {
		return math.MaxInt
	}
	return int(min(l.pool.Memory()/2, math.MaxInt))
}

// compileRules is the part of checking a spec that must run under the limits.
func (l Limits) compileRules(ctx context.Context, release *v1.HelmRelease) error {
	if len(release.Spec.HealthChecks) == 0 {
		return nil
	}
	invalid, err := l.rules(release).Compile(ctx, release.Spec.HealthChecks)
	if invalid {
		return stageError(StageSpec, err)
	}
	return err
}

// rules runs a release's health checks. One that passed a limit gets another chance after an edit or a sync.
func (l Limits) rules(release *v1.HelmRelease) health.Rules {
	return health.Rules{
		Runner: l.runner(release), Memory: l.verdicts,
		Owner: fmt.Sprint(release.Namespace, "/", release.Name, "/", release.UID, "/", release.Generation, "/",
			release.Annotations[v1.SyncAnnotation]),
	}
}
