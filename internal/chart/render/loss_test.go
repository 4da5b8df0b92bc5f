package render_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/chart/render"
	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/plan"
)

const lookedUpPassword = `dig "data" $key (randAlpha 16 | b64enc) (lookup "v1" "Secret" "apps" $name) | b64dec`

// passwordCalls are the ways in which charts make a password. They may use $name and $key.
func passwordCalls() map[string]string {
	return map[string]string{
		"plain":     `randAlpha 16`,
		"hashed":    `randAlpha 16 | sha1sum`,
		"in a URL":  `printf "db://app:%s@db/app" (randAlpha 16)`,
		"timed":     `now | toString | sha1sum`,
		"looked up": lookedUpPassword,
	}
}

// database has one password, and a workload that reads it by reference, or else none.
type database struct {
	file, secret, key, call string
	read                    bool
	// beside is another Secret with the same key.
	beside bool
}

func (d database) chart() files {
	text := fmt.Sprintf("{{ $name := %q }}{{ $key := %q }}\n", d.secret, d.key)
	if d.secret != "" {
		text += secretOf(d.secret, d.key+": {{ "+d.call+" | quote }}")
	}
	if d.beside {
		text += "---\n" + secretOf("other", "password: {{ randAlpha 20 }}")
	}
	if d.read && d.secret != "" {
		text += "---\napiVersion: apps/v1\nkind: StatefulSet\nmetadata: {name: db}\nspec:\n  volumeClaimTemplates: [{metadata: {name: data}}]\n" +
			"  template: {spec: {containers: [{name: db, env: [{name: PW, valueFrom: {secretKeyRef: {name: " + d.secret + ", key: " + d.key + "}}}]}]}}\n"
	}
	return chartOf("templates/"+d.file+".yaml", text)
}

func (d database) password(r *release) string {
	r.t.Helper()
	return r.field("Secret/" + d.secret + " data." + d.key)
}

// try renders the next revision without applying it.
func (r *release) try(chart files, values string) *render.Output {
	r.t.Helper()
	out, err := render.Render(r.t.Context(), r.input(chart, values), r.lookup)
	require.NoError(r.t, err)
	return out
}

// editLive changes a key of a live Secret, and no record.
func (r *release) editLive(name, key, text string) {
	edited := objectsOf(r.t, secretOf(name, fmt.Sprintf("%s: %q", key, text)))["Secret/"+name]
	r.objects["Secret/"+name]["data"].(map[string]any)[key] = edited["data"].(map[string]any)[key]
	r.fields = fieldsOf(r.objects)
}

// forget makes the standing revision one that helm installed.
func (r *release) forget() { r.held, r.previous.Foreign = stablevalues.Table{}, true }

// lossesOf lists the codes of the losses, with a mark on those that block only while data stays.
func lossesOf(t *testing.T, out *render.Output) []string {
	t.Helper()
	var list []string
	for _, loss := range out.Losses {
		assert.Equal(t, plan.SeverityError, loss.Finding.Severity)
		assert.Contains(t, out.Findings, loss.Finding)
		if list = append(list, loss.Finding.Code); loss.NeedsData {
			list[len(list)-1] += " with data"
		}
	}
	return list
}

const movedWithData = finding.GeneratedValueMoved + " with data"

func TestASureRenameCarriesThePassword(t *testing.T) {
	for reason, change := range map[string]func(before, after *database){
		"the only Secret":            func(_, d *database) { d.secret = "auth" },
		"its file too":               func(_, d *database) { d.secret, d.file = "auth", "b" },
		"a longer key":               func(_, d *database) { d.key = "db-password" },
		"all that a workload reads":  func(b, d *database) { b.read, d.read, d.secret, d.key, d.file = true, true, "auth", "token", "b" },
		"one of two that it follows": func(b, d *database) { b.read, d.read, b.beside, d.beside, d.secret = true, true, true, true, "auth" },
	} {
		for form, call := range passwordCalls() {
			for _, byHelm := range []bool{false, true} {
				t.Run(fmt.Sprint(reason, ", ", form, ", ", byHelm), func(t *testing.T) {
					before := database{file: "a", secret: "db", key: "password", call: call}
					after := before
					change(&before, &after)
					r := newRelease(t)
					if r.apply(before.chart(), ""); byHelm {
						r.forget()
					}
					want := before.password(r)
					for _, d := range []database{after, after, before} {
						assert.Empty(t, r.apply(d.chart(), "").Findings)
						assert.Equal(t, want, d.password(r))
					}
				})
			}
		}
	}
}

