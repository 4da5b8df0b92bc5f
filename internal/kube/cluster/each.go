package cluster

import (
	"context"
	"fmt"
	"runtime/debug"

	"golang.org/x/sync/errgroup"
)

// Each calls do for every item, a few at a time, and returns the results in the items' order.
// The first error stops new calls, but lets those in flight end, so that no write's outcome is left unknown.
func Each[Item, Result any](ctx context.Context, items []Item, do func(Item) (Result, error)) ([]Result, error) {
	results := make([]Result, len(items))
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(parallelism)
	for i, item := range items {
		group.Go(func() (err error) {
			// Charts bring objects of any shape, and one that trips this code must not end the operator.
			defer func() {
				if fault := recover(); fault != nil {
					err = fmt.Errorf("a fault in skeg: %v\n%s", fault, debug.Stack())
				}
			}()
			if failed.Err() == nil {
				results[i], err = do(item)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return results, ctx.Err()
}
