package values

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "github.com/skeg-dev/skeg/api/v1"
)

func TestEmptiedByApply(t *testing.T) {
	release := func(operation, field, values string) (decoded *v1.HelmRelease) {
		const text = `{"metadata":{"managedFields":[{"operation":%q,"fieldsV1":{"f:spec":{%q:{}}}}]},"spec":{"values":%s}}`
		require.NoError(t, json.Unmarshal(fmt.Appendf(nil, text, operation, field, values), &decoded))
		return decoded
	}
	for _, row := range []struct{ operation, field, live, next, want string }{
		{"Apply", "f:values", `{"a":{"x":1},"b":{"c":{"x":1}}}`, `{"a":{},"b":{"c":{}}}`, "[a b.c]"},
		{"Apply", "f:values", `{"a":{},"b":1,"c":{"x":1},"d":{"x":1}}`, `{"a":{},"b":{},"c":null,"e":{}}`, "[]"},
		{"Apply", "f:values", `{"a":[{"b":{"x":1}}]}`, `{"a":[{"b":{}}]}`, "[]"},
		{"Apply", "f:values", `{"a":1}`, `{}`, "[]"},
		{"Apply", "f:suspend", `{"a":{"x":1}}`, `{"a":{}}`, "[]"},
		{"Update", "f:values", `{"a":{"x":1}}`, `{"a":{}}`, "[]"},
	} {
		assert.Equal(t, row.want, fmt.Sprint(EmptiedByApply(release(row.operation, row.field, row.live), release("", "", row.next))), row)
	}
}
