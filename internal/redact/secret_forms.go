package redact

import (
	"regexp"
	"strings"
)

// longestForm is as far from its cue as a form is looked for.
const longestForm = 400

// secretForm is a way in which credentials are written. The pattern is tried only on lines that have a cue, in lower case,
// since one large expression takes seconds over a file of values.
type secretForm struct {
	cues    string
	pattern *regexp.Regexp
}

var secretForms = []secretForm{
	{"private age-secret ls0tls1", regexp.MustCompile(`PRIVATE KEY|AGE-SECRET-KEY-|\bLS0tLS1CRUdJTi`)},
	{"@", regexp.MustCompile(`://[^/\s@]*:[^\s@]+@|https?://[^/\s@:]+@|\w:[^\s@]+@tcp\(`)},
	{"$2a $2b $2y $apr1 $argon2 $1$ $5$ $6$ {sha {ssha scram-", regexp.MustCompile(
		`\$2[aby]\$\d\d\$|\$apr1\$|\$argon2|\$[156]\$[\w./]+\$|\{S?SHA\d*\}|SCRAM-SHA-\d+\$`)},
	{"eyj akia asia :aa", regexp.MustCompile(`\beyJ[\w-]{8,}|\b(AKIA|ASIA)[A-Z0-9]{16}|\b\d{8,10}:AA[\w-]{30,}`)},
	{"ghp_ gho_ ghu_ ghs_ ghr_ github_pat glpat glrt gldt glsa glc_ xox xapp", regexp.MustCompile(
		`\b(gh[pousr]_|github_pat_|gl(pat|rt|dt)-|gl(sa|c)_|xox[abprs]-|xapp-)[\w-]{16,}`)},
	{"k_live k_test whsec sk- aiza hvs. hvb. sg. npm_ hf_ dop_v1 dckr_ pypi- shpat nrak tskey", regexp.MustCompile(
		`\b([sr]k_(live|test)_|whsec_|sk-|AIza|hv[sb]\.|SG\.|npm_|hf_|dop_v1_|dckr_pat_|pypi-|shpat_|NRAK-|tskey-)[\w-]{16,}`)},
	{"hook", regexp.MustCompile(
		`hooks\.slack\.com/services/\w|discord(app)?\.com/api/webhooks/\w|webhook\.office\.com/\w|https?://\S+/(web)?hooks?/[\w/-]*[A-Z]`)},
	{"bearer basic", regexp.MustCompile(`\b(Bearer|Basic) [\w.+/=-]{12,}`)},
	{"sig= signature= key= code=", regexp.MustCompile(`[?&](sig|signature|key|code)=[^&\s]`)},
	{"passw identified", regexp.MustCompile(`(?i)\b(password|identified( with \w+)? by)\s+(E?'|")[^'"]|passw(or)?d:[^\s"'{\[]`)},
	{"pass pw masterauth", regexp.MustCompile(`(?i)\b(requirepass|masterauth|bindpw|rootpw|auth_pass)[ \t]+\S`)},
	{"mysql mariadb mongo sshpass login", regexp.MustCompile(`\b(mysql\w*|mariadb|mongo\w*|sshpass|docker login)( \S+)* -p ?[^\s$"'-]`)},
	{"redis-cli curl", regexp.MustCompile(`\bredis-cli\b.* -a [^\s$"']|\bcurl\b.* (-u|--user) \S+:[^\s$]`)},
	{"--password --token --api-key", regexp.MustCompile(`--(password|token|api-key) [^\s$"'-]`)},
}

func hasSecretForm(text string) bool {
	// Only ASCII is folded, so that positions stay what they are.
	lower := []byte(text)
	for i, c := range lower {
		if 'A' <= c && c <= 'Z' {
			lower[i] += 'a' - 'A'
		}
	}
	folded := string(lower)
	for _, f := range secretForms {
		for cue := range strings.FieldsSeq(f.cues) {
			for _, at := range occurrences(folded, cue, anywhere) {
				before := text[max(0, at.start-longestForm):at.start]
				after := text[at.start:min(len(text), at.end+longestForm)]
				after, _, _ = strings.Cut(after, "\n")
				if f.pattern.MatchString(before[strings.LastIndexByte(before, '\n')+1:] + after) {
					return true
				}
			}
		}
	}
	return false
}
