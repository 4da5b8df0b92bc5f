package render_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/chart/render"
	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
	"github.com/skeg-dev/skeg/internal/finding"
)

const hexHelper = `{{ define "hex" }}{{ range until . }}{{ mod (randNumeric 4 | atoi) 16 | printf "%x" }}{{ end }}{{ end }}`

// everyFunction has one key for each generator, and for the common ways to transform a result.
func everyFunction() (files, map[string]string) {
	shapes := map[string][2]string{
		"alphanum":  {`randAlphaNum 12`, `^[A-Za-z0-9]{12}$`},
		"alpha":     {`randAlpha 12`, `^[A-Za-z]{12}$`},
		"ascii":     {`randAscii 40`, `^[ -~]{40}$`},
		"numeric":   {`randNumeric 12`, `^\d{12}$`},
		"bytes":     {`randBytes 16`, `^[A-Za-z0-9+/]{22}==$`},
		"binary":    {`randBytes 16 | b64dec`, `(?s).`},
		"int":       {`randInt 1000000000 2000000000 | toString`, `^1\d{9}$`},
		"shuffle":   {`shuffle "abcdefghijklmnop"`, `^[a-p]{16}$`},
		"uuid":      {`uuidv4`, `^[0-9a-f-]{14}4[0-9a-f-]{21}$`},
		"ecdsa":     {`genPrivateKey "ecdsa"`, `BEGIN EC PRIVATE KEY`},
		"ed25519":   {`genPrivateKey "ed25519"`, `BEGIN PRIVATE KEY`},
		"bcrypt":    {`bcrypt "secret"`, `^\$2a\$10\$.{53}$`},
		"htpasswd":  {`htpasswd "user" "secret"`, `^user:\$2a\$10\$.{53}$`},
		"aes":       {`encryptAES "key" "text"`, `^.{43}=$`},
		"lower":     {`randAlphaNum 12 | lower`, `^[a-z0-9]{12}$`},
		"twice":     {`randAlphaNum 12 | b64enc`, `^.{16}$`},
		"url":       {`printf "db://app:%s@db/app" (randAlphaNum 12)`, `^db://app:\w{12}@db/app$`},
		"docker":    {`printf "{\"auth\":\"%s\"}" (printf "app:%s" (randAlphaNum 12) | b64enc)`, `auth`},
		"hashed":    {`randAlphaNum 12 | sha256sum`, `^[0-9a-f]{64}$`},
		"cut":       {`uuidv4 | replace "-" "" | trunc 20`, `^[0-9a-f]{20}$`},
		"hex":       {`include "hex" 32`, `^[0-9a-f]{32}$`},
		"strong":    {`printf "%s_%s%s" (lower (randAlpha 1)) (randNumeric 1) (regexReplaceAllLiteral "\\W" (randAscii 20) "@" | substr 3 20) | shuffle`, `^.{20}$`},
		"from-tpl":  {`tpl "{{ randAlpha 12 }}" .`, `^\w{12}$`},
		"ca.crt":    {`$ca.Cert`, `BEGIN CERTIFICATE`},
		"ca.key":    {`$ca.Key`, `BEGIN EC PRIVATE KEY`},
		"leaf.crt":  {`$leaf.Cert`, `BEGIN CERTIFICATE`},
		"leaf.key":  {`$leaf.Key`, `BEGIN EC PRIVATE KEY`},
		"self.pem":  {`print $self.Cert $self.Key`, `(?s)BEGIN CERTIFICATE.*BEGIN EC PRIVATE KEY`},
		"plain.pem": {`print $plain.Key $plain.Cert`, `(?s)BEGIN RSA PRIVATE KEY.*BEGIN CERTIFICATE`},
	}
	template := `{{ $ca := genCAWithKey "ca" 365 (genPrivateKey "ecdsa") }}
{{ $leaf := genSignedCertWithKey "leaf" nil nil 365 (buildCustomCert (b64enc $ca.Cert) (b64enc $ca.Key)) (genPrivateKey "ecdsa") }}
{{ $self := genSelfSignedCertWithKey "self" (list "10.0.0.1") nil 365 (genPrivateKey "ecdsa") }}
{{ $plain := genSelfSignedCert "plain" nil (list "a.test") 365 }}
apiVersion: v1
kind: Secret
metadata: {name: s}
data:
`
	patterns := map[string]string{}
	for key, shape := range shapes { // In another order each time.
		template += fmt.Sprintf("  %s: {{ %s | b64enc | quote }}\n", key, shape[0])
		patterns[key] = shape[1]
	}
	return chartOf("templates/_hex.tpl", hexHelper, "templates/secret.yaml", template), patterns
}

