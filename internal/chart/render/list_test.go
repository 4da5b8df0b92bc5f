package render_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
	"github.com/skeg-dev/skeg/internal/finding"
)

// listShape is a way to write one password for each user. In item, USER and CALL stand for the two.
type listShape struct{ start, item, between, end string }

const (
	inField    = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData:\n  config: |\n    "
	inResource = "apiVersion: example.com/v1\nkind: Database\nmetadata: {name: d}\nspec:\n  list:\n    "
	nextLine   = "\n    "
)

func listShapes() map[string]listShape {
	return map[string]listShape{
		"JSON":                    {inField + "[", `{"name":"USER","password":"CALL"}`, ",", "]"},
		"JSON, unknown key after": {inField + "[", `{"password":"CALL","who":"USER"}`, ",", "]"},
		"JSON under a key":        {inField + `{"users":[`, `{"who":"USER","password":"CALL"}`, ",", "]}"},
		"YAML, name after":        {inField, "- password: CALL\n      username: USER", nextLine, ""},
		"one line":                {inField + "users=", "USER:CALL", ",", ""},
		"lines":                   {inField, "user USER on >CALL ~* +@all", nextLine, ""},
		"lines, name after":       {inField, "token CALL for USER", nextLine, ""},
		"TOML":                    {inField, "[[users]]\n    name = 'USER'\n    password = 'CALL'", nextLine, ""},
		"XML":                     {inField, "<user>\n      <name>USER</name>\n      <password>CALL</password>\n    </user>", nextLine, ""},
		"arguments":               {inResource, "- --USER-token=CALL", nextLine, ""},
		"arguments in two items":  {inResource, "- --USER-token\n    - CALL", nextLine, ""},
		"items":                   {inResource, "- username: USER\n      password: CALL", nextLine, ""},
		"items with unknown keys": {inResource, "- password: CALL\n      who: USER", nextLine, ""},
	}
}

func (s listShape) chart(call string) files {
	item := strings.NewReplacer("USER", "{{ $user }}", "CALL", "{{ "+call+" }}").Replace(s.item)
	return chartOf("templates/list.yaml", s.start+"{{ range $i, $user := .Values.users }}{{ if $i }}"+s.between+"{{ end }}"+item+"{{ end }}"+s.end+"\n")
}

func (s listShape) password(r *release, user string) string {
	r.t.Helper()
	pattern := strings.NewReplacer("USER", user, "CALL", `(\w+)`).Replace(regexp.QuoteMeta(s.item))
	match := regexp.MustCompile(pattern).FindStringSubmatch(r.previous.Manifest)
	require.NotNil(r.t, match, user)
	return match[1]
}

func usersOf(users ...string) string { return fmt.Sprintf("users: [%s]", strings.Join(users, ", ")) }

// TestEntriesComeAndGo adds, removes and reorders the entries of a list. Unless the plan says that
// it cannot tell, each must have one value for ever, and its own.
func TestEntriesComeAndGo(t *testing.T) {
	for name, shape := range listShapes() {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(4) {
				random := rand.New(rand.NewPCG(seed, 1))
				chart := shape.chart([]string{"randAlpha 16", "randAlpha 16 | sha1sum"}[seed/2])
				users := strings.Fields("alice bob carol dave erin frank")
				r, valueOf, ownerOf := newRelease(t), map[string]string{}, map[string]string{}
				present := users[:2]
				for step := range 10 {
					if seed%2 == 1 && step == 1 {
						r.held, r.previous.Foreign = stablevalues.Table{}, true
					}
					out := r.apply(chart, usersOf(present...))
					require.Empty(t, out.Findings, "seed %d, step %d", seed, step)
					for _, user := range present {
						got := shape.password(r, user)
						if valueOf[user] == "" {
							require.Empty(t, ownerOf[got], "seed %d, step %d: %s got a value that was handed on", seed, step, user)
							valueOf[user], ownerOf[got] = got, user
						}
						require.Equal(t, valueOf[user], got, "seed %d, step %d: %s", seed, step, user)
					}
					// Entries either come or go in one step, because one that replaces another may be the same, reworded.
					present = users[:1+random.IntN(len(users))]
					random.Shuffle(len(present), func(i, j int) { present[i], present[j] = present[j], present[i] })
				}
			}
		})
	}
}

func TestAnEntryThatReplacesAnotherNeverInheritsSilently(t *testing.T) {
	for name, shape := range listShapes() {
		t.Run(name, func(t *testing.T) {
			r, chart := newRelease(t), shape.chart("randAlpha 16")
			r.apply(chart, usersOf("bob", "carol"))
			bob, carol := shape.password(r, "bob"), shape.password(r, "carol")

			out := r.apply(chart, usersOf("alice", "carol"))

			assert.Equal(t, carol, shape.password(r, "carol"))
			if strings.Contains(shape.item, "username") || strings.Contains(shape.item, "--") || name == "JSON" {
				assert.NotEqual(t, bob, shape.password(r, "alice"))
			} else if shape.password(r, "alice") == bob {
				assert.Equal(t, []string{finding.GeneratedValueAmbiguous}, codes(out.Findings))
			}
		})
	}
}

