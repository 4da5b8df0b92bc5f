package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// store is a workload with one volume. Its fields have defaults.
type store struct{ kind, name, image, path, volume, source, more string }

func (s store) String() string {
	volume := cmp.Or(s.volume, "data")
	templates, volumes := "[{metadata: {name: "+volume+"}}]", "[]"
	if s.source != "" {
		templates, volumes = "[]", "[{name: "+volume+", "+s.source+"}]"
	}
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {namespace: apps, name: %s}, spec: {%s volumeClaimTemplates: %s,
		template: {spec: {volumes: %s, containers: [{image: %q, volumeMounts: [{name: %s, mountPath: %s}]}]}}}}`,
		cmp.Or(s.kind, "StatefulSet"), cmp.Or(s.name, "db"), s.more, templates, volumes, cmp.Or(s.image, "example.com/sql:1"), volume, cmp.Or(s.path, "/sql"))
}

func onClaim(name, claim string) store {
	return store{kind: "Deployment", name: name, source: "persistentVolumeClaim: {claimName: " + claim + "}"}
}

// document is an object as YAML.
type document string

func (d document) String() string { return string(d) }

func declaredClaim(name, spec string) document {
	return document("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: apps, name: " + name + "}, spec: {" + spec + "}}")
}

func TestReplacedVolumes(t *testing.T) {
	t.Parallel()
	type all = []fmt.Stringer
	cache := store{name: "cache", image: "cache:7", path: "/cache"}
	migration := document(`{apiVersion: batch/v1, kind: Job, metadata: {namespace: apps, name: copy}, spec: {template: {spec: {containers: [{image: cp}],
		volumes: [{name: a, persistentVolumeClaim: {claimName: files}}, {name: b, persistentVolumeClaim: {claimName: new}}]}}}}`)
	neighbour := store{name: "files", image: "s3:1"}
	const selected = "selector: {matchLabels: {app: db}},"
	moved := all{onClaim("db", "new"), declaredClaim("new", "")}
	for name, test := range map[string]struct {
		former, before, failed, after, hooks all
		// want is the claim that is left behind.
		want string
	}{
		"no change":                       {before: all{store{}}, after: all{store{}}},
		"scaled up":                       {before: all{store{}}, after: all{store{more: "replicas: 5,"}}},
		"scaled to zero":                  {before: all{store{}}, after: all{store{more: "replicas: 0,"}}},
		"dropped":                         {before: all{store{}, cache}, after: all{cache}},
		"a twin is added":                 {before: all{store{}}, after: all{store{}, store{name: "twin"}}},
		"swapped for something else":      {before: all{store{}}, after: all{cache}},
		"renamed":                         {before: all{store{}}, after: all{store{name: "new"}}, want: "data-db-0"},
		"renamed at zero":                 {before: all{store{}}, after: all{store{name: "new", more: "replicas: 0,"}}, want: "data-db-0"},
		"renamed, with another image":     {before: all{store{}}, after: all{store{name: "new", image: "fork:2"}}, want: "data-db-0"},
		"renamed, with another path":      {before: all{store{}}, after: all{store{name: "new", image: "mirror.test/sql:2", path: "/x"}}, want: "data-db-0"},
		"renamed back":                    {before: all{store{}}, after: all{store{name: "former"}}},
		"renamed back, beside a newcomer": {before: all{store{}}, after: all{store{name: "former"}, store{name: "other", path: "/x"}}},
		"template renamed":                {before: all{store{}}, after: all{store{volume: "disk", path: "/x"}}, want: "data-db-0"},
		"ordinals shifted":                {before: all{store{}}, after: all{store{more: "ordinals: {start: 4},"}}, want: "data-db-0"},
		"persistence turned off":          {before: all{store{}}, after: all{store{source: "emptyDir: {}"}}, want: "data-db-0"},
		"scratch space elsewhere":         {before: all{store{}}, after: all{store{volume: "tmp", path: "/tmp", source: "emptyDir: {}"}}},
		"to a Deployment":                 {before: all{store{}}, after: moved, want: "data-db-0"},
		"to a Deployment, same claim":     {before: all{store{}}, after: all{onClaim("db", "data-db-0")}},
		"to a StatefulSet":                {before: all{onClaim("web", "files")}, after: all{store{name: "web"}}, want: "files"},
		"claim renamed":                   {before: all{onClaim("db", "files")}, after: moved, want: "files"},
		"claim renamed, a reader stays": {
			before: all{onClaim("db", "files"), onClaim("backup", "files")}, after: append(all{onClaim("backup", "files")}, moved...), want: "files",
		},
		"claim cloned":            {before: all{onClaim("db", "files")}, after: all{moved[0], declaredClaim("new", "dataSource: {name: files}")}},
		"claim copied by a hook":  {before: all{onClaim("db", "files")}, after: moved, hooks: all{migration}},
		"claim of the user's":     {before: all{onClaim("db", "files")}, after: all{moved[0]}},
		"claim that never bound":  {before: all{onClaim("db", "pending")}, after: moved},
		"renamed, with its claim": {before: all{onClaim("web", "files")}, after: all{onClaim("site", "files"), store{name: "new"}}},
		"a failure is undone":     {before: all{store{name: "lost"}}, failed: all{store{}}, after: all{store{name: "lost"}}},
		"renamed in two steps":    {former: all{store{}}, before: all{cache}, after: all{cache, store{name: "new"}}, want: "data-db-0"},
		"renamed long ago":        {former: all{store{}}, before: all{store{name: "new"}}, after: all{store{name: "new"}, store{name: "twin"}}},
		"renamed and rebuilt behind its Service": {
			before: all{store{more: "serviceName: db,"}}, after: all{store{name: "new", image: "fork:2", path: "/x", more: "serviceName: db,"}}, want: "data-db-0",
		},
		"renamed and rebuilt under its labels": {
			before: all{store{more: selected}}, after: all{store{name: "new", image: "fork:2", path: "/x", more: selected}}, want: "data-db-0",
		},
		"renamed in two steps, beside another program at its path": {
			former: all{store{}, neighbour}, before: all{neighbour}, after: all{neighbour, store{name: "new"}}, want: "data-db-0",
		},
		"another program comes later to the same path": {former: all{store{}}, before: all{cache}, after: all{cache, store{name: "new", image: "s3:1"}}},
		"a failed install": {failed: all{store{}}, after: all{store{name: "new"}}, want: "data-db-0"},
	} {
		parse := func(documents all) (objects []*unstructured.Unstructured) {
			for _, text := range documents {
				object := &unstructured.Unstructured{}
				require.NoError(t, yaml.Unmarshal([]byte(strings.ReplaceAll(text.String(), "\t", " ")), object), name)
				objects = append(objects, object)
			}
			return objects
		}
		live := liveClaims{bound: map[string]bool{"pending": false}, names: []string{"pending"}}
		for _, claim := range []string{"data-db-0", "data-db-1-0", "data-former-0", "files"} {
			live.bound[claim], live.names = true, append(live.names, claim)
		}
		slices.Sort(live.names)
		s := Succession{
			Former: parse(test.former), Settled: parse(test.before), Unfinished: parse(test.failed), Planned: parse(test.after), Hooks: parse(test.hooks),
		}
		findings := DataGuard{}.judgeReplacements(s.replacements(), s.emptyClaims(), map[string]liveClaims{"apps": live})
		if test.want == "" {
			assert.Empty(t, findings, name)
		} else if assert.Len(t, findings, 1, name) {
			assert.Contains(t, findings[0].Remedy, "list {kind: PersistentVolumeClaim, name: "+test.want+"} in spec.allowDataLoss", name)
		}
	}
}
