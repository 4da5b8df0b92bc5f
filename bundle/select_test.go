package bundle_test

import (
	"bytes"
	"fmt"
	"log"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/bundle"
	"github.com/skeg-dev/skeg/internal/chart/render"
	"github.com/skeg-dev/skeg/internal/engine"
)

func renderSelected(t *testing.T, from *bundle.Bundle, selection bundle.Selection) string {
	t.Helper()
	capabilities, err := render.DefaultCapabilities("", nil)
	require.NoError(t, err)
	rendered, err := engine.Render(t.Context(), resolve(t, from, selection, "web"), capabilities)
	require.NoError(t, err)
	return rendered.Manifest
}

func TestLayersOfValues(t *testing.T) {
	t.Parallel()
	loaded := load(t, folderOf(
		releaseYAML("name: web", "valuesFrom: [{fileRef: {path: base.yaml}}, {configMapKeyRef: {name: common}}, {fileRef: {path: absent.yaml}, optional: true}], "+
			"values: {c: inline, d: inline}"),
		"secretInputs: [{name: key, targets: [{release: web, path: g}]}, {name: salt, base64: true, targets: [{release: web, path: 'list[0]'}]}]",
		"profiles: {one: {releases: {web: {values: {d: one, e: one}}}}, two: {releases: {web: {values: {e: two, f: two}}}}, plain: }",
	).with(tree{"base.yaml": "{a: file, b: file}", "common.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: common}, data: {values.yaml: '{b: map, c: map}'}}"}))
	type own struct {
		F     string `json:"f"`
		G     string `json:"g"`
		Count int    `json:"count"`
		Unset string `json:"unset,omitempty"`
	}
	selection := bundle.Selection{
		Profiles: []string{"one", "plain", "two"}, Values: map[string]any{"web": &own{F: "go", G: "go", Count: 3}},
		SecretInputs: map[string][]byte{"key": []byte("true\n"), "salt": {0xff, 0}},
	}
	assert.Equal(t, map[string]any{
		"a": "file", "b": "map", "c": "inline", "d": "one", "e": "two", "f": "go", "g": "true\n", "count": 3.0, "list": []any{"/wA="},
	}, valuesOf(t, loaded, selection, "web"))
	assert.ElementsMatch(t, []string{"true\n", "/wA="}, resolve(t, loaded, selection, "web").Layers.Secrets)

	selection.Profiles = []string{"two", "one"}
	assert.Equal(t, "one", valuesOf(t, loaded, selection, "web")["e"], "the later profile wins")
}

func TestProfilesSwitchSubchartsByTag(t *testing.T) {
	t.Parallel()
	loaded := load(t, folderOf(releaseYAML("name: web", ""),
		"profiles: {lean: {releases: {web: {tags: {extras: false}}}}, full: {releases: {web: {tags: {extras: true}}}}}"))
	assert.NotContains(t, renderSelected(t, loaded, bundle.Selection{Profiles: []string{"lean"}}), "name: extra")
	assert.Contains(t, renderSelected(t, loaded, bundle.Selection{Profiles: []string{"lean", "full"}}), "name: extra")
}

func TestOrderSurvivesAnOmittedRelease(t *testing.T) {
	t.Parallel()
	loaded := load(t, folderOf(
		releaseYAML("name: a, namespace: base", "")+releaseYAML("name: b", "dependsOn: [{name: a, namespace: base}]")+
			releaseYAML("name: c", "dependsOn: [{name: b}]")+releaseYAML("name: d", "dependsOn: [{name: b}, {name: c}, {name: outside}]"),
		"profiles: {short: {releases: {b: {omit: true}, c: {omit: true}}}}"))
	set, err := loaded.Select(bundle.Selection{Profiles: []string{"short"}, Namespace: "apps"})
	require.NoError(t, err)
	releases := set.HelmReleases()
	require.Len(t, releases, 2)
	assert.Equal(t, []string{"base", "apps"}, []string{releases[0].Namespace, releases[1].Namespace})
	assert.ElementsMatch(t, []v1.Dependency{{Name: "a", Namespace: "base"}, {Name: "outside", Namespace: "apps"}}, releases[1].Spec.DependsOn)
}

func randomValues(random *rand.Rand, depth int) map[string]any {
	values := map[string]any{}
	for range random.IntN(4) {
		key := string(rune('a' + random.IntN(3)))
		if values[key] = []any{float64(random.IntN(9)), nil, []any{key}}[random.IntN(3)]; depth > 0 && random.IntN(2) == 0 {
			values[key] = randomValues(random, depth-1)
		}
	}
	return values
}

// scribble overwrites every map and list that it can reach.
func scribble(value any) {
	switch v := value.(type) {
	case map[string]any:
		for _, child := range v {
			scribble(child)
		}
		if v != nil {
			v["scribbled"] = true
		}
	case []any:
		clear(v)
	}
}

