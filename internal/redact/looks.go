package redact

import (
	"regexp"
	"slices"
	"strings"
)

// Names are matched in lower case, with underscores between their words.
var (
	nameWord   = regexp.MustCompile(`[A-Z]+[a-z]*|[a-z]+`)
	secretName = regexp.MustCompile(`(password|passwd|passphrase|passcode|secret|token|credential|connection_?string|conn_str(ing)?|` +
		`dockerconfigjson|dockercfg|authorization|keytab|kubeconfig|mnemonic|seed_phrase|recovery_(code|phrase)|secret_id|` +
		`(api|access|secret|private|priv|licen[cs]e|encryption|signing|master|account|auth|client|tls|ssh|app|shared|routing|service|` +
		`cookie|fernet|session|jwt|hmac|aes|admin|root|deploy|gossip|unseal|integration|write|ingestion|subscription)_?key|` +
		`(db|store|key|root|admin|user|bind|smtp|mail|sql|redis|ldap|proxy|auth|master|require)(pass|pwd?)|masterauth|` +
		`(^|_)(pass|pwd|pw|psk|dsn|salt|pepper|pin|pin_code|otp|totp|cookie|creds|pat|auth|bearer|jwt|licen[cs]e|community|community_string))` +
		`s?(_(base|value|data|hash|json|string|pem|b|enc|encoded|content|contents))*$`)
	// A name such as PASSWORD_ADMIN is a password's, unless it ends as a setting's does.
	passwordOf  = regexp.MustCompile(`(^|_)(password|passwd|passphrase)_`)
	settingName = regexp.MustCompile(`_(key|file|length|policy|enabled|url|method|algorithm|encryption|field)$`)
	// Under these keys, charts take the name of a Secret or of its entries.
	secretReference = regexp.MustCompile(`existing.*secret|pull_secrets?$|_ref$|^secret_keys$`)
	secretGroup     = regexp.MustCompile(`^(.*_)?(secrets?|passwords|credentials|tokens|string_data|secure_json_data|secret_(env|data|files|vars))$`)
	// Under a key such as secrets, these say which Secret is meant.
	pointerName = regexp.MustCompile(`(^|_)(name|namespace|type|kind|path|ref|provider|mode|version|identifier)$`)
	// Any other key may be a credential, unless it is a label's, a map's or a public one.
	anyKey   = regexp.MustCompile(`(^|_)keys?$`)
	labelKey = regexp.MustCompile(`(^|_)(topology|label|annotation|selector|taint|public|pub|password|user|username|name|cache|sort|partition|` +
		`primary|config|map|id|cert|ca|url|host|port|database|field|tag|group|role)_keys?$`)
	labelPlace = regexp.MustCompile(`toleration|taint|affinity|expression|selector|label|^items$|topology|config_map`)
	// Whoever knows the address of a webhook may post to it.
	hookName = regexp.MustCompile(`(web_?hook|hook|slack|teams|discord|ping|heartbeat)(_api)?(_ur[li])?s?$`)
)

var (
	// A variable, template or vault path stands for a secret, and has to stay where its tool finds it.
	placeholder = regexp.MustCompile(`\$\{[A-Za-z_][\w.]*\}|\$\([A-Za-z_]\w*\)|^\$[A-Z_][A-Z0-9_]*$|\$__\w+\{[^}]*\}|\{\{[^"]*?\}\}|<path:[^>]*>`)
	// attribute finds a name in one field and its value in the next, as in XML or a list of variables.
	attribute = regexp.MustCompile(`^(?:name|key)["']?\s*[:=>]\s*["']?([\w.-]+)["']?(?:</name>)?[\s,]*["'<]?value["']?\s*[:=>]\s*["']?([^\s"'<]+)`)
	// assigned is what follows a name that is given a value: in INI, YAML, JSON, XML, a query or a flag.
	assigned   = regexp.MustCompile(`^(?:["']?[ \t]*(?:=>|=|:[ \t"'])|["']:|>\s*)[ \t]*["']?([^\s"'{\[<&;,]+)`)
	randomText = regexp.MustCompile(`^[A-Za-z0-9+/]{32,}={0,2}$`)
	// nameLike is the form of a label, a file's name or a path, which is what most keys that are no credentials are.
	nameLike   = regexp.MustCompile(`^([A-Za-z]+\d{0,2}|k8s|[a-z]\d[a-z]?)?([./_-]+([A-Za-z]+\d{0,3}|\d{1,2}|k8s|[a-z]\d[a-z]?))*$`)
	switchWord = regexp.MustCompile(`^(?i:true|false|yes|no|on|off|none|null|enabled?|disabled?|~|\||>|[|>]-)$`)
	portLike   = regexp.MustCompile(`^[\d.:]+(/\w+)?$`)
)

// MapSuspects returns a copy of a value in which replace has had each scalar that looks like a secret, by its name or its
// form. keys lead to the value. It errs towards suspicion, which costs only legibility.
func MapSuspects(value any, keys []string, replace func(any) any) any {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = normalName(key)
	}
	return suspects{replace}.in(value, names, false)
}

// Suspects returns the scalars in a value that look like secrets.
func Suspects(value any, keys ...string) (found []any) {
	MapSuspects(value, keys, func(scalar any) any {
		found = append(found, scalar)
		return nil
	})
	return found
}

type suspects struct{ replace func(any) any }