func TestAListInAnotherOrderIsRecoveredWithNoRecord(t *testing.T) {
	for name, shape := range listShapes() {
		t.Run(name, func(t *testing.T) {
			r, chart := newRelease(t), shape.chart("randAlpha 16")
			r.apply(chart, usersOf("bob", "carol"))
			bob, carol := shape.password(r, "bob"), shape.password(r, "carol")
			r.held, r.previous, r.revision = stablevalues.Table{}, nil, 0

			out := r.apply(chart, usersOf("alice", "carol", "bob"))

			assert.NotContains(t, []string{bob, carol}, shape.password(r, "alice"))
			if name == "one line" {
				assert.Contains(t, codes(out.Findings), finding.GeneratedValueNotRecovered)
				return
			}
			assert.Equal(t, []string{bob, carol}, []string{shape.password(r, "bob"), shape.password(r, "carol")})
		})
	}
}

func TestValuesThatOnlyTheirOrderTellsApart(t *testing.T) {
	for _, shape := range []listShape{{inField, "CALL", ",", ""}, {inField + "k=", "CALL", ",", ""}, {inResource, "- CALL", nextLine, ""}} {
		r, chart := newRelease(t), shape.chart("randAlpha 16")
		r.apply(chart, usersOf("a", "b"))
		first := regexp.MustCompile(`[A-Za-z]{16}`).FindString(r.previous.Manifest)
		require.NotEmpty(t, first)
		for _, users := range []string{usersOf("b"), usersOf("a", "b", "c")} {
			assert.Equal(t, []string{finding.GeneratedValueAmbiguous}, codes(r.apply(chart, users).Findings))
			assert.Contains(t, r.previous.Manifest, first)
			assert.Empty(t, r.apply(chart, users).Findings, "it is said once")
			assert.Empty(t, r.changed)
		}
	}
}

func TestALineIsRewordedWhileItsFieldGainsAValue(t *testing.T) {
	chart := secretChart("env: |", "  DATABASE_URL=postgres://app:{{ randAlpha 16 }}@db",
		"  {{ if .Values.tls }}DEBUG_TOKEN={{ randAlpha 16 }}{{ end }}", "  REDIS_URL=redis{{ if .Values.tls }}s{{ end }}://:{{ randAlpha 16 }}@r",
		"dsn: host={{ if .Values.tls }}a{{ else }}b{{ end }} password={{ randAlpha 16 }}{{ if .Values.tls }} sslpassword={{ randAlpha 16 }}{{ end }}")
	r := newRelease(t)
	r.apply(chart, "")
	_, redis, _ := strings.Cut(r.secret("env"), "redis:")
	_, password, _ := strings.Cut(r.secret("dsn"), " ")

	out := r.apply(chart, "tls: true")

	assert.Contains(t, r.secret("env"), "rediss:"+redis)
	assert.Contains(t, r.secret("dsn"), " "+password)
	assert.Empty(t, out.Findings)
}

func TestANewChartAddsArgumentsAtTheTakeover(t *testing.T) {
	const held = "- --cookie={{ randAlpha 16 }}\n    - --admin={{ randAlpha 16 | sha1sum }}\n    - --pin\n    - {{ randAlpha 16 }}\n"
	r := newRelease(t)
	r.helmInstall(chartOf("templates/list.yaml", inResource+held), "")
	before := r.fields
	chart := chartOf("templates/list.yaml", inResource+"- --new={{ randAlpha 16 }}\n    "+held)

	for range 2 {
		assert.Empty(t, r.apply(chart, "").Findings)
		for i := range 4 {
			const path = "Database/d spec.list[%d]"
			assert.Equal(t, before[fmt.Sprintf(path, i)], r.field(fmt.Sprintf(path, i+1)))
		}
	}
}

func TestHashesAndPunctuationStayWithTheirUsers(t *testing.T) {
	chart := secretChart("htpasswd: |", "  {{- range .Values.users }}", "  {{ htpasswd . (randAlpha 12) }}", "  {{- end }}",
		`json: {{ $l := list }}{{ range .Values.users }}{{ $l = append $l (dict "password" (randAscii 16) "who" .) }}{{ end }}{{ toJson $l | quote }}`)
	r := newRelease(t)
	r.apply(chart, usersOf("bob", "carol"))
	_, hash, _ := strings.Cut(r.secret("htpasswd"), "\n")
	_, entry, _ := strings.Cut(r.secret("json"), `"bob"},`)
	require.Contains(t, hash, "carol:")
	require.Contains(t, entry, "carol")

	for _, users := range []string{usersOf("alice", "bob", "carol"), usersOf("carol")} {
		assert.Empty(t, r.apply(chart, users).Findings)
		assert.Contains(t, r.secret("htpasswd"), hash)
		assert.Contains(t, r.secret("json"), entry)
	}
}
