package values

import (
	"encoding/json"
	"math/rand/v2"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/skeg-dev/skeg/api/v1"
)

func asAppliedJSON(t *testing.T, stored, applied string) string {
	t.Helper()
	release := &v1.HelmRelease{}
	release.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: `{"spec":{"values":` + applied + `}}`}
	if stored != "" {
		release.Spec.Values = &runtime.RawExtension{Raw: []byte(stored)}
	}
	data, err := json.Marshal(AsApplied(release))
	require.NoError(t, err)
	return string(data)
}

func TestAsAppliedTakesOnlyNulls(t *testing.T) {
	for _, row := range []struct{ name, stored, applied, want string }{
		{"no values are stored", ``, `{"a":{"b":null}}`, `{"a":{"b":null}}`},
		{"a later edit wins", `{"a":1,"b":"text"}`, `{"a":null,"b":{"c":null}}`, `{"a":1,"b":"text"}`},
		{"an edit elsewhere leaves the null", `{"b":2}`, `{"a":null,"b":1,"c":1}`, `{"a":null,"b":2}`},
		{"a stored null stays", `{"a":null}`, `{"a":{"b":null}}`, `{"a":null}`},
		{"an edited list is left", `{"a":[{"n":2}]}`, `{"a":[{"n":1,"b":null}]}`, `{"a":[{"n":2}]}`},
		{"a removed list stays away", `{}`, `{"a":{"b":[null]}}`, `{}`},
		{"a damaged annotation", `{"a":1}`, `{"b":null`, `{"a":1}`},
		{"no null", ``, `{"a":1}`, `null`},
	} {
		assert.JSONEq(t, row.want, asAppliedJSON(t, row.stored, row.applied), row.name)
	}
}

func randomAppliedValue(random *rand.Rand, depth int) any {
	switch kind := random.IntN(2 + 2*min(depth, 1)); kind {
	case 0:
		return nil
	case 1:
		return random.IntN(3)
	case 2:
		return []any{randomAppliedValue(random, depth-1), randomAppliedValue(random, depth-1)}
	}
	entries := map[string]any{}
	for range random.IntN(4) {
		entries[string(rune('a'+random.IntN(4)))] = randomAppliedValue(random, depth-1)
	}
	return entries
}

func TestAsAppliedUndoesAMergePatch(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		applied, err := json.Marshal(map[string]any{"a": randomAppliedValue(random, 4), "b": randomAppliedValue(random, 4)})
		require.NoError(t, err)
		stored, err := jsonpatch.MergePatch([]byte("{}"), applied)
		require.NoError(t, err)
		require.JSONEq(t, string(applied), asAppliedJSON(t, string(stored), string(applied)), "stored as %s", stored)
	}
}