func TestEveryFunctionIsHeld(t *testing.T) {
	chart, patterns := everyFunction()
	r := newRelease(t)
	out := r.apply(chart, "")
	assert.True(t, out.MadeUpValues)
	assert.Len(t, fieldsOf(objectsOf(t, manifestOf(out.Alternate))).changed(r.fields), len(patterns), "all are unknown before the install")
	other := newRelease(t)
	other.apply(chart, "")
	assert.Len(t, other.fields.changed(r.fields), len(patterns), "no two releases share a value")
	for key, pattern := range patterns {
		assert.Regexp(t, pattern, r.secret(key), key)
	}
	assert.Subset(t, out.Secrets, []string{r.secret("ascii"), r.secret("lower"), r.secret("hashed"), r.secret("hex"), r.secret("ca.key")})
	require.NoError(t, bcrypt.CompareHashAndPassword([]byte(r.secret("bcrypt")), []byte("secret")))
	require.NoError(t, verify(t, r.secret("leaf.crt"), r.secret("ca.crt"), "", r.now))

	for range 3 {
		reordered, _ := everyFunction()
		in := r.input(reordered, "")
		in.Previous.Manifest = "" // Only the table may be needed.
		out = r.applyInput(in)
		assert.Empty(t, r.changed)
		assert.Empty(t, out.Findings)
		assert.Nil(t, out.Alternate)
	}
}

func TestEveryFunctionIsRecovered(t *testing.T) {
	for reason, lose := range map[string]func(*testing.T, *release){
		"installed by helm": func(*testing.T, *release) {},
		"the table is lost": func(_ *testing.T, r *release) { r.previous.Foreign = false },
		"no record":         func(_ *testing.T, r *release) { r.previous, r.revision = nil, 0 },
		"a new chart version at the takeover": func(_ *testing.T, r *release) {
			r.chart, _ = everyFunction()
		},
		"a manifest that patches wrote anew": func(t *testing.T, r *release) {
			t.Helper()
			text, err := yaml.Marshal(r.objects["Secret/s"])
			require.NoError(t, err)
			r.previous.Manifest = string(text)
		},
	} {
		t.Run(reason, func(t *testing.T) {
			chart, _ := everyFunction()
			r := newRelease(t)
			r.helmInstall(chart, "")
			lose(t, r)
			for range 2 {
				out := r.apply(r.chart, "")
				assert.Empty(t, r.changed)
				assert.Empty(t, out.Findings)
				assert.Nil(t, out.Alternate)
				assert.Subset(t, out.Secrets, []string{r.secret("alphanum"), r.secret("hashed"), r.secret("hex")})
			}
		})
	}
}

// TestChanceDecidesNothing repeats the shapes in which short or lossy values could be mistaken for each other.
func TestChanceDecidesNothing(t *testing.T) {
	chart := chartOf("templates/_hex.tpl", hexHelper, "templates/secret.yaml", secretOf("s",
		`strong: {{ printf "%s_%s_%s" (lower (randAlpha 1)) (randNumeric 1) (regexReplaceAllLiteral "\\W" (randAscii 10) "@" | substr 4 10) | shuffle | quote }}`,
		`parts: {{ randAlpha 1 }}-{{ randAlpha 2 }}-{{ randAlpha 1 }}-{{ randAlpha 6 }}`,
		`pins: x {{ randNumeric 4 }} {{ randNumeric 4 }} {{ randNumeric 4 }}`,
		`cron: "{{ randInt 0 60 }} {{ randInt 0 24 }} * * *"`,
		`hex: x{{ include "hex" 16 }}`,
		`bytes: x{{ randBytes 12 | replace "+" "-" | replace "/" "_" }}`,
		"config: |", `  key = {{ randAscii 16 | quote }}`, `  other = {{ randAlphaNum 8 }}`))
	for range 15 {
		r := newRelease(t)
		r.apply(chart, "")
		for _, lost := range []bool{false, false, true, false} {
			if lost {
				r.held = stablevalues.Table{}
			}
			before := r.fields
			out := r.apply(chart, "")
			for _, path := range r.changed {
				require.Equal(t, before[path], r.fields[path], "%s, table lost: %v, %v", path, lost, out.Findings)
			}
		}
	}
}