func TestARenameThatIsNotSureIsALoss(t *testing.T) {
	for form, call := range passwordCalls() {
		for _, steps := range []string{"at once", "at a takeover", "in two steps", "at a reinstall"} {
			t.Run(form+" "+steps, func(t *testing.T) {
				before := database{file: "a", secret: "db", key: "password", call: call, beside: true}
				r := newRelease(t)
				r.apply(before.chart(), "")
				r.apply(before.chart(), "")
				switch steps {
				case "at a takeover":
					r.forget()
				case "in two steps":
					assert.Empty(t, r.apply(database{file: "a", beside: true}.chart(), "").Findings)
				case "at a reinstall":
					r.objects, r.previous, r.revision = nil, nil, 0
				}
				after := database{file: "b", secret: "auth", key: "password", call: call, beside: true}
				assert.Equal(t, []string{movedWithData}, lossesOf(t, r.try(after.chart(), "")))

				in := r.input(after.chart(), "")
				in.Rotate = &stablevalues.Selection{Kind: "Secret", Name: "auth", Key: "password"}
				assert.Empty(t, r.applyInput(in).Findings, "rotation is consent")
				assert.Empty(t, r.apply(after.chart(), "").Findings)
				assert.Empty(t, r.changed)
			})
		}
	}
}

func TestAWorkloadThatTurnsToAnotherPasswordIsALoss(t *testing.T) {
	r := newRelease(t)
	r.apply(database{file: "a", secret: "db", key: "password", call: "randAlpha 16", read: true, beside: true}.chart(), "")
	assert.Equal(t, []string{movedWithData}, lossesOf(t, r.try(database{file: "a", secret: "other", key: "password", call: "randAlpha 20", read: true}.chart(), "")))
}

func TestAUsersSecretIsNotHandedToTheNext(t *testing.T) {
	chart := chartOf("templates/users.yaml", "{{ range .Values.users }}\n---\n"+secretOf("{{ . }}", "password: {{ randAlpha 16 }}")+"{{ end }}")
	r := newRelease(t)
	r.apply(chart, usersOf("bob", "carol"))
	bob := r.field("Secret/bob data.password")
	r.apply(chart, usersOf("alice", "carol"))
	assert.NotEqual(t, bob, r.field("Secret/alice data.password"))
}

