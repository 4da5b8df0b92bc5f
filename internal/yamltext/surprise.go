package yamltext

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/plan"
)

// Surprise is a place where a document probably does not mean what its author meant.
type Surprise struct {
	Code string
	Path Path
	Line int

	// what quotes no value; detail may.
	what, detail, remedy string
}

// Finding words the surprise as a warning. For a secret source it leaves out the value.
func (s Surprise) Finding(source string, secret bool) plan.Finding {
	message := fmt.Sprintf("%s: %s %s", Place(source, s.Line), s.Path, s.what)
	if s.detail != "" && !secret {
		message += ": " + s.detail
	}
	return plan.Finding{Code: s.Code, Severity: plan.SeverityWarning, Message: message, Remedy: s.remedy}
}

// firstVisit reports whether n has not been checked before.
func (w walker) firstVisit(n *yaml.Node) bool {
	first := !w.seen[n]
	w.seen[n] = true
	return first
}

func (w walker) note(code string, n *yaml.Node, path Path, what, detail, remedy string) {
	w.doc.Surprises = append(w.doc.Surprises, Surprise{Code: code, Path: path, Line: n.Line, what: what, detail: detail, remedy: remedy})
}

func (w walker) checkValue(n *yaml.Node, path Path) {
	if !w.firstVisit(n) {
		return
	}
	if n.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(n.Tag, "!!") {
		w.note(finding.YAMLTag, n, path, "starts with a YAML tag, which is dropped", n.Tag, "Quote a value that starts with an exclamation mark.")
	}
	if n.Kind != yaml.ScalarNode || n.Style != 0 {
		return
	}
	value := meaning(n)
	if _, ok := value.(bool); ok && mayBeBoolean(n.Value) {
		w.note(finding.YAMLBoolean, n, path, "is read as a boolean", fmt.Sprintf("%s becomes %v", n.Value, value),
			"Quote it if it is text, or write true or false.")
	}
	if number, ok := asNumber(value); ok && fmt.Sprint(number) != n.Value && !isFileMode(n, path) {
		w.note(finding.YAMLNumber, n, path, "is a number that a template prints differently", fmt.Sprintf("%s becomes %v", n.Value, number),
			"Quote it, unless the chart passes it through int or toYaml.")
	}
	if strings.HasPrefix(n.Value, "“") || strings.HasPrefix(n.Value, "‘") {
		w.note(finding.YAMLOddCharacter, n, path, "starts with a typographic quote, which stays in the value", "", `Use " or '.`)
	}
}

// isFileMode recognises the one common use of octal numbers, such as defaultMode: 0644.
func isFileMode(n *yaml.Node, path Path) bool {
	return len(path) > 0 && strings.HasPrefix(n.Value, "0") && strings.HasSuffix(strings.ToLower(path[len(path)-1].Key), "mode")
}

func (w walker) checkKey(n *yaml.Node, path Path, earlierLine int) {
	if !w.firstVisit(n) {
		return
	}
	if earlierLine != 0 {
		w.note(finding.YAMLDuplicateKey, n, path, fmt.Sprintf("is set twice, and all that line %d gave it is lost", earlierLine), "",
			"Keep one of the two.")
	}
	if n.Kind != yaml.ScalarNode || n.Style != 0 {
		return
	}
	if key := path[len(path)-1].Key; key != n.Value {
		code := finding.YAMLNumber
		if _, ok := meaning(n).(bool); ok {
			code = finding.YAMLBoolean
		}
		w.note(code, n, path, fmt.Sprintf("is what the key %s becomes", n.Value), "", "Quote the key.")
	}
	if strings.ContainsFunc(n.Value, func(r rune) bool { return !unicode.IsPrint(r) }) {
		w.note(finding.YAMLOddCharacter, n, path, "has an invisible character, such as a no-break space, in its name", "",
			"Type the key and its indentation again.")
	}
}

func (w walker) checkMerge(n *yaml.Node, path Path, own, merged map[string]int) {
	if !w.firstVisit(n) {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(merged)) {
		if line, ok := own[key]; ok {
			w.note(finding.YAMLMergeOrder, n, path.Key(key), fmt.Sprintf("is taken from <<, which in Helm overrides line %d", line), "",
				"Put << first in its map.")
		}
	}
}
