package importer

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/skeg-dev/skeg/internal/redact"
	"github.com/skeg-dev/skeg/internal/yamltext"
)

var (
	wordPattern = regexp.MustCompile(`[A-Z]+[a-z]*|[a-z]+`)
	// A variable, template or vault path stands for a secret, and has to stay where its tool finds it.
	placeholder = regexp.MustCompile(`\$\{[A-Za-z_][\w.]*\}|\$\([A-Za-z_]\w*\)|^\$[A-Z_][A-Z0-9_]*$|\$__\w+\{[^}]*\}|\{\{[^"]*?\}\}|<path:[^>]*>`)
	secretName  = regexp.MustCompile(`(password|passwd|passphrase|secret|token|credential|htpasswd|connectionstring|dockerconfigjson|authorization|keytab|` +
		`(api|access|secret|private|licen[cs]e|encryption|signing|master|account|auth|client|tls|ssh|app|shared|routing|service|cookie|fernet|session|` +
		`jwt|hmac|aes|admin|root|deploy|gossip|unseal|integration|write|ingestion|subscription)_?key|secret_id|` +
		`(^|_)(pass|pwd|pw|psk|dsn|salt|cookie|creds|pat|auth))s?(_(base|value|data|hash|json|string|pem|b|enc|encoded))*$`)
	// A name such as PASSWORD_ADMIN is a password's, unless it ends as a setting's does.
	passwordOf  = regexp.MustCompile(`(^|_)(password|passwd|passphrase)_`)
	settingName = regexp.MustCompile(`_(key|file|length|policy|enabled|url|method|algorithm|encryption|field)$`)
	// Under these keys, charts take the name of a Secret or of its entries.
	secretReference = regexp.MustCompile(`existing.*secret|pull_secrets?$|_ref$|^secret_keys$`)
	secretGroup     = regexp.MustCompile(`^(.*_)?(secrets?|passwords|credentials|tokens|string_data|secure_json_data|secret_(env|data|files|vars))$`)
	// Under a key such as secrets, these say which Secret is meant.
	pointerName = regexp.MustCompile(`(^|_)(name|namespace|type|kind|path|ref|provider|mode|version|identifier)$`)
	secretText  = regexp.MustCompile(`PRIVATE KEY|AGE-SECRET-KEY-|://[^/\s@]*:[^\s@]+@|https?://[^/\s@:]+@|\w:[^\s@]+@tcp\(|\$2[aby]\$\d\d\$|\$apr1\$|\$argon2|` +
		`\beyJ[\w-]{8,}|\bLS0tLS1CRUdJTi|\b(AKIA|ASIA)[A-Z0-9]{16}|\b(gh[pousr]_|github_pat_|glpat-|xox[abprs]-|[sr]k_live_|sk-)[\w-]{16,}|` +
		`hooks\.slack\.com/services/\w|discord(app)?\.com/api/webhooks/\w|webhook\.office\.com/\w|\b(Bearer|Basic) [\w.+/=-]{12,}|[?&](sig|key)=[^&\s]|` +
		`(?i:(password|passwd|_pass|pwd|secret|token|(api|access|secret|account|private)[_-]?key)["']?[ \t]*[:=][ \t]*["']?[^\s"'{\[]|requirepass[ \t]+\S)`)
	randomText = regexp.MustCompile(`^[A-Za-z0-9+/]{32,}={0,2}$`)
)

// guard judges which values may be secret. It errs towards hiding, which costs only legibility.
type guard struct {
	// all hides every value.
	all bool
	// paths are hidden whatever they hold.
	paths []yamltext.Path
	// known are the texts that the release's own Secrets hold.
	known *redact.Redactor
}

