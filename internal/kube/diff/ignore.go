package diff

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// IgnoreFields returns a copy of desired whose apply leaves the given fields as they are in live.
// A field that another manager owns is left out. One that only Helm owns would vanish that way, so it gets
// the live value; pinned then says that the result holds only while live has not changed.
func IgnoreFields(desired, live *unstructured.Unstructured, paths []Path) (result *unstructured.Unstructured, pinned bool) {
	result = desired.DeepCopy()
	if len(paths) == 0 {
		return result, false
	}
	owners := OwnersOf(live)
	others := owners.union(owner.isOther)
	helm := owners.union(func(o owner) bool { return !o.isOther() })
	for _, path := range paths {
		current, exists := path.Get(live.Object)
		_, declared := path.Get(desired.Object)
		switch {
		case !exists, others.Has(fieldpath.Path(path)) && descend(helm, path).Empty():
			path.Remove(result.Object)
		case declared || touches(helm, path):
			path.Set(result.Object, runtime.DeepCopyJSONValue(current))
			pinned = true
		}
	}
	return result, pinned
}

// Keeping returns a copy of desired in which the given fields are as in live.
func Keeping(desired, live *unstructured.Unstructured, paths []Path) *unstructured.Unstructured {
	result := desired.DeepCopy()
	for _, path := range paths {
		if current, exists := path.Get(live.Object); exists {
			path.Set(result.Object, runtime.DeepCopyJSONValue(current))
		} else {
			path.Remove(result.Object)
		}
	}
	return result
}

// WithoutClientSide takes the result of a dry-run apply on an object that Helm 3 wrote, and removes the fields
// that the real apply will remove once it has taken over Helm 3's ownership.
func WithoutClientSide(result *unstructured.Unstructured) *unstructured.Unstructured {
	owners := OwnersOf(result)
	pruned := result.DeepCopy()
	removeUnwanted(pruned.Object, nil, owners.union(owner.isClientSide), owners.union(func(o owner) bool { return !o.isClientSide() }))
	return pruned
}

func removeUnwanted(object map[string]any, path Path, old, wanted *fieldpath.Set) {
	for element := range old.Members.All() {
		if _, partly := wanted.Children.Get(element); !partly && !wanted.Members.Has(element) {
			path.with(element).Remove(object)
		}
	}
	for element := range old.Children.All() {
		removeUnwanted(object, path.with(element), old.Children.Descend(element), wanted.WithPrefix(element))
	}
}