func TestRegenerateHoldsNothing(t *testing.T) {
	chart := secretChart("a: x{{ randAlphaNum 20 }}")
	r := newRelease(t)
	r.apply(chart, "")
	in := r.input(chart, "")
	in.Regenerate = true

	out := r.applyInput(in)

	assert.Equal(t, []string{"Secret/s data.a"}, r.changed)
	assert.True(t, out.Held.IsZero())
	assert.Contains(t, out.Secrets, r.secret("a")[1:])
	assert.NotNil(t, out.Alternate)
}

// TestCallsComeAndGo adds, removes and reorders calls. Each destination must have one value for ever, and its own.
func TestCallsComeAndGo(t *testing.T) {
	calls := []string{`randAlphaNum 16`, `randAlphaNum 16`, `include "password" .`, `uuidv4`, `randAscii 16 | b64enc`, `randAlpha 16 | sha1sum`, `include "hex" 16`}
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 0))
		names := strings.Fields("alpha beta gamma delta epsilon zeta eta theta iota kappa")
		call := map[string]string{}
		for _, name := range names {
			call[name] = calls[random.IntN(len(calls))]
		}
		r, valueOf, ownerOf := newRelease(t), map[string]string{}, map[string]string{}
		for step := range 8 {
			random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
			present := names[:2+random.IntN(len(names)-1)]
			in := r.input(shuffledChart(random, present, call), "")
			if in.Previous != nil && seed%2 == 0 {
				in.Previous.Manifest = ""
			}
			r.applyInput(in)
			for _, name := range present {
				got := r.secret(name)
				if valueOf[name] == "" {
					require.Empty(t, ownerOf[got], "seed %d, step %d: %s got a value that was handed on", seed, step, name)
					valueOf[name], ownerOf[got] = got, name
				}
				require.Equal(t, valueOf[name], got, "seed %d, step %d: %s", seed, step, name)
			}
		}
	}
}

func shuffledChart(random *rand.Rand, names []string, call map[string]string) files {
	var lines []string
	for _, name := range names {
		if random.IntN(3) == 0 {
			lines = append(lines, "{{ $_ := "+call[name]+" }}")
		}
		lines = append(lines, name+": {{ "+call[name]+" | quote }}")
	}
	file := fmt.Sprintf("/%c.yaml", 'a'+random.IntN(26))
	return chartOf("templates/_helpers.tpl", hexHelper+`{{ define "password" }}{{ randAlphaNum 16 }}{{ end }}`,
		"templates"+file, secretOf("s", lines...),
		"templates/m-web.yaml", deploymentOf(`checksum: {{ include (print .Template.BasePath "`+file+`") . | sha256sum }}`))
}

func TestValuesWithinOneField(t *testing.T) {
	for format, section := range map[string]string{
		"lines":  "NAME_password = <CALL>\n    ",
		"nested": "NAME:\n      password: <CALL>\n    ",
		"list":   "- name: NAME\n      password: <CALL>\n    ",
		"INI":    "[NAME]\n    password=<CALL>\n    ",
		"JSON":   `"NAME":{"user":"x","password":"<CALL>"},`,
	} {
		chart := func(call string, names ...string) files {
			text := ""
			for _, name := range names {
				text += strings.NewReplacer("NAME", name, "CALL", "{{ "+call+" }}").Replace(section)
			}
			return secretChart("config: |", "  "+text)
		}
		password := func(r *release, name string) string {
			_, rest, _ := strings.Cut(r.secret("config"), name)
			return strings.FieldsFunc(rest, func(r rune) bool { return r == '<' || r == '>' })[1]
		}
		for _, origin := range []string{"table", "manifest", "table, transformed"} {
			t.Run(format+" from "+origin, func(t *testing.T) {
				call := "randAlphaNum 12"
				if origin == "table, transformed" {
					call += " | sha1sum"
				}
				r := newRelease(t)
				r.apply(chart(call, "db.one", "queue.two"), "")
				one, two := password(r, "db.one"), password(r, "queue.two")
				if origin == "manifest" {
					r.held, r.previous.Foreign = stablevalues.Table{}, true
				}

				out := r.apply(chart(call, "cache.three", "queue.two", "db.one"), "")

				assert.Equal(t, []string{one, two}, []string{password(r, "db.one"), password(r, "queue.two")})
				assert.NotContains(t, []string{one, two}, password(r, "cache.three"))
				assert.Empty(t, out.Findings)
			})
		}
	}
}

