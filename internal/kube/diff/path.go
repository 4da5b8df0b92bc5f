// Package diff compares objects field by field, and knows which manager owns which field.
// It touches nothing outside memory.
// It never talks to a cluster.
package diff

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// Path leads to a field. It names a list's item by its key where the server does, and otherwise by its index.
type Path fieldpath.Path

// Fields makes a path of field names.
func Fields(names ...string) Path {
	return Path(nil).Field(names...)
}

// Field returns the path extended by field names.
func (p Path) Field(names ...string) Path {
	for _, name := range names {
		p = p.with(fieldpath.FieldNameElement(name))
	}
	return p
}

// Named returns the path extended by the list item with the given name.
func (p Path) Named(name string) Path { return p.with(fieldpath.KeyElementByFields("name", name)) }

func (p Path) with(element fieldpath.PathElement) Path { return append(slices.Clip(p), element) }

// Within reports whether p is outer or lies under it.
func (p Path) Within(outer Path) bool {
	return len(p) >= len(outer) && fieldpath.Path(p[:len(outer)]).Equals(fieldpath.Path(outer))
}

// Overlaps reports whether one path lies within the other.
func (p Path) Overlaps(other Path) bool { return p.Within(other) || other.Within(p) }

var plainName = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// String gives a path such as .spec.containers[name=web].image or .data["tls.crt"].
func (p Path) String() string {
	var out strings.Builder
	for _, element := range p {
		switch {
		case element.FieldName != nil && plainName.MatchString(*element.FieldName):
			out.WriteString("." + *element.FieldName)
		case element.FieldName != nil:
			out.WriteString("[" + strconv.Quote(*element.FieldName) + "]")
		case element.Key != nil:
			keys := make([]string, len(*element.Key))
			for i, key := range *element.Key {
				keys[i] = fmt.Sprintf("%s=%v", key.Name, key.Value.Unstructured())
			}
			out.WriteString("[" + strings.Join(keys, ",") + "]")
		default:
			out.WriteString(element.String())
		}
	}
	return out.String()
}

// MarshalJSON writes the elements as managedFields spells them.
func (p Path) MarshalJSON() ([]byte, error) {
	elements := make([]string, len(p))
	for i, element := range p {
		var err error
		if elements[i], err = fieldpath.SerializePathElement(element); err != nil {
			return nil, err
		}
	}
	return json.Marshal(elements)
}

// UnmarshalJSON reads what MarshalJSON writes.
func (p *Path) UnmarshalJSON(data []byte) error {
	var elements []string
	if err := json.Unmarshal(data, &elements); err != nil {
		return err
	}
	*p = make(Path, len(elements))
	for i, element := range elements {
		var err error
		if (*p)[i], err = fieldpath.DeserializePathElement(element); err != nil {
			return err
		}
	}
	return nil
}

// Get returns the value at the path.
func (p Path) Get(object map[string]any) (any, bool) {
	var node any = object
	for _, element := range p {
		var found bool
		if node, found = child(node, element); !found {
			return nil, false
		}
	}
	return node, true
}

// Set puts a value at the path, making the mappings on the way. It does nothing where a list on the way lacks the item.
func (p Path) Set(object map[string]any, to any) { edit(object, p, to, false) }

// Remove deletes the value at the path, if there is one.
func (p Path) Remove(object map[string]any) { edit(object, p, nil, true) }

func edit(node any, path Path, to any, remove bool) any {
	if len(path) == 0 {
		return to
	}
	element := path[0]
	last := len(path) == 1
	if element.FieldName != nil {
		mapping, isMapping := node.(map[string]any)
		name := *element.FieldName
		switch _, exists := mapping[name]; {
		case remove && last:
			delete(mapping, name)
		case !exists && (remove || slices.ContainsFunc(path, isItem)):
		case isMapping:
			mapping[name] = edit(mapping[name], path[1:], to, remove)
		default:
			return map[string]any{name: edit(nil, path[1:], to, remove)}
		}
		return node
	}
	list, _ := node.([]any)
	switch at := indexOf(list, element); {
	case at < 0:
	case remove && last:
		return slices.Delete(list, at, at+1)
	default:
		list[at] = edit(list[at], path[1:], to, remove)
	}
	return node
}

func isItem(element fieldpath.PathElement) bool { return element.FieldName == nil }

func child(node any, element fieldpath.PathElement) (any, bool) {
	if element.FieldName != nil {
		mapping, _ := node.(map[string]any)
		found, ok := mapping[*element.FieldName]
		return found, ok
	}
	list, _ := node.([]any)
	if at := indexOf(list, element); at >= 0 {
		return list[at], true
	}
	return nil, false
}

func indexOf(list []any, element fieldpath.PathElement) int {
	if element.Index != nil {
		if *element.Index < len(list) {
			return *element.Index
		}
		return -1
	}
	return slices.IndexFunc(list, func(item any) bool { return identifies(element, item) })
}

func identifies(element fieldpath.PathElement, item any) bool {
	if element.Value != nil {
		return value.Equals(*element.Value, value.NewValueInterface(item))
	}
	mapping, isMapping := item.(map[string]any)
	if element.Key == nil || !isMapping {
		return false
	}
	for _, key := range *element.Key {
		actual := mapping[key.Name]
		if actual == nil && key.Name == "protocol" {
			// The one key of a built-in list that a manifest may leave to its default.
			actual = "TCP"
		}
		if !value.Equals(key.Value, value.NewValueInterface(actual)) {
			return false
		}
	}
	return true
}
