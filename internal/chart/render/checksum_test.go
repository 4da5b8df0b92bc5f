package render_test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

const checksumField = "Deployment/web spec.template.metadata.annotations.checksum"

func sha256Hex(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// checksumChart hashes a named template that is also the Secret's content.
func checksumChart(lines ...string) files {
	return chartOf(
		"templates/_data.tpl", `{{ define "data" }}`+strings.Join(lines, "\n  ")+`{{ end }}`,
		"templates/secret.yaml", secretOf("s", `{{ include "data" . }}`),
		"templates/web.yaml", deploymentOf(`checksum: {{ include "data" . | sha256sum }}`))
}

func TestAChecksumIsTrue(t *testing.T) {
	r := newRelease(t)
	r.apply(checksumChart("a: {{ randAlpha 12 }}", "b: {{ randAlpha 12 }}", `c: {{ bcrypt "x" }}`), "")
	assert.Equal(t, sha256Hex(fmt.Sprintf("a: %s\n  b: %s\n  c: %s", r.secret("a"), r.secret("b"), r.secret("c"))), r.field(checksumField))
}

func TestAChecksumStaysWhileWhatItCoversStays(t *testing.T) {
	const setting = "setting: {{ .Values.setting | default `one` }}"
	quotesOnlyOnce := checksumChart(setting, `{{ $old := lookup "v1" "Secret" "apps" "s" }}`,
		`a: {{ if $old }}{{ b64dec $old.data.a }}{{ else }}{{ randAlpha 12 | quote }}{{ end }}`)
	neverStored := checksumChart(setting, "a: {{ randAlpha 12 }}")
	for reason, install := range map[string]func(*release){
		"the chart quotes a generated value but not one it looked up": func(r *release) { r.apply(quotesOnlyOnce, "") },
		"the same after helm":                      func(r *release) { r.helmInstall(quotesOnlyOnce, "") },
		"helm hashed a value that it never stored": func(r *release) { r.helmInstall(neverStored, "") },
		"the same with another chart version": func(r *release) {
			r.helmInstall(neverStored, "")
			r.apply(checksumChart(setting, "a: {{ randAlpha 12 }}"), "")
			assert.Empty(r.t, r.changed)
		},
		"the same with no record": func(r *release) {
			r.helmInstall(neverStored, "")
			r.previous, r.revision = nil, 0
		},
	} {
		t.Run(reason, func(t *testing.T) {
			r := newRelease(t)
			install(r)
			for _, replicas := range []string{"2", "3"} {
				assert.Nil(t, r.apply(r.chart, "replicas: "+replicas).Alternate)
				assert.Equal(t, []string{"Deployment/web spec.replicas"}, r.changed)
			}
			r.apply(r.chart, "{replicas: 3, setting: two}")
			assert.Equal(t, []string{checksumField, "Secret/s data.setting"}, r.changed)

			r = newRelease(t)
			install(r)
			r.apply(r.chart, "setting: two")
			assert.Equal(t, []string{checksumField, "Secret/s data.setting"}, r.changed, "also in the very first upgrade")
		})
	}
}

func TestAChecksumMovesWhenALookupChanged(t *testing.T) {
	const external = `{{ (lookup "v1" "ConfigMap" "apps" "external").data.key }}`
	for reason, chart := range map[string]files{
		"it is copied into the Secret": checksumChart("a: {{ randAlpha 12 }}", "b: "+external),
		"it is only hashed":            checksumChart("a: {{ randAlpha 12 }}", "# "+external),
	} {
		t.Run(reason, func(t *testing.T) {
			r := newRelease(t)
			r.objects = objectsOf(t, configMapOf("external", "key: one"))
			r.apply(chart, "")
			r.objects["ConfigMap/external"] = objectsOf(t, configMapOf("external", "key: two"))["ConfigMap/external"]

			r.apply(chart, "")

			assert.Contains(t, r.changed, checksumField)
		})
	}
}

func TestAChecksumMovesWhenTheChartsOwnSecretWasEdited(t *testing.T) {
	chart := checksumChart(`{{ $old := lookup "v1" "Secret" "apps" "s" }}`, `a: {{ if $old }}{{ b64dec $old.data.a }}{{ else }}{{ randAlpha 12 }}{{ end }}`)
	r := newRelease(t)
	r.apply(chart, "")
	r.objects = objectsOf(t, secretOf("s", "a: edited-by-hand"))

	r.apply(chart, "")

	assert.Equal(t, []string{checksumField, "Secret/s data.a"}, r.changed)
}

func TestAChecksumMovesWhenANewChartChangesAHashedDefault(t *testing.T) {
	const secret = `(include "demo/templates/secret.yaml" .)`
	for reason, annotations := range map[string][]string{
		"hashed with the Secret":           {`checksum: {{ print ` + secret + ` (toYaml .Values.config) | sha256sum }}`},
		"it shares a word with the Secret": {`secret: {{ sha256sum ` + secret + ` }}`, `checksum: {{ toYaml .Values.config | sha256sum }}`},
	} {
		chart := func(config string) files {
			return chartOf("values.yaml", "config: "+config, "templates/web.yaml", deploymentOf(annotations...),
				"templates/secret.yaml", secretOf("s", "a: {{ randAlpha 12 }}", "user: admin"))
		}
		for _, config := range []string{"{level: debug, user: admin}", "{user: admin}"} {
			if len(annotations) == 1 && !strings.Contains(config, "level") {
				continue
			}
			r := newRelease(t)
			r.apply(chart("{level: info, user: admin}"), "")
			r.apply(chart(config), "")
			assert.Equal(t, []string{checksumField}, r.changed, reason)
		}
	}
}
