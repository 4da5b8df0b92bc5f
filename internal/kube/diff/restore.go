package diff

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// ByHand reports whether a field manager is one of kubectl's.
func ByHand(manager string) bool { return strings.HasPrefix(manager, "kubectl") }

// Restore merges desired into a copy of live as an apply would, and also removes what a person put in the place
// of one of desired's fields: a port with another number, or exec for httpGet. An apply would keep both,
// which the server refuses. It returns nil if there is nothing of that sort.
func Restore(desired, live *unstructured.Unstructured) *unstructured.Unstructured {
	owners := OwnersOf(live)
	restored := live.DeepCopy()
	var r restoration
	r.merge(restored.Object, declared(desired), ownership{
		helm:   owners.union(func(o owner) bool { return !o.isOther() }),
		hand:   owners.union(func(o owner) bool { return ByHand(o.Manager) }),
		others: owners.union(func(o owner) bool { return o.isOther() && !ByHand(o.Manager) }),
	})
	if !r.displaced {
		return nil
	}
	return restored
}

type ownership struct{ helm, hand, others *fieldpath.Set }

func (o ownership) under(element fieldpath.PathElement) ownership {
	return ownership{o.helm.WithPrefix(element), o.hand.WithPrefix(element), o.others.WithPrefix(element)}
}

func (o ownership) all() *fieldpath.Set { return o.helm.Union(o.hand).Union(o.others) }

func mentions(set *fieldpath.Set, element fieldpath.PathElement) bool {
	_, partly := set.Children.Get(element)
	return partly || set.Members.Has(element)
}

type restoration struct{ displaced bool }

// goes decides on a field or item that desired lacks. missing says that live lacks one of desired's beside it.
func (r *restoration) goes(owned ownership, element fieldpath.PathElement, missing bool) bool {
	switch {
	case mentions(owned.others, element):
		return false
	case mentions(owned.hand, element):
		r.displaced = r.displaced || missing
		return missing
	}
	return mentions(owned.helm, element)
}

func (r *restoration) merge(live, desired any, owned ownership) any {
	switch desired := desired.(type) {
	case map[string]any:
		if mapping, ok := live.(map[string]any); ok && !owned.all().Empty() {
			return r.mergeFields(mapping, desired, owned)
		}
	case []any:
		if list, ok := live.([]any); ok {
			if merged, keyed := r.mergeItems(list, desired, owned); keyed {
				return merged
			}
		}
	}
	if agrees(desired, live) {
		return live
	}
	return runtime.DeepCopyJSONValue(desired)
}

func (r *restoration) mergeFields(live, desired map[string]any, owned ownership) map[string]any {
	var missing bool
	for name, want := range desired {
		missing = missing || (live[name] == nil && !agrees(want, nil)) || (live[name] == nil && isEmptyMapping(want))
	}
	for name := range live {
		if _, wanted := desired[name]; !wanted && r.goes(owned, fieldpath.FieldNameElement(name), missing) {
			delete(live, name)
		}
	}
	for name, want := range desired {
		if live[name] == nil && isEmptyMapping(want) {
			live[name] = map[string]any{}
		} else if merged := r.merge(live[name], want, owned.under(fieldpath.FieldNameElement(name))); merged != nil {
			live[name] = merged
		}
	}
	return live
}

// An empty mapping can be a choice, as emptyDir is.
func isEmptyMapping(node any) bool {
	mapping, ok := node.(map[string]any)
	return ok && len(mapping) == 0
}

func (r *restoration) mergeItems(live, desired []any, owned ownership) ([]any, bool) {
	keys, keyed := keysOf(live, owned.all())
	if !keyed || len(keys) == 0 {
		return nil, false
	}
	var merged []any
	var missing bool
	for _, want := range desired {
		if at := slices.IndexFunc(keys, func(key fieldpath.PathElement) bool { return identifies(key, want) }); at >= 0 {
			merged = append(merged, r.merge(live[at], want, owned.under(keys[at])))
		} else {
			merged = append(merged, runtime.DeepCopyJSONValue(want))
			missing = true
		}
	}
	for i, key := range keys {
		if indexOf(desired, key) < 0 && !r.goes(owned, key, missing) {
			merged = append(merged, live[i])
		}
	}
	return merged, true
}
