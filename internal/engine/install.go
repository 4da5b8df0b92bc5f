package engine

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/cluster"
	"github.com/skeg-dev/skeg/internal/crd"
	"github.com/skeg-dev/skeg/internal/diff"
	"github.com/skeg-dev/skeg/internal/health"
	"github.com/skeg-dev/skeg/internal/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// InstallCRD creates or updates skeg's own CRD and waits until it is served. approve hears what would happen first.
// The op is empty when the CRD is up to date.
func (e *Engine) InstallCRD(ctx context.Context, approve func(plan.Op, manifest.ID) error) (plan.Op, manifest.ID, error) {
	parser := manifest.Parser{ClusterWide: func(schema.GroupKind) bool { return true }}
	objects, err := parser.Parse("the embedded CRD", string(crd.Manifest()))
	if err != nil {
		return "", manifest.ID{}, err
	}
	definition, id := objects[0], objects[0].ID()
	live, resource, err := e.Reader().Find(ctx, id, "v1")
	if err != nil {
		return "", id, err
	}
	result, err := e.Reader().Apply(ctx, resource, definition.Unstructured, cluster.DryRun)
	if err != nil {
		return "", id, fmt.Errorf("apply %s: %w", id, err)
	}
	op := plan.OpCreate
	if live != nil {
		if op = plan.OpUpdate; len(diff.Compare(live, result)) == 0 {
			return "", id, nil
		}
	}
	if err := approve(op, id); err != nil {
		return "", id, err
	}
	if _, err := e.clients.Writer.Apply(ctx, resource, definition.Unstructured, cluster.ForReal); err != nil {
		return "", id, fmt.Errorf("apply %s: %w", id, err)
	}
	err = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		live, err := e.Reader().Get(ctx, resource, id)
		_, notServed := e.Reader().Discovery.Resource(ctx, v1.GroupVersion.WithKind(v1.Kind))
		return notServed == nil && health.Judge(definition, live).State == health.Ready, err
	})
	if err != nil {
		return "", id, fmt.Errorf("wait for %s to be established: %w", id, err)
	}
	return op, id, nil
}