func TestUsingOneProfileNeverChangesAnother(t *testing.T) {
	t.Parallel()
	definition := load(t, folderOf(releaseYAML("name: web", ""), "profiles: {}")).Definition()
	profile := func(n int) map[string]any { return randomValues(rand.New(rand.NewPCG(1, uint64(n))), 3) }
	for n := range 8 {
		definition.Profiles[fmt.Sprint(n)] = bundle.Profile{Releases: map[string]bundle.Override{"web": {Values: profile(n)}}}
	}
	made, err := bundle.New(definition)
	require.NoError(t, err)
	before, err := made.MarshalJSON()
	require.NoError(t, err)

	random := rand.New(rand.NewPCG(2, 2))
	for range 100 {
		var selection bundle.Selection
		want := map[string]any{}
		for _, n := range random.Perm(8)[:random.IntN(4)] {
			selection.Profiles, want = append(selection.Profiles, fmt.Sprint(n)), loader.MergeMaps(want, profile(n))
			scribble(definition.Profiles[fmt.Sprint(n)].Releases["web"].Values)
			scribble(made.Definition().Profiles[fmt.Sprint(n)].Releases["web"].Values)
		}
		own := randomValues(random, 3)
		selection.Values = map[string]any{"web": own}
		got := valuesOf(t, made, selection, "web")
		require.Equal(t, loader.MergeMaps(want, own), got, "profiles %v", selection.Profiles)
		scribble(got)
	}
	after, err := made.MarshalJSON()
	require.NoError(t, err)
	assert.Equal(t, string(before), string(after))
}

func TestBadSelections(t *testing.T) {
	t.Parallel()
	loaded := load(t, folderOf(releaseYAML("name: web, namespace: a", "")+releaseYAML("name: web, namespace: b", ""),
		"secretInputs: [{name: key, targets: [{release: a/web, path: key}]}]",
		"profiles: {none: {releases: {a/web: {omit: true}, b/web: {omit: true}}}, aws: {}}"))
	for want, selection := range map[string]bundle.Selection{
		`unknown profile "AWS"; the bundle has aws, none`: {Profiles: []string{"AWS"}},
		"leaves no release": {Profiles: []string{"none"}},
		`the bundle has no release "db"; it has a/web, b/web`:  {Values: map[string]any{"db": nil}},
		"2 releases are called web; name one as in a/web":      {Values: map[string]any{"web": nil}},
		"the values for a/web: they must be a map or a struct": {Values: map[string]any{"a/web": "a: 1"}},
		`unknown secret input "kye"; the bundle has key`:       {SecretInputs: map[string][]byte{"kye": []byte("x")}},
		"the secret input key is empty":                        {SecretInputs: map[string][]byte{"key": {}}},
		"the secret input key is not UTF-8":                    {SecretInputs: map[string][]byte{"key": {0xff}}},
		`namespace "Apps"`:                                     {Namespace: "Apps"},
	} {
		_, err := loaded.Select(selection)
		assert.ErrorContains(t, err, want)
	}
	_, err := loaded.Select(bundle.Selection{Profiles: []string{"AWS"}})
	assert.ErrorIs(t, err, bundle.ErrUnknownProfile)
}

// Helm quotes a subchart's global value that clashes with a map of its parent's.
func TestSecretsStayOutOfTheStandardLogger(t *testing.T) {
	var logged bytes.Buffer
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	loaded := load(t, folderOf(releaseYAML("name: web", "values: {global: {auth: {key: {kind: aes}}}}"),
		"secretInputs: [{name: key, targets: [{release: web, path: extra.global.auth.key}, {release: web, path: key}]}]",
	).with(tree{"app/templates/key.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {key: {{ .Values.key }} }}"}))

	assert.Contains(t, renderSelected(t, loaded, bundle.Selection{SecretInputs: map[string][]byte{"key": []byte("swordfish")}}), "key: swordfish")
	assert.Contains(t, logged.String(), "Ignoring non-table value")
	assert.NotContains(t, logged.String(), "swordfish")
}

func TestALaterProfileBringsAReleaseBack(t *testing.T) {
	t.Parallel()
	data, err := load(t, folderOf(releaseYAML("name: web", "")+releaseYAML("name: db", ""),
		"profiles: {out: {releases: {db: {omit: true}}}, in: {releases: {db: {omit: false}}}, big: {releases: {db: {values: {size: 9}}}}}")).MarshalJSON()
	require.NoError(t, err)
	parsed, err := bundle.Parse(data)
	require.NoError(t, err)
	for profiles, want := range map[[2]string]int{{"out", "in"}: 2, {"in", "out"}: 1, {"out", "big"}: 1} {
		set, err := parsed.Select(bundle.Selection{Profiles: profiles[:]})
		require.NoError(t, err)
		assert.Len(t, set.HelmReleases(), want, "profiles %v", profiles)
	}
}

func TestPrintingShowsNoSecret(t *testing.T) {
	t.Parallel()
	secret := []byte("swordfish")
	selection := bundle.Selection{Namespace: "apps", SecretInputs: map[string][]byte{"key": secret}}
	set, err := load(t, folderOf(releaseYAML("name: web", ""), "secretInputs: [{name: key, targets: [{release: web, path: key}]}]")).Select(selection)
	require.NoError(t, err)
	for _, format := range []string{"%v", "%+v", "%#v", "%s", "%q"} {
		assert.Contains(t, fmt.Sprintf(format, selection), "apps")
		for _, value := range []any{selection, &selection, set, *set} {
			assert.NotRegexp(t, "swordfish|115 119|0x73, 0x77", fmt.Sprintf(format, value), format)
		}
	}
	assert.Equal(t, secret, selection.SecretInputs["key"])
}
