package bundle_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/bundle"
)

func TestBadFolders(t *testing.T) {
	t.Parallel()
	web := releaseYAML("name: web", "")
	spec := func(lines ...string) tree { return folderOf(web, lines...) }
	releases := func(text string) tree { return folderOf(text, "profiles: {}") }
	secret := func(fields string) tree { return spec("secretInputs:", "- {"+fields+"}") }
	for want, folder := range map[string]tree{
		"bundle.yaml:4: spec.profile: unknown field; did you mean profiles?":                      spec("profile: {}"),
		`bundle.yaml:6: profiles.aws.releases.wbe: the bundle has no release "wbe"; it has web`:   spec("profiles:", "  aws:", "    releases: {wbe: {omit: true}}"),
		"profiles.aws.releases.web.tags.extra: no subchart of app has this tag; they have extras": spec("profiles: {aws: {releases: {web: {tags: {extra: true}}}}}"),
		"a profile's name is made of":                                                                    spec("profiles: {'a,b': {}}"),
		"bundle.yaml:5: spec.secretInputs[0].value: unknown field":                                       secret("name: key, value: x, targets: []"),
		"bundle.yaml:5: secretInputs[0].targets: name at least one":                                      secret("name: key, targets: []"),
		"secretInputs[0].targets[0].path: name a value":                                                  secret("name: key, targets: [{release: web, path: ''}]"),
		"secretInputs[0].targets[1].path: the secret input key sets auth already":                        secret("name: key, targets: [{release: web, path: auth}, {release: web, path: auth.key}]"),
		"secretInputs[0].targets[1].path: the secret input key sets a already":                           secret("name: key, targets: [{release: web, path: a}, {release: web, path: a}]"),
		`bundle.yaml:1: kind: "Bundel" is not one of Bundle`:                                             releases(web).with(tree{"bundle.yaml": "{apiVersion: skeg.dev/v1, kind: Bundel, spec: {}}"}),
		"other.yaml:1: a folder has one Bundle, and the first is at bundle.yaml:3":                       releases(web).with(tree{"other.yaml": "{apiVersion: skeg.dev/v1, kind: Bundle, spec: {}}"}),
		`kind: "Platform" is not one of Bundle`:                                                          releases(web).with(tree{"bundle.yaml": "{apiVersion: skeg.dev/v1, kind: Platform, spec: {profiles: {}}}"}),
		`apiVersion: "v1" is not one of skeg.dev/v1`:                                                     releases(web).with(tree{"bundle.yaml": "{apiVersion: v1, kind: Bundle, spec: {profiles: {}}}"}),
		"the bundle has no HelmRelease":                                                                  releases(""),
		"dependsOn forms a cycle":                                                                        releases(releaseYAML("name: a", "dependsOn: [{name: b}]") + releaseYAML("name: b", "dependsOn: [{name: a}]")),
		"release b: spec.maxHistory is 1":                                                                releases(releaseYAML("name: a", "failurePolicy: Rollback") + releaseYAML("name: b", "maxHistory: 1")),
		"releases.yaml:2: web: its chart must be fetched":                                                releases(strings.Replace(web, "path: app", "repository: 'https://example.com', name: app", 1)),
		"but chart.digest pins sha256:000":                                                               releases(strings.Replace(web, "path: app", "path: app, digest: 'sha256:"+strings.Repeat("0", 64)+"'", 1)),
		"load chart absent":                                                                              releases(strings.Replace(web, "path: app", "path: absent", 1)),
		"dependency other is declared but is not in charts/":                                             releases(web).with(tree{"app/Chart.yaml": chartYAML("app", "dependencies: [{name: other}]")}),
		"cannot load values.yaml":                                                                        releases(web).with(tree{"app/values.yaml": "a: ["}),
		"web: spec.valuesFrom[0]: open absent.yaml":                                                      releases(releaseYAML("name: web", "valuesFrom: [{fileRef: {path: absent.yaml}}]")),
		"spec.valuesFrom[0]: a bundle holds no secret, so it cannot take the Secret db from the folder;": releases(releaseYAML("name: web", "valuesFrom: [{secretKeyRef: {name: db}}]") + "---\n{apiVersion: v1, kind: Secret, metadata: {name: db}}"),
	} {
		_, err := bundle.Load(folder.fs(), ".")
		assert.ErrorContains(t, err, want)
	}
}

func TestSurprisingYAMLInAProfileIsAWarning(t *testing.T) {
	t.Parallel()
	warnings := load(t, folderOf(releaseYAML("name: web", ""), "profiles: {old: {releases: {web: {values: {tag: 1.30}}}}}")).Warnings()
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0].Message, "bundle.yaml:4")
	assert.Contains(t, warnings[0].Message, "1.30")
}