func TestAValueStaysWhenTheTextAroundItChanges(t *testing.T) {
	chart := secretChart("url: db://{{ .Values.user }}:{{ randAlpha 12 }}@{{ .Values.user }}", "config: |",
		"  user = {{ .Values.user }}", "  token = {{ randAlpha 12 | sha256sum }}")
	for _, byHelm := range []bool{false, true} {
		r := newRelease(t)
		if byHelm {
			r.helmInstall(chart, "user: first")
		} else {
			r.apply(chart, "user: first")
		}
		url, config := r.secret("url"), r.secret("config")
		for _, user := range []string{"second", "third"} {
			out := r.apply(chart, "user: "+user)
			assert.Equal(t, strings.ReplaceAll(url, "first", user), r.secret("url"))
			assert.Equal(t, strings.ReplaceAll(config, "first", user), r.secret("config"))
			assert.Empty(t, out.Findings)
		}
	}
}

func TestAFeatureThatIsOffAtTheTakeoverKeepsItsValue(t *testing.T) {
	chart := secretChart("user: app", "{{ if .Values.enabled }}a: {{ randAlpha 12 }}", "b: x{{ randAlpha 12 | sha1sum }}{{ end }}")
	r := newRelease(t)
	r.helmInstall(chart, "enabled: true")
	before := r.fields

	r.apply(chart, "")
	out := r.apply(chart, "")
	assert.Equal(t, stablevalues.StateUnused, out.Held.Entries()[0].State)
	r.apply(chart, "enabled: true")

	assert.Equal(t, before, r.fields)
}

func TestChangesAreNeverSilent(t *testing.T) {
	for _, tc := range []struct {
		reason, before, after string
		foreign               bool
		code, message         string
	}{
		{"another length", "a: {{ randAlpha 12 }}", "a: {{ randAlpha 16 }}", false, finding.GeneratedValueChanged, "16 letters instead of 12 letters"},
		{"another function", "a: {{ randAlpha 12 }}", "a: {{ uuidv4 }}", false, finding.GeneratedValueChanged, "a UUID instead of 12 letters"},
		{"another password", `a: {{ bcrypt "x" }}`, `a: {{ bcrypt "y" }}`, false, finding.GeneratedValueChanged, "the password changed"},
		{"another password at a takeover", `a: {{ bcrypt "x" }}`, `a: {{ bcrypt "y" }}`, true, finding.GeneratedValueChanged, "the password changed"},
		{"another key", "b: {{ randAlpha 12 }}", "a: {{ randAlpha 12 }}", false, finding.GeneratedValueMoved, "Secret/apps/s b"},
		{"a value that does not fit", "a: chosen-by-hand", "a: {{ randAlpha 12 }}", false, finding.GeneratedValueNotRecovered, "(12 letters)"},
		{"a key that was never stored", `a: {{ encryptAES (randAlpha 12) "x" }}`, `a: {{ encryptAES (randAlpha 12) "x" }}`, true, finding.GeneratedValueChanged, "password"},
		{"two values become one", "{a: {{ randAlpha 12 }}, b: {{ randAlpha 12 }} }", "{{ $v := randAlpha 12 }}{b: {{ $v }}, a: {{ $v }} }", false, finding.GeneratedValueChanged, "one value in fields"},
	} {
		t.Run(tc.reason, func(t *testing.T) {
			r := newRelease(t)
			r.apply(secretChart(tc.before), "")
			before := r.fields
			if tc.foreign {
				r.held, r.previous.Foreign = stablevalues.Table{}, true
			}
			chart := secretChart(tc.after)

			out := r.apply(chart, "")

			assert.Contains(t, r.changed, "Secret/s data.a")
			require.Equal(t, []string{tc.code}, codes(out.Findings))
			assert.Equal(t, "Secret/apps/s", out.Findings[0].Object)
			assert.Contains(t, out.Findings[0].Message, tc.message)
			for _, path := range secretKeys(before.changed(nil)) {
				assert.NotContains(t, out.Findings[0].Message, before[path])
			}
			assert.Empty(t, r.apply(chart, "").Findings, "it is said once")
			assert.Empty(t, r.changed)
		})
	}
}