func TestWhatIsALossAndWhatIsNot(t *testing.T) {
	const changedWithData = finding.GeneratedValueChanged + " with data"
	sized := secretChart("a: {{ randAlpha (int .Values.length) }}")
	supplied := secretChart("a: {{ .Values.a | default (randAlpha 16) }}", "{{ if .Values.b }}b: {{ randAlpha 16 }}{{ end }}")
	url := secretChart("a: db://{{ .Values.user }}:{{ randAlpha 16 | sha1sum }}@{{ .Values.host }}/x", `b: {{ printf "%s:%s" .Values.user (randAlpha 16) | b64enc }}`)
	salted := secretChart("{{ $v := randAlpha 16 }}", "a: {{ $v }}", "b: x{{ print $v .Values.user | sha1sum }}")
	entries := secretChart("conf: |", "  other = {{ randAlpha 16 }}", "  {{ .Values.key }} = {{ randAlpha 16 }}")
	for _, tc := range []struct {
		reason        string
		before, after files
		from, to      string
		want          []string
	}{
		{"the values ask for another length", sized, sized, "length: 16", "length: 32", []string{changedWithData}},
		{"a new chart does", sized, secretChart("a: {{ randAlpha 32 }}"), "length: 16", "", []string{finding.GeneratedValueChanged}},
		{"a new chart wants a key", sized, secretChart(`a: {{ genPrivateKey "ecdsa" | quote }}`), "length: 16", "", []string{finding.GeneratedValueNotRecovered}},
		{"a new chart hashes it", sized, secretChart("a: x{{ randAlpha 16 | sha1sum }}"), "length: 16", "", []string{finding.GeneratedValueChanged}},
		{"a new chart encodes it", sized, secretChart("a: {{ randAlpha 16 | b64enc }}"), "length: 16", "", []string{finding.GeneratedValueChanged}},
		{"a new chart lengthens its hash", secretChart("a: x{{ randAlpha 16 | sha1sum | trunc 20 }}"), secretChart("a: x{{ randAlpha 16 | sha1sum }}"), "", "", []string{finding.GeneratedValueChanged}},
		{"a new chart puts it in a URL", sized, secretChart("a: db://app:{{ randAlpha 16 }}@db"), "length: 16", "", nil},
		{"its hash gets another salt", salted, salted, "user: a", "user: b", nil},
		{"the user supplies it", supplied, supplied, "", "{a: mine, b: true}", nil},
		{"the user stops doing so", supplied, supplied, "a: my-own", "", []string{finding.GeneratedValueNotRecovered}},
		{"another host and user", url, url, "{user: a, host: b}", "{user: admin, host: db.example.com}", nil},
		{"an entry gets another key", entries, entries, "key: password", "key: token", []string{finding.GeneratedValueNotRecovered}},
		{"a suffix gets longer", chartOf("templates/a.yaml", configMapOf("c", "id: {{ randAlpha 5 }}")), chartOf("templates/a.yaml", configMapOf("c", "id: {{ randAlpha 6 }}")), "", "", nil},
		{"another host name", webhookChart(), webhookChart(), "", "hosts: [b.test]", nil},
		{"the user's password is hashed", secretChart(`a: {{ bcrypt "x" }}`), secretChart(`a: {{ bcrypt "y" }}`), "", "", nil},
	} {
		t.Run(tc.reason, func(t *testing.T) {
			r := newRelease(t)
			r.apply(tc.before, tc.from)
			assert.Equal(t, tc.want, lossesOf(t, r.try(tc.after, tc.to)))
		})
	}
}

func TestManyTransformedValuesKeepTheirPlaces(t *testing.T) {
	const users = "{{ range concat (.Values.first | default list) (until 90) }}"
	for reason, chart := range map[string]files{
		"keys":     secretChart(users, "u{{ . }}: x{{ randAlpha 20 | sha256sum | trunc 12 }}", "{{ end }}"),
		"one file": secretChart("conf: |", "  "+users, "  u{{ . }} = x{{ randAlpha 20 | sha256sum | trunc 12 }}", "  {{- end }}"),
	} {
		t.Run(reason, func(t *testing.T) {
			r := newRelease(t)
			r.apply(chart, "")
			before := r.previous.Manifest
			assert.Empty(t, r.apply(chart, "first: [new]").Findings)
			for line := range strings.Lines(before) {
				require.Contains(t, r.previous.Manifest, line)
			}
		})
	}
}

func TestValuesThatCannotBeFollowedNeverMoveUnseen(t *testing.T) {
	for reason, chart := range map[string]files{
		"each is made of many calls": secretChart("{{ range concat (.Values.first | default list) (until 40) }}",
			"u{{ . }}: x{{ print (randAlpha 20) (randAlpha 20) | sha1sum }}", "{{ end }}"),
		"one run of digits makes them all": secretChart(`{{ range (.Values.first | empty | ternary (list "a" "b") (list "b" "a")) }}`,
			`u{{ . }}: x{{ range until 12 }}{{ mod (randNumeric 4 | atoi) 16 | printf "%x" }}{{ end }}`, "{{ end }}"),
	} {
		t.Run(reason, func(t *testing.T) {
			r := newRelease(t)
			r.apply(chart, "")
			require.Empty(t, r.apply(chart, "").Findings)
			assert.NotEmpty(t, lossesOf(t, r.try(chart, "first: [new]")))
			assert.Empty(t, r.rotate("first: [new]", stablevalues.Selection{}).Losses)
		})
	}
}