// split divides values into two trees whose merge is values, and lists the paths of the secret one.
// Lists do not merge, so one with a secret in it moves whole.
func (g guard) split(values map[string]any, at yamltext.Path) (open, secret map[string]any, paths []string) {
	if g.all {
		return nil, values, nil
	}
	open, secret = map[string]any{}, map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		value, path := values[key], at.Key(key)
		nested, isMap := value.(map[string]any)
		switch {
		case isMap && len(nested) > 0:
			nestedOpen, nestedSecret, nestedPaths := g.split(nested, path)
			if len(nestedOpen) > 0 {
				open[key] = nestedOpen
			}
			if len(nestedSecret) > 0 {
				secret[key], paths = nestedSecret, append(paths, nestedPaths...)
			}
		case g.hides(value, path):
			secret[key], paths = value, append(paths, path.String())
		default:
			open[key] = value
		}
	}
	return open, secret, paths
}

func (g guard) hides(value any, path yamltext.Path) bool {
	if slices.ContainsFunc(g.paths, path.HasPrefix) {
		return true
	}
	switch value := value.(type) {
	case map[string]any:
		return g.hidesInMap(value, path)
	case []any:
		for i, item := range value {
			// A command line may give a flag and its value as two items.
			flag, _ := value[max(i-1, 0)].(string)
			if g.hides(item, path.Index(i)) || (i > 0 && strings.HasPrefix(flag, "--") && !strings.Contains(flag, "=") && g.hides(item, yamltext.Path{}.Key(flag))) {
				return true
			}
		}
		return false
	case string:
		return g.hidesText(value, path)
	case nil, bool:
		return false
	}
	return isSecretKey(path) || (g.known != nil && g.known.Holds(fmt.Sprintf("%.0f", value)))
}

func (g guard) hidesInMap(fields map[string]any, path yamltext.Path) bool {
	if fields["kind"] == "Secret" && (fields["data"] != nil || fields["stringData"] != nil) {
		return true
	}
	// An environment variable or a JSON patch names its value in another field.
	for _, field := range []string{"name", "key", "path"} {
		if name, ok := fields[field].(string); ok && g.hides(fields["value"], yamltext.Path{}.Key(name)) {
			return true
		}
	}
	for key, value := range fields {
		if g.hides(value, path.Key(key)) {
			return true
		}
	}
	return false
}

func (g guard) hidesText(text string, path yamltext.Path) bool {
	if g.known != nil && (g.known.Holds(text) || g.known.IsPart(text)) {
		return true
	}
	text = strings.TrimSpace(placeholder.ReplaceAllString(text, ""))
	if text == "" {
		return false
	}
	name := nameAt(path, 0)
	isKey := name == "key" || strings.HasSuffix(name, "_key")
	mixed := strings.ContainsAny(text, "0123456789") && strings.ToLower(text) != text && strings.ToUpper(text) != text
	return isSecretKey(path) || isInSecretGroup(path) || secretText.MatchString(text) || (randomText.MatchString(text) && (mixed || isKey))
}

// nameAt returns a key of the path, counted from its end, in lower case with underscores between its words.
func nameAt(path yamltext.Path, fromEnd int) string {
	for _, step := range slices.Backward(path) {
		if step.InList {
			continue
		}
		if fromEnd == 0 {
			return strings.ToLower(strings.Join(wordPattern.FindAllString(step.Key, -1), "_"))
		}
		fromEnd--
	}
	return ""
}

func isSecretKey(path yamltext.Path) bool {
	name, parent := nameAt(path, 0), nameAt(path, 1)
	if name == "value" {
		name = parent
	}
	secret := secretName.MatchString(name) || (passwordOf.MatchString(name) && !settingName.MatchString(name) && !pointerName.MatchString(name))
	// Some charts make their pull Secret from a login.
	inReference := secretReference.MatchString(parent) && !strings.Contains(parent, "pull_secret")
	return secret && !secretReference.MatchString(name) && !inReference
}

func isInSecretGroup(path yamltext.Path) bool {
	if pointerName.MatchString(nameAt(path, 0)) {
		return false
	}
	for i := range path {
		name := nameAt(path, i)
		if secretReference.MatchString(name) {
			return false
		}
		if secretGroup.MatchString(name) {
			return true
		}
	}
	return false
}