func TestAnUnreadableValueThatGainsAVisibleDestinationIsReported(t *testing.T) {
	chart := secretChart("{{ $v := randAlpha 12 }}", "hash: x{{ sha256sum $v }}", "{{ if .Values.show }}plain: {{ $v }}{{ end }}")
	r := newRelease(t)
	r.helmInstall(chart, "")
	r.apply(chart, "")
	require.Empty(t, r.changed)

	out := r.apply(chart, "show: true")

	assert.Equal(t, []string{"Secret/s data.plain"}, r.changed)
	assert.Equal(t, []string{finding.GeneratedValueNotRecovered}, codes(out.Findings))

	assert.Empty(t, r.rotate("show: true", stablevalues.Selection{Key: "plain"}).Findings)
	assert.Equal(t, "x"+sha256Hex(r.secret("plain")), r.secret("hash"), "the remedy works")

	r.apply(chart, "")
	r.apply(chart, "show: true")
	assert.Equal(t, []string{"Secret/s data.plain"}, r.changed, "a value that is held may show and hide")
}

func TestOneCallSplitInTwoKeepsBothFields(t *testing.T) {
	r := newRelease(t)
	r.apply(secretChart("{{ $v := randAlpha 12 }}", "a: {{ $v }}", "b: {{ $v }}"), "")
	split := secretChart("a: {{ randAlpha 12 }}", "b: {{ randAlpha 12 }}")
	for range 2 {
		r.apply(split, "")
		assert.Empty(t, r.changed)
	}
}

func TestAChartThatDrawsUntilItLikesTheResult(t *testing.T) {
	chart := chartOf("templates/_h.tpl",
		`{{ define "pick" }}{{ $v := "" }}{{ range until 60 }}{{ if not (regexMatch "^[a-z]" $v) }}{{ $v = randAlpha 16 }}{{ end }}{{ end }}{{ $v }}{{ end }}`,
		"templates/secret.yaml", secretOf("s", `a: {{ include "pick" . }}`, `b: {{ include "pick" . }}`))
	for range 20 {
		r := newRelease(t)
		r.apply(chart, "")
		for range 5 {
			r.apply(chart, "")
			require.Empty(t, r.changed)
		}
	}
}

func TestRollback(t *testing.T) {
	chart := secretChart("a: {{ randAlpha 12 }}", "b: x{{ randAlpha 12 | sha1sum }}")
	r := newRelease(t)
	r.apply(chart, "")
	first, before := *r.previous, r.fields
	r.rotate("", stablevalues.Selection{})
	require.Len(t, r.changed, 2)
	rotated := r.fields

	interrupted := r.input(chart, "")
	interrupted.Previous = &first
	r.applyInput(interrupted)
	assert.Equal(t, rotated, r.fields, "the table is written first, so it wins over a revision that skeg made")

	r.rollBack(first)
	for range 2 {
		assert.Empty(t, r.apply(chart, "").Findings)
		assert.Equal(t, before, r.fields)
	}
}

