package diff

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/skeg-dev/skeg/internal/kube/cluster"
)

// Owners is a live object's managedFields.
type Owners []owner

type owner struct {
	metav1.ManagedFieldsEntry
	fields *fieldpath.Set
}

func (o owner) isApply() bool {
	return o.Manager == cluster.FieldManager && o.Operation == metav1.ManagedFieldsOperationApply && o.Subresource == ""
}

// isClientSide recognises what Helm 3 wrote.
func (o owner) isClientSide() bool {
	return o.Manager == cluster.FieldManager && o.Operation == metav1.ManagedFieldsOperationUpdate && o.Subresource == ""
}

func (o owner) isOther() bool { return !o.isApply() && !o.isClientSide() }

// OwnersOf reads an object's managedFields.
func OwnersOf(object *unstructured.Unstructured) Owners {
	var owners Owners
	for _, entry := range object.GetManagedFields() {
		fields := &fieldpath.Set{}
		if entry.FieldsV1 != nil && fields.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) == nil {
			owners = append(owners, owner{ManagedFieldsEntry: entry, fields: fields})
		}
	}
	return owners
}

// ClientSide reports whether Helm 3 owns fields, which server-side apply would never remove.
func (o Owners) ClientSide() bool { return slices.ContainsFunc(o, owner.isClientSide) }

// Other returns the manager besides Helm that last wrote at, under or over the path, or "".
func (o Owners) Other(path Path) string {
	var latest *owner
	for i, candidate := range o {
		if candidate.isOther() && touches(candidate.fields, path) && (latest == nil || !candidate.Time.Before(latest.Time)) {
			latest = &o[i]
		}
	}
	if latest == nil {
		return ""
	}
	return latest.Manager
}

func (o Owners) union(include func(owner) bool) *fieldpath.Set {
	all := &fieldpath.Set{}
	for _, candidate := range o {
		if include(candidate) {
			all = all.Union(candidate.fields)
		}
	}
	return all
}

func (o Owners) all() *fieldpath.Set { return o.union(func(owner) bool { return true }) }

// touches reports whether the set has the path, something under it, or an atomic value that contains it.
func touches(set *fieldpath.Set, path Path) bool {
	for i, element := range path {
		under, ok := set.Children.Get(element)
		if !ok {
			if !set.Members.Has(element) {
				return false
			}
			// A member without children is an atomic value, or only the existence of a mapping.
			// Mappings that managers share always have one of these names.
			return i == len(path)-1 || element.FieldName == nil ||
				!slices.Contains([]string{"annotations", "labels", "data"}, *element.FieldName)
		}
		set = under
	}
	return true
}

func descend(set *fieldpath.Set, path Path) *fieldpath.Set {
	for _, element := range path {
		set = set.WithPrefix(element)
	}
	return set
}

// itemElement returns how the set names a list's item.
func itemElement(list *fieldpath.Set, item any) (fieldpath.PathElement, bool) {
	for _, elements := range [][]fieldpath.PathElement{slices.Collect(list.Children.All()), slices.Collect(list.Members.All())} {
		for _, element := range elements {
			if identifies(element, item) {
				return element, true
			}
		}
	}
	return fieldpath.PathElement{}, false
}

// Locate turns a JSON pointer into the manifest's object into a path that also holds for the live object,
// whose lists may have more items.
func (o Owners) Locate(object *unstructured.Unstructured, pointer string) Path {
	var path Path
	var node any = object.Object
	shape := o.all()
	for token := range strings.SplitSeq(strings.TrimPrefix(pointer, "/"), "/") {
		element := fieldpath.FieldNameElement(strings.NewReplacer("~1", "/", "~0", "~").Replace(token))
		list, isList := node.([]any)
		if index, err := strconv.Atoi(token); isList && err == nil && index >= 0 {
			element = fieldpath.IndexElement(index)
			if index < len(list) {
				if keyed, ok := itemElement(shape, list[index]); ok {
					element = keyed
				}
			}
		}
		path = path.with(element)
		shape = shape.WithPrefix(element)
		node, _ = child(node, element)
	}
	return path
}
