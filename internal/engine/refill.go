package engine

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/engine/execute"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/diff"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// filledKeys returns the keys of a live Secret that the release leaves empty, and that someone has filled.
func (p *planner) filledKeys(live *unstructured.Unstructured) []string {
	if live == nil || !manifest.IDOf(live).IsCore("Secret") {
		return nil
	}
	return manifest.FilledKeys(p.stored.Live().Data(manifest.IDOf(live)), manifest.Data(live))
}

// planRefill gives a Secret that comes back the values with which its empty keys had been filled. No manifest may hold those,
// so the Secret is made ahead of the revision, whose write then leaves them. A hook that fills what is empty finds them there.
func (o *objectPlanner) planRefill(context.Context) error {
	for _, copied := range o.state.Copies {
		object, _ := o.target.contents.Find(copied.ID)
		at := slices.IndexFunc(o.state.Operation.Writes, func(write storage.Write) bool {
			return write.ID == copied.ID && write.Op == plan.OpCreate
		})
		declared := manifest.Data(object.Unstructured)
		keys := slices.DeleteFunc(slices.Clone(copied.Filled), func(key string) bool {
			value, has := declared[key]
			return !has || !manifest.IsBlank(value)
		})
		if at < 0 || len(keys) == 0 {
			continue
		}
		write := &o.state.Operation.Writes[at]
		filled := manifest.Object{Unstructured: object.DeepCopy()}
		for _, key := range keys {
			path := diff.Fields("data", key)
			path.Set(filled.Object, base64.StdEncoding.EncodeToString(copied.Data[key]))
			write.IgnoredFields = append(write.IgnoredFields, path)
			o.secrets.Add(string(copied.Data[key]))
		}
		for i, change := range o.result.Changes {
			if change.Op == plan.OpCreate && change.Kind == copied.Kind && change.Namespace == copied.Namespace && change.Name == copied.Name {
				addReason(&o.result.Changes[i], "with the "+strings.Join(keys, ", ")+" that it had before it was deleted")
			}
		}
		o.result.work.Backup = inTurn(o.result.work.Backup, o.createAhead(filled))
	}
	return nil
}

func (p *planner) createAhead(secret manifest.Object) Backup {
	client := p.result.writer
	secrets := p.secrets
	secret.SetResourceVersion(cluster.NoVersion)
	return func(ctx context.Context, _ func(execute.Event)) error {
		resource, err := client.Discovery.Resource(ctx, secret.GroupVersionKind())
		if err == nil {
			_, err = client.Apply(ctx, resource, secret.Unstructured, cluster.ForReal)
		}
		// The revision's write deals with one that has appeared. A namespace that is still to come has no data to open.
		if err == nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
			return nil
		}
		return fmt.Errorf("create %s with the keys that it had: %w", secret.ID(), secrets.Error(secret.Scrub(err)))
	}
}
