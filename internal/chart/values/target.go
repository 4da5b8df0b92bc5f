package values

import (
	"fmt"
	"maps"
	"slices"

	"github.com/skeg-dev/skeg/internal/yamltext"
)

// deliver returns a copy of values with the layer's text at its target.
func (l layer) deliver(values map[string]any, below func(yamltext.Path) (any, error)) (map[string]any, error) {
	d := delivery{target: l.target, text: l.text, below: below}
	return d.intoMap(values, 0, true)
}

type delivery struct {
	target yamltext.Path
	text   string
	below  func(yamltext.Path) (any, error)
}

// into edits the value that the first depth steps lead to. While open is set, nothing on the way
// has replaced the layers below, so a missing list may be theirs.
func (d delivery) into(value any, depth int, open bool) (any, error) {
	if depth == len(d.target) {
		return d.text, nil
	}
	if d.target[depth].InList {
		return d.intoList(value, depth, open)
	}
	if _, isList := value.([]any); isList {
		return nil, fmt.Errorf("%s is a list; name an item, as in %[1]s[0]", d.target[:depth])
	}
	fields, _ := value.(map[string]any)
	return d.intoMap(fields, depth, open)
}

func (d delivery) intoMap(fields map[string]any, depth int, open bool) (map[string]any, error) {
	key := d.target[depth].Key
	child, set := fields[key]
	_, isMap := child.(map[string]any)
	edited, err := d.into(child, depth+1, open && (!set || isMap))
	if err != nil {
		return nil, err
	}
	out := map[string]any{}
	maps.Copy(out, fields)
	out[key] = edited
	return out, nil
}

func (d delivery) intoList(value any, depth int, open bool) (any, error) {
	here := d.target[:depth]
	index := d.target[depth].Index
	if value == nil && open {
		var err error
		if value, err = d.below(here); err != nil {
			return nil, err
		}
	}
	if fields, isMap := value.(map[string]any); isMap && len(fields) > 0 {
		return nil, fmt.Errorf("%s is a map, not a list; name a key in it", here)
	}
	items, _ := value.([]any)
	if index > len(items) {
		return nil, fmt.Errorf("the list %s has length %d, so the index may be at most %[2]d", here, len(items))
	}
	items = slices.Clone(items)
	if index == len(items) {
		items = append(items, nil)
	}
	var err error
	items[index], err = d.into(items[index], depth+1, false)
	return items, err
}
