package engine

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// Copies share a Secret with the held values, which must always fit.
const copiedBytes = 128 << 10

// copyDropped keeps the data of the looked-up or filled objects that a revision deletes, if the release has claims.
// A chart that keeps its password through lookup would otherwise draw a new one when its database is turned on again.
func (o *objectPlanner) copyDropped(ctx context.Context) error {
	var fresh []storage.Copy
	for _, deleted := range o.state.Operation.Deletes {
		lookedUp := o.mayBeLookedUp(deleted.ID)
		if !lookedUp && !deleted.IsCore("Secret") || len(claimNames(o.stored.Latest.All(), o.state.Claims)) == 0 {
			continue
		}
		live, _, err := o.client.Find(ctx, deleted.ID, "v1")
		if err != nil {
			return fmt.Errorf("read %s: %w", deleted.ID, err)
		}
		if live != nil && (lookedUp || len(o.filledKeys(live)) > 0) {
			fresh = append(fresh, o.copyOf(live))
		}
	}
	var size int
	o.state.Copies = slices.DeleteFunc(latestCopies(fresh, o.state.Copies), func(copied storage.Copy) bool {
		if o.hasWritten(copied.ID) && len(o.target.contents.Every(copied.ID)) > 0 {
			return true
		}
		own := 0
		for _, value := range copied.Data {
			own += len(value)
		}
		if size+own > copiedBytes {
			return true
		}
		size += own
		return false
	})
	return nil
}

// hasWritten reports whether a revision that succeeded has the object, and no later one has dropped it. Its copy is then outdated.
func (p *planner) hasWritten(id manifest.ID) bool {
	return len(p.stored.Deployed.Objects().Every(id)) > 0 && len(p.stored.Latest.Objects().Every(id)) > 0
}

// latestCopies returns each object's first copy.
func latestCopies(newestFirst ...[]storage.Copy) []storage.Copy {
	seen := sets.New[manifest.ID]()
	return slices.DeleteFunc(slices.Concat(newestFirst...), func(copied storage.Copy) bool {
		defer seen.Insert(copied.ID)
		return seen.Has(copied.ID)
	})
}

// copyFor answers a lookup that found nothing with the data that the object had when skeg deleted it, or returns nil.
func (p *planner) copyFor(request lookupRequest) map[string]any {
	for _, copied := range p.state.Copies {
		if request.name != "" && request.covers(copied.ID) && !p.hasWritten(copied.ID) {
			return objectOf(copied)
		}
	}
	return nil
}

// dropMisleadingCopies reports whether a render left out an object for which a copy answered, and withdraws those copies.
// Such a chart makes the object only while it is missing, and gets its values from the table instead.
func (p *planner) dropMisleadingCopies(rendered *manifest.Contents) bool {
	before := len(p.state.Copies)
	p.state.Copies = slices.DeleteFunc(slices.Clone(p.state.Copies), func(copied storage.Copy) bool {
		asked := slices.ContainsFunc(p.lookups, func(lookup lookupRequest) bool { return lookup.covers(copied.ID) })
		return asked && len(rendered.Every(copied.ID)) == 0
	})
	return len(p.state.Copies) < before
}

func (p *planner) copyOf(live *unstructured.Unstructured) storage.Copy {
	copied := storage.Copy{ID: manifest.IDOf(live), Data: map[string][]byte{}, Filled: p.filledKeys(live)}
	copied.Type, _ = live.Object["type"].(string)
	for key, value := range manifest.Data(live) {
		copied.Data[key] = []byte(value)
	}
	return copied
}

// objectOf returns a copy as a lookup would have found it.
func objectOf(copied storage.Copy) map[string]any {
	data := map[string]any{}
	object := map[string]any{
		"apiVersion": "v1", "kind": copied.Kind, "data": data,
		"metadata": map[string]any{
			"namespace": copied.Namespace, "name": copied.Name, "labels": map[string]any{}, "annotations": map[string]any{},
		},
	}
	for key, value := range copied.Data {
		data[key] = string(value)
		if copied.IsCore("Secret") {
			data[key] = base64.StdEncoding.EncodeToString(value)
			object["type"] = copied.Type
		}
	}
	return object
}
