package importer

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skeg-dev/skeg/internal/yamltext"
)

// node is a place in another tool's resource. Reading it marks it as dealt with, so that whatever is left
// can be listed as not carried over, be it a field that the tool has gained since.
type node struct {
	*reading
	path  yamltext.Path
	value any
}

// reading is one pass over an object.
type reading struct {
	// prefix names the object in messages, unless it is the one that is imported.
	prefix string
	// taken holds the paths that were dealt with, and all under them.
	taken map[string]bool
	errs  []error
}

func readSpec(o object, prefix string) node {
	return node{reading: &reading{prefix: prefix, taken: map[string]bool{}}, value: o.Object}.at("spec")
}

func (n node) String() string { return n.prefix + n.path.String() }

func (n node) isSet() bool { return n.value != nil }

func (n node) fail(format string, args ...any) {
	err := fmt.Errorf("%s: %s", n, fmt.Sprintf(format, args...))
	if !slices.ContainsFunc(n.errs, func(known error) bool { return known.Error() == err.Error() }) {
		n.errs = append(n.errs, err)
	}
}

// at returns the node under some keys, separated by dots.
func (n node) at(keys string) node {
	for key := range strings.SplitSeq(keys, ".") {
		n = n.child(key)
	}
	return n
}

func (n node) child(key string) node {
	fields, ok := n.value.(map[string]any)
	if !ok && n.isSet() {
		n.fail("must be a map")
	}
	return node{n.reading, n.path.Key(key), fields[key]}
}

func (n node) items() []node {
	list, ok := n.value.([]any)
	if !ok && n.isSet() {
		n.fail("must be a list")
	}
	items := make([]node, len(list))
	for i, item := range list {
		items[i] = node{n.reading, n.path.Index(i), item}
	}
	return items
}

func (n node) take() { n.taken[n.path.String()] = true }

// needless marks fields that skeg has no use for.
func (n node) needless(keys ...string) {
	for _, key := range keys {
		n.at(key).take()
	}
}

func as[T any](n node, expected string) T {
	n.take()
	value, ok := n.value.(T)
	if !ok && n.isSet() {
		n.fail("must be %s", expected)
	}
	return value
}

func (n node) text() string           { return as[string](n, "text; put it in quotes") }
func (n node) isTrue() bool           { return as[bool](n, "true or false") }
func (n node) fields() map[string]any { return as[map[string]any](n, "a map") }

func (n node) required() string {
	text := n.text()
	if n.value == nil || n.value == "" {
		n.fail("is missing")
	}
	return text
}

func (n node) choice(choices ...string) string {
	text := n.text()
	if text != "" && !slices.Contains(choices, text) {
		n.fail("must be one of %s", strings.Join(choices, ", "))
	}
	return text
}

func (n node) number() int32 {
	if whole, ok := n.value.(int64); ok {
		n.value = float64(whole)
	}
	number := as[float64](n, "a whole number")
	if number != math.Trunc(number) {
		n.fail("must be a whole number")
	}
	return int32(max(min(number, math.MaxInt32), math.MinInt32))
}

// duration returns nil for one that is not set, or zero.
func (n node) duration() *metav1.Duration {
	text := n.text()
	parsed, err := time.ParseDuration(text)
	if text != "" && err != nil {
		n.fail("must be a duration, such as 5m")
	}
	if parsed <= 0 {
		return nil
	}
	return &metav1.Duration{Duration: max(parsed, time.Second)}
}

func (n node) textMap() map[string]string {
	var texts map[string]string
	for _, key := range slices.Sorted(maps.Keys(n.fields())) {
		if texts == nil {
			texts = map[string]string{}
		}
		texts[key] = n.child(key).text()
	}
	return texts
}

// left returns what nobody has dealt with. False and empty text count as not set.
func (n node) left() []node {
	if n.taken[n.path.String()] {
		return nil
	}
	var children []node
	switch value := n.value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			children = append(children, n.child(key))
		}
	case []any:
		children = n.items()
	default:
		if value == nil || value == false || value == "" {
			return nil
		}
		return []node{n}
	}
	var left []node
	for _, child := range children {
		left = append(left, child.left()...)
	}
	if len(left) > 0 && !n.isEntered() {
		return []node{n}
	}
	return left
}

func (n node) isEntered() bool {
	own := n.path.String()
	for path := range n.taken {
		if strings.HasPrefix(path, own+".") || strings.HasPrefix(path, own+"[") {
			return true
		}
	}
	return false
}
