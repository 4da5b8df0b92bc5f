package preflight

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// dependent is an object as the garbage collector sees it.
type dependent struct {
	id manifest.ID
	// crd is the definition that its kind would have, were it a custom one.
	crd manifest.ID
	// head has its metadata. It is nil if that may not be read, and its owners are then unknown.
	head *unstructured.Unstructured
	// owners leaves out those that are gone, since they hold nothing.
	owners []*dependent
}

// fate is what some deletions mean for an object.
type fate struct {
	// causes are the deletions that take it with them. It is empty for one that stays.
	causes []manifest.ID
	// unknown says that it depends on an owner that may not be read.
	unknown bool
}

// fates follows ownership upwards, and visits each object once.
type fates struct {
	deleted func(manifest.ID) bool
	known   map[*dependent]fate
}

func newFates(deleted func(manifest.ID) bool) fates {
	return fates{deleted: deleted, known: map[*dependent]fate{}}
}

func (f fates) of(object *dependent) fate {
	if f.deleted(object.id) {
		return fate{causes: []manifest.ID{object.id}}
	}
	result, visited := f.known[object]
	if visited {
		return result
	}
	// Objects that own each other keep each other.
	f.known[object] = fate{}
	if result = f.throughOwners(object); len(result.causes) == 0 && f.deleted(object.crd) {
		result = fate{causes: []manifest.ID{object.crd}}
	}
	f.known[object] = result
	return result
}

// throughOwners applies the garbage collector's rule: an object goes once all of its owners have.
func (f fates) throughOwners(object *dependent) fate {
	result := fate{unknown: object.head == nil}
	for _, owner := range object.owners {
		theirs := f.of(owner)
		if len(theirs.causes) == 0 && !theirs.unknown {
			return fate{}
		}
		result.unknown = result.unknown || theirs.unknown
		for _, cause := range theirs.causes {
			if !slices.Contains(result.causes, cause) {
				result.causes = append(result.causes, cause)
			}
		}
	}
	return result
}
