package engine

import (
	"slices"

	"helm.sh/helm/v4/pkg/release/common"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/kube/diff"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// estimateFrom stands in for the server's diff when there is none to be had. It goes by the live object, since a stored manifest
// may never have been written. A field that only live has may be a default or another's, so it counts as removed only if
// an apply owns it, or goes reports so. goes may be nil. That nothing is found proves nothing: see [diff.Proven].
func estimateFrom(desired, live *unstructured.Unstructured, owners diff.Owners, goes func(diff.Path) bool) []diff.Difference {
	surplus := diff.Surplus(desired, live, owners)
	return slices.DeleteFunc(diff.Compare(live, desired, owners), func(difference diff.Difference) bool {
		if difference.After != nil {
			return difference.OnlyDefaults()
		}
		return !slices.ContainsFunc(surplus, difference.Path.Overlaps) && (goes == nil || !goes(difference.Path))
	})
}

// onceDeclared returns whether a field of an object is in one of the manifests that may have been written, and is nobody else's.
func (p *planner) onceDeclared(id manifest.ID, owners diff.Owners) func(diff.Path) bool {
	return func(path diff.Path) bool {
		revisions := []*storage.Revision{p.stored.Latest, p.stored.Deployed}
		return owners.Other(path) == "" && slices.ContainsFunc(revisions, func(stored *storage.Revision) bool {
			object, known := stored.Objects().Find(id)
			if known {
				_, known = path.Get(object.Object)
			}
			return known
		})
	}
}

// wasWritten reports whether the latest manifest is known to have been written whole, over all that came before it.
// helm 3 patches only what differs between two manifests, so it can leave what an unfinished revision wrote.
func (p *planner) wasWritten() bool {
	unfinished := func(header storage.Header) bool {
		return header.Status == common.StatusFailed || header.Status.IsPending()
	}
	return p.stored.Latest != nil && p.stored.Deployed != nil && p.stored.Latest.Revision == p.stored.Deployed.Revision &&
		(p.stored.LatestInputs() != nil || !slices.ContainsFunc(p.stored.Headers, unfinished))
}

// isInPlace reports whether a write can be left out although the server has not said so. written says that this very object was applied.
func isInPlace(object manifest.Object, live *unstructured.Unstructured, write storage.Write, owners diff.Owners, written bool) bool {
	desired, _ := diff.IgnoreFields(object.Unstructured, live, write.IgnoredFields)
	if written {
		return !owners.ClientSide() && diff.Settled(desired, live, owners)
	}
	return diff.Proven(desired, live, owners)
}

// inVersions returns what [estimateFrom] may take as removed from a CRD, in whose versions the server fills nothing in.
func inVersions(id manifest.ID) func(diff.Path) bool {
	return func(path diff.Path) bool { return id.IsCRD() && path.Within(diff.Fields("spec", "versions")) }
}