func TestPasswordsBesideAListOfUsers(t *testing.T) {
	const draw = `{{ $l := list }}{{ range .Values.users }}{{ $l = append $l (randAlpha 12) }}{{ end }}`
	for reason, chart := range map[string]files{
		"two keys":      secretChart(draw, `users: {{ join "," .Values.users }}`, `passwords: {{ join "," $l }}`, "host: {{ .Values.host }}"),
		"two objects":   chartOf("templates/a.yaml", draw+"\n"+secretOf("s", `passwords: {{ toJson $l | quote }}`)+"---\n"+configMapOf("c", `users: {{ toJson .Values.users | quote }}`)),
		"two lists":     chartOf("templates/a.yaml", draw+"\nkind: Database\nmetadata: {name: d}\nspec: {users: {{ toJson .Values.users }}, passwords: {{ toJson $l }} }"),
		"numbered keys": secretChart("{{ range $i, $u := .Values.users }}", "user{{ $i }}: {{ $u }}", "password{{ $i }}: {{ randAlpha 12 }}", "{{ end }}"),
	} {
		t.Run(reason, func(t *testing.T) {
			r := newRelease(t)
			r.apply(chart, usersOf("ann", "bob", "cat"))
			for _, users := range []string{"bob, ann, cat", "bob, cat, dan", "dan, ann, bob, cat", "ann, cat", "cat"} {
				assert.Equal(t, []string{finding.GeneratedValueAmbiguous}, lossesOf(t, r.try(chart, usersOf(users))), users)
			}
			for _, values := range []string{usersOf("ann, bob, cat") + "\nhost: b", usersOf("ann, bob, cat, dan"), usersOf("ann, bob")} {
				assert.Empty(t, r.try(chart, values).Findings, values)
			}
		})
	}
}

func TestNumberedSecretsDoNotTradePasswords(t *testing.T) {
	chart := chartOf("templates/a.yaml", "{{ range $i, $u := .Values.users }}\n---\n"+secretOf("s{{ $i }}", "user: {{ $u }}", "password: {{ randAlpha 12 }}")+"{{ end }}")
	r := newRelease(t)
	r.apply(chart, usersOf("ann", "bob"))
	assert.Equal(t, []string{finding.GeneratedValueAmbiguous}, lossesOf(t, r.try(chart, usersOf("bob", "ann"))))
	assert.Empty(t, r.try(chart, usersOf("ann", "bob", "cat")).Findings)
}

func TestAPasswordMadeFromTheTimeIsHeld(t *testing.T) {
	chart := secretChart(`password: x{{ now | unixEpoch }}`, `api: {{ now | toString | b64enc | trunc 30 | quote }}`,
		`url: db://app:{{ now | toString | sha1sum }}@db`, `passwordMtime: {{ now | unixEpoch | quote }}`, "host: {{ .Values.host }}")
	for _, byHelm := range []bool{false, true} {
		r := newRelease(t)
		if r.apply(chart, "host: a"); byHelm {
			r.forget()
		}
		for _, host := range []string{"b", "c"} {
			out := r.apply(chart, "host: "+host)
			assert.Subset(t, []string{"Secret/s data.host", "Secret/s data.passwordMtime"}, r.changed)
			assert.Empty(t, out.Findings)
			assert.Contains(t, out.Secrets, r.secret("password"))
		}
		assert.Contains(t, r.changed, "Secret/s data.passwordMtime", "a time that dates something still moves")
	}
}