// in takes sure to say that what surrounds the value has given it away.
func (s suspects) in(value any, names []string, sure bool) any {
	switch value := value.(type) {
	case nil, bool:
		return value
	case map[string]any:
		copied := make(map[string]any, len(value))
		for key, item := range value {
			copied[key] = s.in(item, append(slices.Clip(names), normalName(key)), sure || isSecretField(value, key))
		}
		return copied
	case []any:
		copied := make([]any, len(value))
		for i, item := range value {
			copied[i] = s.in(item, names, sure || i > 0 && followsSecretFlag(value[i-1], item))
		}
		return copied
	case string:
		if value != "" && (sure || isSecretText(value, names)) {
			return s.replace(value)
		}
		return value
	}
	if sure || isSecretKey(names) {
		return s.replace(value)
	}
	return value
}

func isSecretField(fields map[string]any, key string) bool {
	if fields["kind"] == "Secret" && (key == "data" || key == "stringData") {
		return true
	}
	// An environment variable or a JSON patch names its value in another field.
	return key == "value" && slices.ContainsFunc([]string{"name", "key", "path"}, func(field string) bool {
		name, named := fields[field].(string)
		return named && len(Suspects(fields[key], name)) > 0
	})
}

// followsSecretFlag knows a command line that gives a flag and its value as two items.
func followsSecretFlag(before, item any) bool {
	flag, _ := before.(string)
	text, isText := item.(string)
	switch {
	case !strings.HasPrefix(flag, "-") || strings.ContainsAny(flag, "= ") || strings.HasPrefix(text, "-"):
		return false
	case flag == "-p" || flag == "-P" || flag == "-a" || flag == "-w":
		// These also take ports, folders and profiles.
		return isText && !portLike.MatchString(text) && !strings.HasPrefix(text, "/") && len(Suspects(text, "password")) > 0
	}
	return len(Suspects(item, flag)) > 0
}

func isSecretText(text string, names []string) bool {
	text = strings.TrimSpace(placeholder.ReplaceAllString(text, ""))
	if text == "" || switchWord.MatchString(text) {
		return false
	}
	mixed := strings.ContainsAny(text, "0123456789") && strings.ToLower(text) != text && strings.ToUpper(text) != text
	return isNamedSecret(text, names) || isInSecretGroup(names) || mixed && randomText.MatchString(text) ||
		hasSecretForm(text) || assignsSecret(text)
}

func isNamedSecret(text string, names []string) bool {
	name := nameAt(names, 0)
	switch {
	case isSecretKey(names):
		return true
	case hookName.MatchString(name) || name == "url" && hookName.MatchString(nameAt(names, 1)):
		_, rest, isURL := strings.Cut(text, "://")
		_, path, _ := strings.Cut(rest, "/")
		return isURL && !nameLike.MatchString(path)
	case !anyKey.MatchString(name) || labelKey.MatchString(name):
		return false
	}
	return randomText.MatchString(text) || !isName(text) && !slices.ContainsFunc(names, func(name string) bool {
		return labelPlace.MatchString(name) || secretReference.MatchString(name)
	})
}

// isName takes a word with a number or a long run of letters for made up, unless it is set in a name.
func isName(text string) bool {
	const longestWord = 20
	if !strings.ContainsAny(text, "./") && strings.ContainsAny(text, "0123456789") {
		return false
	}
	for word := range words(text) {
		if word.end-word.start > longestWord {
			return false
		}
	}
	return nameLike.MatchString(text)
}

// assignsSecret looks at each name in a file or a command line, and judges a name only once, since files can be large.
func assignsSecret(text string) bool {
	mayBeSecret := map[string]bool{}
	isSecret := func(name, value string) bool {
		isAddress := strings.Contains(value, "://") && !hookName.MatchString(normalName(name))
		return !switchWord.MatchString(value) && !isAddress && isNamedSecret(value, []string{normalName(name)})
	}
	for start, end := 0, 0; start < len(text); start = end + 1 {
		for end = start; end < len(text) && (wordByte(text[end]) || strings.IndexByte("_.-", text[end]) >= 0); {
			end++
		}
		name := text[start:end]
		rest := text[end:]
		if next := strings.TrimLeft(rest, "\"' \t"); name == "" || next == "" || strings.IndexByte(":=>", next[0]) < 0 {
			continue
		}
		if match := attribute.FindStringSubmatch(text[start:min(len(text), end+longestForm)]); match != nil && isSecret(match[1], match[2]) {
			return true
		}
		if _, judged := mayBeSecret[name]; !judged {
			normal := normalName(name)
			mayBeSecret[name] = isSecretKey([]string{normal}) || anyKey.MatchString(normal) || hookName.MatchString(normal)
		}
		if isClosingTag := strings.HasSuffix(text[:start], "</"); mayBeSecret[name] && !isClosingTag {
			if match := assigned.FindStringSubmatch(rest[:min(len(rest), longestForm)]); match != nil && isSecret(name, match[1]) {
				return true
			}
		}
	}
	return false
}

func normalName(key string) string {
	return strings.ToLower(strings.Join(nameWord.FindAllString(key, -1), "_"))
}

func nameAt(names []string, fromEnd int) string {
	if fromEnd >= len(names) {
		return ""
	}
	return names[len(names)-1-fromEnd]
}

func isSecretKey(names []string) bool {
	name := nameAt(names, 0)
	parent := nameAt(names, 1)
	if name == "value" {
		name = parent
	}
	secret := secretName.MatchString(name) || (passwordOf.MatchString(name) && !settingName.MatchString(name) &&
		!pointerName.MatchString(name))
	// Some charts make their pull Secret from a login.
	inReference := secretReference.MatchString(parent) && !strings.Contains(parent, "pull_secret")
	return secret && !secretReference.MatchString(name) && !inReference
}

func isInSecretGroup(names []string) bool {
	if pointerName.MatchString(nameAt(names, 0)) {
		return false
	}
	for _, name := range slices.Backward(names) {
		if secretReference.MatchString(name) {
			return false
		}
		if secretGroup.MatchString(name) {
			return true
		}
	}
	return false
}