func TestRotate(t *testing.T) {
	chart := chartOf(
		"templates/secret.yaml", "{{ $a := randAlpha 12 }}\n"+secretOf("s", "a: {{ $a }}", "hash: {{ bcrypt $a }}", "b: {{ randAlpha 12 }}"),
		"templates/config.yaml", configMapOf("c", "a: {{ randAlpha 12 }}"),
		"templates/web.yaml", deploymentOf(`checksum: {{ include (print .Template.BasePath "/secret.yaml") . | sha256sum }}`))
	const checksum = "Deployment/web spec.template.metadata.annotations.checksum"
	r := newRelease(t)
	r.helmInstall(chart, "")
	for _, tc := range []struct {
		selection stablevalues.Selection
		want      []string
	}{
		{stablevalues.Selection{Kind: "secret", Name: "s", Key: "b"}, []string{checksum, "Secret/s data.b"}},
		{stablevalues.Selection{Kind: "ConfigMap", Namespace: "apps"}, []string{"ConfigMap/c data.a"}},
		{stablevalues.Selection{Key: "a"}, []string{"ConfigMap/c data.a", checksum, "Secret/s data.a", "Secret/s data.hash"}},
		{stablevalues.Selection{}, []string{"ConfigMap/c data.a", checksum, "Secret/s data.a", "Secret/s data.b", "Secret/s data.hash"}},
	} {
		out := r.rotate("", tc.selection)
		assert.Equal(t, tc.want, r.changed)
		assert.Equal(t, tc.want, fieldsOf(objectsOf(t, manifestOf(out.Alternate))).changed(r.fields))
		assert.Len(t, out.Rotated, len(slices.DeleteFunc(slices.Clone(tc.want), func(path string) bool { return path == checksum })))
		assert.Empty(t, out.Findings)
		r.apply(chart, "")
		assert.Empty(t, r.changed)
	}

	in := r.input(chart, "")
	in.Rotate = &stablevalues.Selection{Key: "c"}
	_, err := render.Render(t.Context(), in, r.lookup)
	require.ErrorContains(t, err, "Secret/apps/s hash (password hash)")
	assert.NotContains(t, err.Error(), r.secret("a"))
}

func TestRotateLeavesWhatTheChartKeeps(t *testing.T) {
	chart := secretChart("user: app", `{{ $old := lookup "v1" "Secret" "apps" "s" }}`, `a: {{ if $old }}{{ b64dec $old.data.a }}{{ else }}{{ randAlpha 12 }}{{ end }}`)
	r := newRelease(t)
	r.apply(chart, "")

	out := r.rotate("", stablevalues.Selection{})
	assert.Empty(t, r.changed)
	assert.Equal(t, []string{finding.GeneratedValueKeptByChart}, codes(out.Findings))
	assert.Equal(t, stablevalues.StateKeptByChart, out.Held.Entries()[0].State)

	r.objects = nil
	r.apply(chart, "")
	assert.Empty(t, r.changed, "a Secret that is deleted by accident gets its value back")

	r.objects = nil
	r.rotate("", stablevalues.Selection{})
	assert.Equal(t, []string{"Secret/s data.a"}, r.changed, "the finding's remedy works")
}

func TestVolatileValues(t *testing.T) {
	hook := func(kind, name, rest string) string {
		return "---\napiVersion: v1\nkind: " + kind + "\nmetadata:\n  name: " + name + "\n  annotations: {helm.sh/hook: pre-upgrade}\n" + rest + "\n"
	}
	chart := chartOf(
		"templates/web.yaml", deploymentOf("roll: {{ randAlpha 8 }}", "hashed: x{{ uuidv4 | sha256sum }}"),
		"templates/hooks.yaml", "{{ $id := randAlpha 8 | lower }}\n"+
			hook("ServiceAccount", "run-{{ $id }}", "")+hook("Job", "run-{{ $id }}", "spec: {account: run-{{ $id }} }")+
			hook("Job", "at-{{ now | unixEpoch }}", "")+hook("Secret", "s", "stringData: {a: {{ randAlpha 8 }} }"),
		"templates/named.yaml", configMapOf("c-{{ randAlpha 8 | lower }}", "a: {{ randAlpha 12 }}"))
	for _, byHelm := range []bool{false, true} {
		r := newRelease(t)
		if byHelm {
			r.helmInstall(chart, "")
		} else {
			r.apply(chart, "")
		}
		before := r.fields

		out := r.apply(chart, "")

		for path := range before {
			fresh := strings.HasPrefix(path, "Job/") || strings.HasPrefix(path, "ServiceAccount/") || strings.Contains(path, "template.metadata")
			assert.Equal(t, fresh, slices.Contains(r.changed, path), path)
		}
		assert.Len(t, out.Held.Entries(), 3)
		assert.Empty(t, out.Findings)
		assert.NotNil(t, out.Alternate)
	}
}

