package diff_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/skeg-dev/skeg/internal/kube/diff"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/redact"
	"github.com/skeg-dev/skeg/plan"
)

func object(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	parsed := &unstructured.Unstructured{}
	require.NoError(t, utilyaml.Unmarshal([]byte(text), &parsed.Object))
	return parsed
}

// live is an object in which helm applied the item a and the field kept, and another manager added the item b and took scaled.
func live(t *testing.T) *unstructured.Unstructured {
	return object(t, `
metadata:
  managedFields:
  - {manager: helm, operation: Apply, fieldsV1: {"f:spec": {"f:kept": {}, "f:items": {'k:{"name":"a"}': {".": {}, "f:name": {}, "f:v": {}}}}}}
  - {manager: other, operation: Update, fieldsV1: {"f:spec": {"f:scaled": {}, "f:items": {'k:{"name":"b"}': {".": {}, "f:name": {}}}}}}
spec: {kept: 1, scaled: 5, items: [{name: b}, {name: a, v: "1"}]}`)
}

func describe(differences []diff.Difference) []string {
	var lines []string
	for _, d := range differences {
		lines = append(lines, fmt.Sprintf("%s %v %v", d.Path, d.Before, d.After))
	}
	return lines
}

func TestCompare(t *testing.T) {
	owners := diff.OwnersOf(live(t))
	for _, row := range []struct {
		why, before, after string
		want               []string
	}{
		{"what only the server writes", "{status: {a: 1}, metadata: {generation: 1}}", "{status: {a: 2}, metadata: {generation: 2}}", nil},
		{"a new mapping names its keys", "{}", "{data: {tls.crt: x}}", []string{`.data["tls.crt"] <nil> x`}},
		{"an empty mapping can be the change", "{v: {}}", "{v: {emptyDir: {}}}", []string{".v.emptyDir <nil> map[]"}},
		{"items go by key", "{spec: {items: [{name: a, v: 1}]}}", "{spec: {items: [{name: b}, {name: a, v: 2}]}}", []string{".spec.items[name=a].v 1 2", ".spec.items[name=b] <nil> map[name:b]"}},
		{"a move is told apart", "{spec: {items: [{name: a}, {name: b}]}}", "{spec: {items: [{name: b}, {name: a}]}}", []string{".spec.items [[name=a] [name=b]] [[name=b] [name=a]]"}},
		{"a list without keys goes by index", "{args: [a, b]}", "{args: [a, c]}", []string{".args[1] b c"}},
		{"unless its length changes", "{args: [a]}", "{args: [a, c]}", []string{".args [a] [a c]"}},
	} {
		assert.Equal(t, row.want, describe(diff.Compare(object(t, row.before), object(t, row.after), owners)), row.why)
	}
}

func randomTree(random *rand.Rand, depth int) map[string]any {
	tree := map[string]any{"leaf": int64(random.IntN(3))}
	for _, name := range []string{"a", "b.c", "d"} {
		switch choice := random.IntN(5); {
		case choice == 0 && depth > 0:
			tree[name] = randomTree(random, depth-1)
		case choice == 1 && depth > 0:
			tree[name] = []any{randomTree(random, depth-1), "x"}[:1+random.IntN(2)]
		case choice == 2:
			tree[name] = fmt.Sprint(random.IntN(2))
		}
	}
	return tree
}

// withoutEmpty drops the mappings that are left when all of their keys have been removed.
func withoutEmpty(node any) any {
	switch node := node.(type) {
	case map[string]any:
		for name, value := range node {
			if mapping, ok := withoutEmpty(value).(map[string]any); ok && len(mapping) == 0 {
				delete(node, name)
			}
		}
	case []any:
		for _, item := range node {
			withoutEmpty(item)
		}
	}
	return node
}

func TestDifferencesLeadFromOneObjectToTheOther(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 1000 {
		before, after := &unstructured.Unstructured{Object: randomTree(random, 3)}, &unstructured.Unstructured{Object: randomTree(random, 3)}
		for _, difference := range diff.Compare(before.DeepCopy(), after) {
			// Paths are stored with an operation, so they must survive that too.
			stored, err := json.Marshal(difference.Path)
			require.NoError(t, err)
			var path diff.Path
			require.NoError(t, json.Unmarshal(stored, &path))
			if difference.After == nil {
				path.Remove(before.Object)
			} else {
				path.Set(before.Object, difference.After)
			}
		}
		require.Equal(t, after.Object, withoutEmpty(before.Object))
	}
}

func TestYield(t *testing.T) {
	current := live(t)
	desired := object(t, `spec: {kept: 2, scaled: 1, added: x, items: [{name: a, v: "2"}]}`)
	for _, row := range []struct {
		why, pointer, want string
		pinned             bool
	}{
		{"another's field is left out", "/spec/scaled", `spec: {kept: 2, added: x, items: [{name: a, v: "2"}]}`, false},
		{"helm's own gets the live value", "/spec/kept", `spec: {kept: 1, scaled: 1, added: x, items: [{name: a, v: "2"}]}`, true},
		{"one that is absent stays so", "/spec/added", `spec: {kept: 2, scaled: 1, items: [{name: a, v: "2"}]}`, false},
		{"an index counts in the manifest", "/spec/items/0/v", `spec: {kept: 2, scaled: 1, added: x, items: [{name: a, v: "1"}]}`, true},
	} {
		result, pinned := diff.IgnoreFields(desired, current, []diff.Path{diff.OwnersOf(current).Locate(desired, row.pointer)})
		assert.Equal(t, object(t, row.want), result, row.why)
		assert.Equal(t, row.pinned, pinned, row.why)
	}
}

func TestUntouched(t *testing.T) {
	current := live(t)
	for text, want := range map[string]bool{
		`spec: {kept: 1, items: [{name: a, v: 1000m}]}`: true,
		`spec: {kept: 2}`:            false,
		`spec: {scaled: 5}`:          false,
		`spec: {items: [{name: c}]}`: false,
		`spec: {removed: false}`:     false,
	} {
		assert.Equal(t, want, diff.Untouched(object(t, text), current, diff.OwnersOf(current)), text)
	}
}

func TestShowHidesWhatFacesASecret(t *testing.T) {
	secrets := &redact.Redactor{}
	secrets.Add("hunter2x")
	presenter := diff.Presenter{Object: manifest.ID{Kind: "ConfigMap"}, Secrets: secrets}
	assert.Equal(t, []plan.Field{
		{Path: ".a", Before: plan.Hidden, After: plan.Hidden},
		{Path: ".args", Before: []any{"-v"}, After: []any{"-v", plan.Hidden}},
	}, presenter.Show(diff.Compare(object(t, "{a: an older one, args: [-v]}"), object(t, "{a: hunter2x, args: [-v, --key=hunter2x]}"))))
}

func TestShowHidesASecretsDataThatNobodyKnows(t *testing.T) {
	const copied = "kubectl.kubernetes.io/last-applied-configuration"
	presenter := diff.Presenter{Object: manifest.ID{Kind: "Secret"}, Secrets: &redact.Redactor{}}
	fields := presenter.Show(diff.Compare(
		object(t, "{data: {a: by-hand}, stringData: {b: by-hand}, metadata: {annotations: {"+copied+": by-hand}}}"),
		object(t, "{data: {a: new}, stringData: {b: new}, metadata: {annotations: {"+copied+": new}}}")))
	assert.Len(t, fields, 3)
	for _, field := range fields {
		assert.Equal(t, []any{plan.Hidden, plan.Hidden}, []any{field.Before, field.After}, field.Path)
	}
}
