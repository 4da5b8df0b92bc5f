package operator

import (
	"context"
	"errors"

	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
)

// publishMode tries until the admission policy knows how this operator runs. A standby waits until it holds a shard.
func (h *Manager) publishMode(ctx context.Context) {
	for attempt, warned := 0, false; ctx.Err() == nil; cluster.Sleep(ctx, planBackoff.After(attempt)) {
		if h.Shards.Owned() == 0 {
			continue
		}
		// The only added controller is that of the legacy APIs.
		err := h.Engine.PublishMode(ctx, h.Options.AllowNamespace, len(h.Options.Controllers) > 0)
		switch {
		case err == nil || ctx.Err() != nil:
			return
		case errors.Is(err, engine.ErrNoAdmissionPolicy):
			h.Options.Log.Warn("whoever may write a HelmRelease can act as the operator; run `skeg install --crds-only` and restart it",
				"cause", err)
			return
		case !warned && !cluster.IsTransient(err):
			warned = true
			h.Options.Log.Warn("the admission policy does not know this operator's account, tenant mode and legacy APIs; grant what is missing",
				"error", err)
		}
		attempt++
	}
}
