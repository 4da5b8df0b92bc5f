package diff

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// Surplus returns the fields and list items that an earlier apply left in live and that desired does not have,
// so that an apply of desired would remove them. [Untouched] does not see those.
func Surplus(desired, live *unstructured.Unstructured, owners Owners) []Path {
	var paths []Path
	walkApplied(nil, declared(desired), declared(live), owners.union(owner.isApply), func(path Path, wanted bool, _, _ any) {
		if !wanted {
			paths = append(paths, path)
		}
	})
	return paths
}

// Settled reports that live has all that desired declares, and no [Surplus]. It takes what else lies inside
// an atomic value, such as a nodeSelector, for the server's defaults, and disregards the order of keyed lists.
func Settled(desired, live *unstructured.Unstructured, owners Owners) bool {
	return Untouched(desired, live, owners) && len(Surplus(desired, live, owners)) == 0
}

// Proven reports that live alone shows that an apply of desired would change nothing, whatever was applied before.
// False means only that it cannot be told without the server.
func Proven(desired, live *unstructured.Unstructured, owners Owners) bool {
	proven := !owners.ClientSide() && Untouched(desired, live, owners)
	walkApplied(nil, declared(desired), declared(live), owners.union(owner.isApply), func(_ Path, wanted bool, want, have any) {
		proven = proven && wanted && !hasMore(want, have)
	})
	return proven && !slices.ContainsFunc(Compare(live, desired, owners), func(d Difference) bool { return d.Reordered })
}

// hasMore reports whether have holds a field, at any depth, that want lacks.
func hasMore(want, have any) bool {
	switch have := have.(type) {
	case map[string]any:
		mapping, _ := want.(map[string]any)
		for name, value := range have {
			if mapping[name] == nil || hasMore(mapping[name], value) {
				return true
			}
		}
	case []any:
		list, _ := want.([]any)
		for i, item := range have {
			if i >= len(list) || hasMore(list[i], item) {
				return true
			}
		}
	}
	return false
}

// walkApplied visits what the set owns in live: each outermost part that desired lacks, and each leaf that it has.
func walkApplied(path Path, desired, live any, set *fieldpath.Set, visit func(path Path, wanted bool, want, have any)) {
	look := func(element fieldpath.PathElement, under *fieldpath.Set) {
		have, exists := child(live, element)
		want, _ := child(desired, element)
		switch {
		case !exists || have == nil:
		case under != nil && (want != nil || !isItem(element)):
			walkApplied(path.with(element), want, have, under, visit)
		default:
			visit(path.with(element), want != nil, want, have)
		}
	}
	for element := range set.Members.All() {
		if _, hasParts := set.Children.Get(element); !hasParts {
			look(element, nil)
		}
	}
	for element := range set.Children.All() {
		under, _ := set.Children.Get(element)
		look(element, under)
	}
}