func TestSecretsWithRandomNamesKeepTheirOwners(t *testing.T) {
	chart := chartOf("templates/users.yaml", "{{ range .Values.users }}\n---\n"+
		secretOf("user-{{ randAlpha 6 | lower }}", "user: {{ . }}", "password: {{ randAlpha 12 }}", "token: x{{ randAlpha 12 | sha1sum }}")+"{{ end }}")
	for _, byHelm := range []bool{false, true} {
		r := newRelease(t)
		if r.apply(chart, usersOf("ann", "bob")); byHelm {
			r.forget()
		}
		for _, users := range []string{"ann, bob", "bob, ann", "cat, bob, ann", "ann", "cat, ann"} {
			before := r.fields
			assert.Empty(t, r.apply(chart, usersOf(users)).Losses, users)
			assert.Empty(t, altered(r, before), users)
			for path, text := range before {
				if text == "ann" {
					assert.Equal(t, text, r.fields[path], users)
				}
			}
		}
	}
}

func TestAnAdoptedURLTakesItsNewHost(t *testing.T) {
	for _, form := range []string{"pg://app:%s@%s/db", "https://hooks/%s/%s"} {
		for _, host := range []string{"new", "db.example.com"} {
			chart := secretChart(`url: {{ printf "` + form + `" (randAlpha 20 | sha256sum | trunc 24) .Values.host }}`)
			r := newRelease(t)
			r.apply(chart, "host: old")
			url := r.secret("url")
			r.held, r.previous, r.revision = stablevalues.Table{}, nil, 0
			for _, host := range []string{host, "third"} {
				assert.Empty(t, r.apply(chart, "host: "+host).Findings)
				assert.Equal(t, strings.Replace(url, "old", host, 1), r.secret("url"))
			}
		}
	}
}

func TestTheLiveValueWinsATakeover(t *testing.T) {
	odd := []string{"SixteenLettersOk", "short", "123456", "a: \"b\" #c\\", "ends in a line\n", "x\n---\nkind: Pod"}
	for line, lives := range map[string][]string{
		`a: {{ randAlpha 16 | quote }}`:               odd,
		`a: {{ randAlpha 16 }}`:                       odd,
		`a: {{ randAlpha 16 | lower }}`:               odd,
		`a: {{ randAlpha 16 | sha256sum | quote }}`:   odd,
		`a: db://app:{{ randAlpha 16 }}@db`:           {"db://app:p4$$-w0rd@db"},
		`a: db://app:{{ randAlpha 16 | sha1sum }}@db`: {"db://app:p4$$-w0rd@db"},
	} {
		for _, live := range lives {
			t.Run(line+" "+live, func(t *testing.T) {
				chart := secretChart(line, "note: {{ .Values.note }}")
				r := newRelease(t)
				r.apply(chart, "note: a")
				r.forget()
				r.editLive("s", "a", live)
				for _, note := range []string{"b", "c", "d"} {
					if note == "d" {
						r.rollBack(*r.previous)
					}
					out := r.apply(chart, "note: "+note)
					assert.Equal(t, live, r.secret("a"))
					assert.Empty(t, out.Losses)
					assert.Nil(t, out.Alternate)
				}
				r.rotate("", stablevalues.Selection{})
				assert.NotEqual(t, live, r.secret("a"))
			})
		}
	}
}

func TestALiveValueThatCannotBeKeptIsALoss(t *testing.T) {
	for reason, chart := range map[string]files{
		"another field has the old one": secretChart("{{ $v := randAlpha 16 }}", "a: {{ $v }}", "b: {{ $v }}"),
		"it has another form":           secretChart("a: db://app:{{ randAlpha 16 }}@db"),
		"it is no certificate":          secretChart(`a: {{ (genCAWithKey "ca" 9 (genPrivateKey "ecdsa")).Cert | quote }}`),
	} {
		r := newRelease(t)
		r.apply(chart, "")
		r.forget()
		r.editLive("s", "a", "set-by-hand")
		assert.Len(t, lossesOf(t, r.try(chart, "")), 1, reason)
	}
}

func TestAKeyThatOnlyTheClusterHasIsKept(t *testing.T) {
	chart := secretChart("a: b", "{{ if .Values.b }}b: {{ randAlpha 16 }}{{ end }}")
	r := newRelease(t)
	r.apply(chart, "")
	r.editLive("s", "b", "added by hand")
	r.apply(chart, "b: true")
	assert.Equal(t, "added by hand", r.secret("b"))
}

