package diff_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/skeg-dev/skeg/internal/kube/diff"
)

func TestWhatTheLiveObjectProves(t *testing.T) {
	applied := object(t, `
metadata:
  managedFields:
  - manager: helm
    operation: Apply
    fieldsV1:
      f:spec:
        f:data: {f:a: {}, f:b: {}, f:emptied: {}}
        f:selector: {}
        f:items: {'k:{"name":"x"}': {".": {}, f:name: {}}, 'k:{"name":"y"}': {".": {}, f:name: {}}}
  - {manager: other, operation: Update, fieldsV1: {f:spec: {f:data: {f:theirs: {}}}}}
spec: {defaulted: 1, data: {a: 1, b: 2, theirs: 3}, selector: {app: web, track: old}, items: [{name: x}, {name: "y"}]}`)
	const data, selector, items = "data: {a: 1, b: 2}, ", "selector: {app: web, track: old}, ", `items: [{name: x}, {name: "y"}]`
	for _, row := range []struct {
		why, spec, surplus string
		settled, proven    bool
	}{
		{"defaults and others' fields are no surplus", data + selector + items, "[]", true, true},
		{"a changed value", "data: {a: 9, b: 2}, " + selector + items, "[]", false, false},
		{"a removed key", "data: {a: 1}, " + selector + items, "[.spec.data.b]", false, false},
		{"a removed mapping", selector + items, "[.spec.data.a .spec.data.b]", false, false},
		{"a removed item", data + selector + "items: [{name: x}]", "[.spec.items[name=y]]", false, false},
		{"more in an atomic value may be a default", data + "selector: {app: web}, " + items, "[]", true, false},
		{"another order", data + selector + `items: [{name: "y"}, {name: x}]`, "[]", true, false},
	} {
		desired, owners := object(t, "spec: {"+row.spec+"}"), diff.OwnersOf(applied)
		assert.Equal(t, row.surplus, fmt.Sprint(diff.Surplus(desired, applied, owners)), row.why)
		assert.Equal(t, row.settled, diff.Settled(desired, applied, owners), row.why)
		assert.Equal(t, row.proven, diff.Proven(desired, applied, owners), row.why)
	}
}