func TestTimeIsHeldWhileItsSurroundingsStay(t *testing.T) {
	chart := chartOf(
		"templates/secret.yaml", secretOf("s", "password: {{ .Values.password | default `one` }}", `changed: {{ dateInZone "2006-01-02T15:04:05Z" now "UTC" | quote }}`),
		"templates/config.yaml", configMapOf("c", "raw: {{ now | quote }}", `fallback: {{ date "Monday 15:04" "" | quote }}`, `ago: {{ ago 0 }}`),
		"templates/web.yaml", deploymentOf(`updated: {{ now | date "20060102150405" | quote }}`))
	const updated = "Deployment/web spec.template.metadata.annotations.updated"
	for _, byHelm := range []bool{false, true} {
		r := newRelease(t)
		if byHelm {
			r.helmInstall(chart, "")
		} else {
			assert.Empty(t, r.apply(chart, "").Secrets)
		}
		for _, step := range []struct {
			values string
			want   []string
		}{
			{"", nil},
			{"replicas: 2", []string{"Deployment/web spec.replicas"}},
			{"{replicas: 2, image: two}", []string{updated, "Deployment/web spec.template.spec.containers[0].image"}},
			{"{replicas: 2, image: two, password: two}", []string{updated, "Secret/s data.changed", "Secret/s data.password"}},
			{"{replicas: 2, image: two, password: two}", nil},
		} {
			r.apply(chart, step.values)
			assert.Equal(t, step.want, r.changed, "by helm: %v, %s", byHelm, step.values)
		}
	}
}

func TestMapOrder(t *testing.T) {
	chart := secretChart("first: {{ keys .Values.users | first }}", "password: {{ values .Values.users | first }}")
	const users = "users: {ann: a, bob: b, cat: c, dan: d}"
	r := newRelease(t)
	r.apply(chart, users)
	assert.Equal(t, []string{"ann", "a"}, []string{r.secret("first"), r.secret("password")})

	r.store(inputOf(t, chart, users), secretOf("s", "first: cat", "password: b"), true)
	for range 2 {
		r.apply(chart, users)
		assert.Empty(t, r.changed, "the order that helm happened to get is kept")
	}

	r.apply(chart, "users: {ann: a, bob: changed, dan: d}")
	assert.Equal(t, []string{"dan", "changed"}, []string{r.secret("first"), r.secret("password")})
}

func TestAGeneratorInTheValuesIsHeld(t *testing.T) {
	chart := chartOf("templates/a.yaml", secretOf("s", "a: {{ tpl .Values.a . }}"),
		"templates/web.yaml", deploymentOf(`checksum: {{ include "demo/templates/a.yaml" . | sha256sum }}`))
	r := newRelease(t)
	out := r.apply(chart, "a: '{{ randAlpha 12 }}'")
	assert.Equal(t, sha256Hex(out.Files["demo/templates/a.yaml"]), r.field(checksumField))
	r.apply(chart, "a: '{{ randAlpha 12 }}'")
	assert.Empty(t, r.changed)
}

func TestTheClusterHasAnotherValueThanHelmStored(t *testing.T) {
	const live = "TheLiveValue"
	plain := secretOf("s", "a: {{ randAlpha 12 }}")
	for _, tc := range []struct {
		reason, template string
		want             []string
	}{
		{"a hook that did not run", strings.Replace(plain, "name: s", "name: s\n  annotations: {helm.sh/hook: pre-install}", 1), nil},
		{"an upgrade that failed half-way", plain, []string{finding.GeneratedValueChanged}},
	} {
		r := newRelease(t)
		r.helmInstall(chartOf("templates/secret.yaml", tc.template), "")
		r.objects = objectsOf(t, secretOf("s", "a: "+live))

		out := r.apply(r.chart, "")

		assert.Equal(t, live, r.secret("a"), tc.reason)
		assert.Empty(t, out.Losses, tc.reason)
		assert.Equal(t, tc.want, codes(out.Findings), tc.reason)
	}
}
