package values

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"github.com/skeg-dev/skeg/internal/yamltext"
	"github.com/skeg-dev/skeg/plan"
)

// Changes compares Values with those of a stored revision. What is secret on either side is hidden on both,
// and what looks secret is hidden where it stands.
func (m *Merged) Changes(previous map[string]any, previousSecretPaths []string) []plan.Value {
	c := comparison{layers: m.layers}
	for _, text := range slices.Concat(m.SecretPaths, previousSecretPaths) {
		// A path that does not parse is empty, and hides everything.
		path, _ := yamltext.ParsePath(text)
		c.secret = append(c.secret, path)
	}
	before := asStored(previous)
	after := asStored(m.Values)
	c.shownBefore = hideSuspects(before, nil)
	c.shownAfter = hideSuspects(after, nil)
	c.maps(nil, before, after)
	return c.changes
}

// SecretsAt returns the text of the scalars at and under the paths.
func SecretsAt(values map[string]any, paths []string) []string {
	var found []any
	for _, text := range paths {
		path, _ := yamltext.ParsePath(text)
		value, _ := path.Lookup(values)
		found = append(found, value)
	}
	return scalarTexts(found)
}

// asStored gives values the form that they have after Helm has stored them as JSON.
func asStored(values map[string]any) map[string]any {
	var stored map[string]any
	if data, err := json.Marshal(values); err != nil || json.Unmarshal(data, &stored) != nil {
		return values
	}
	return stored
}

type comparison struct {
	layers  stack
	secret  []yamltext.Path
	changes []plan.Value
	// shownBefore and shownAfter are both sides without what looks secret.
	shownBefore, shownAfter any
}

// side is a value that may be absent, which is not the same as null.
type side struct {
	value any
	set   bool
}

func (c *comparison) maps(path yamltext.Path, before, after map[string]any) {
	keys := map[string]any{}
	maps.Copy(keys, before)
	maps.Copy(keys, after)
	for _, key := range sortedKeys(keys) {
		var b, a side
		b.value, b.set = before[key]
		a.value, a.set = after[key]
		c.compare(path.Key(key), b, a)
	}
}

func (c *comparison) compare(path yamltext.Path, before, after side) {
	if reflect.DeepEqual(before, after) {
		return
	}
	beforeMap, wasMap := before.value.(map[string]any)
	afterMap, isMap := after.value.(map[string]any)
	if (wasMap || !before.set) && (isMap || !after.set) && len(beforeMap)+len(afterMap) > 0 {
		c.maps(path, beforeMap, afterMap)
		return
	}
	beforeList, _ := before.value.([]any)
	afterList, _ := after.value.([]any)
	if len(beforeList) > 0 && len(beforeList) == len(afterList) {
		for i := range afterList {
			c.compare(path.Index(i), side{beforeList[i], true}, side{afterList[i], true})
		}
		return
	}
	change := plan.Value{Path: path.String(), Source: c.source(path, after)}
	change.Before, _ = path.Lookup(c.shownBefore)
	change.After, _ = path.Lookup(c.shownAfter)
	if slices.ContainsFunc(c.secret, func(s yamltext.Path) bool { return path.HasPrefix(s) || s.HasPrefix(path) }) {
		change.Before = hidden(before.value)
		change.After = hidden(after.value)
	}
	c.changes = append(c.changes, change)
}

func hidden(value any) any {
	if value == nil {
		return nil
	}
	return plan.Hidden
}

func (c *comparison) source(path yamltext.Path, after side) string {
	if !after.set {
		return ""
	}
	if setting := c.layers.top(path); setting.Layer != "" {
		return setting.Place()
	}
	for _, l := range slices.Backward(c.layers) {
		if l.target.HasPrefix(path) {
			return l.source
		}
	}
	return chartSource(defaultKey) // A targetPath copied the chart's list.
}
