package helmoperator

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// markObjects gives a revision's objects the antecedent annotation, once. An empty revision is one that has just ended.
// A failure is only a warning, as it was for the old operator, and the next sync tries again.
func (p *reconciliation) markObjects(ctx context.Context, revision string, objects []manifest.Object) {
	if revision != "" && p.memory.marked == revision {
		return
	}
	began := time.Now()
	clients, err := p.host.Engine.ClientsFor(ctx, p.translated.Release)
	if err == nil {
		_, err = cluster.Each(ctx, objects, func(object manifest.Object) (struct{}, error) {
			return struct{}{}, p.markObject(ctx, clients.Writer, object.ID(), p.old.Antecedent())
		})
	}
	p.observe(actionAnnotate, began, err == nil)
	if err == nil {
		p.memory.marked = revision
	} else if ctx.Err() == nil {
		p.announceOnce(corev1.EventTypeWarning, "AnnotationFailed", err.Error())
	}
}

func (p *reconciliation) markObject(ctx context.Context, writer *cluster.Client, id manifest.ID, value string) error {
	key := p.key.api.AntecedentKey()
	live, resource, err := writer.Find(ctx, id, "")
	if err == nil && live != nil && live.GetAnnotations()[key] != value {
		// Under Helm's field manager, the next upgrade would remove it.
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, key, value)
		_, err = writer.In(resource, id.Namespace).Patch(ctx, id.Name, types.MergePatchType, patch,
			metav1.PatchOptions{FieldManager: fieldManager})
	}
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("annotate %s with %s: %w", id, key, err)
	}
	return nil
}
