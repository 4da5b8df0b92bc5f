package operator

import (
	"context"
	"time"

	"github.com/skeg-dev/skeg/internal/kube/cluster"
)

// signal never blocks: one signal that is waiting stands for any number.
func signal(signals chan<- struct{}) {
	select {
	case signals <- struct{}{}:
	default:
	}
}

// debounce calls do once for all the signals that arrive within delay of the first.
func debounce(ctx context.Context, signals <-chan struct{}, delay time.Duration, do func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-signals:
		}
		if !cluster.Sleep(ctx, delay) {
			return
		}
		select {
		case <-signals:
		default:
		}
		do()
	}
}