func TestAHashWhosePasswordWasNeverStored(t *testing.T) {
	const template = `{{ $v := randAlpha 12 }}{{ $_ := set .Values "v" $v }}` + "\n"
	hashed := secretOf("s", `a: {{ htpasswd "admin" $v }}`)
	r := newRelease(t)
	r.apply(chartOf("templates/a.yaml", template+hashed), "")
	r.forget()
	told := chartOf("templates/a.yaml", template+hashed, "templates/NOTES.txt", "Log in with {{ .Values.v }}")
	assert.Equal(t, []string{finding.GeneratedValueChanged}, lossesOf(t, r.try(told, "")), "the notes would be false")
	for range 2 {
		assert.Empty(t, r.apply(r.chart, "").Findings)
		assert.Empty(t, r.changed)
	}
}

func TestUnusedPasswordsAreNotForgottenUnseen(t *testing.T) {
	chart := secretChart("a: b", "{{ range until (int .Values.keys) }}", "k{{ . }}: {{ randAlpha 40000 }}", "{{ end }}")
	r := newRelease(t)
	r.apply(chart, "keys: 7")
	assert.Empty(t, r.try(chart, "keys: 1").Findings)
	assert.Equal(t, []string{finding.GeneratedValueChanged + " with data"}, lossesOf(t, r.try(chart, "keys: 0")))
}

// TestNoPasswordChangesUnseen runs random renames, rotations, rollbacks, reinstalls and stray helm upgrades.
// A step that changes the password must report a loss, and a rollback that does not must report none.
func TestNoPasswordChangesUnseen(t *testing.T) {
	type past struct {
		database
		stored render.Previous
	}
	for form, call := range passwordCalls() {
		for seed := range uint64(8) {
			random := rand.New(rand.NewPCG(seed, 2))
			one := func(options ...string) string { return options[random.IntN(len(options))] }
			d := database{file: "a", secret: "db", key: "password", call: call, read: seed%2 == 0, beside: seed%3 == 0}
			r := newRelease(t)
			r.apply(d.chart(), "")
			want, history, steps := d.password(r), []past{{d, *r.previous}}, ""
			for range 12 {
				step, next := one("secret", "key", "file", "drop", "rotate", "rollback", "helm", "reinstall"), d
				steps += " " + step
				var losses []stablevalues.Loss
				switch step {
				case "secret", "drop":
					if step == "drop" {
						r.apply(database{file: d.file, beside: d.beside}.chart(), "")
					}
					next.secret = one("db", "auth", "login")
				case "key":
					next.key = one("password", "db-password", "token")
				case "file":
					next.file = one("a", "b", "c")
				case "reinstall":
					r.objects, r.previous, r.revision, history = nil, nil, 0, nil
				case "helm":
					own, other := *r.previous, newRelease(t)
					if other.now = r.now; call == lookedUpPassword {
						other.objects = r.objects
					}
					other.apply(d.chart(), "")
					own.Overwritten = true
					r.objects, r.previous = other.objects, &own
				}
				switch {
				case step == "rollback":
					back := history[random.IntN(len(history))]
					rollback := stablevalues.Rollback{Namespace: "apps", Standing: r.previous.Manifest, Earlier: back.stored.Manifest}
					losses, r.held = r.held.RollbackLosses(rollback), r.held.After(rollback)
					next = back.database
					r.rollBack(back.stored)
					require.Equal(t, next.password(r) != want, len(losses) > 0, "%s, seed %d:%s", form, seed, steps)
				case step == "rotate" && call != lookedUpPassword:
					r.chart = d.chart()
					require.Empty(t, r.rotate("", stablevalues.Selection{Name: d.secret}).Losses, "%s, seed %d:%s", form, seed, steps)
					want = d.password(r)
				default:
					losses = r.apply(next.chart(), "").Losses
				}
				if d = next; len(losses) == 0 {
					require.Equal(t, want, d.password(r), "%s, seed %d:%s", form, seed, steps)
				}
				want, history = d.password(r), append(history, past{d, *r.previous})
			}
		}
	}
}
