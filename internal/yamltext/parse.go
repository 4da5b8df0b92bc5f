package yamltext

import (
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strings"

	yaml11 "go.yaml.in/yaml/v2"
	"go.yaml.in/yaml/v3"
)

// Document is one YAML document that is not empty.
type Document struct {
	// Value is what Helm would read: map[string]any, []any, string, float64 or bool, with nil inside.
	Value any
	// Lines gives the line of each key and list item by its [Path], and of the document by "".
	Lines     map[string]int
	Surprises []Surprise
	// Root is the syntax tree, for formats that depend on the order of keys or follow YAML 1.2.
	Root *yaml.Node
}

// What the user's own file may expand to grows with its length.
const baseBudget, budgetPerByte = 16 << 20, 64

// Parse reads a stream of YAML documents, or JSON, of any length. Every failure is an [*Error].
func Parse(data []byte) ([]Document, error) {
	text, err := Text(data)
	if err != nil {
		return nil, err
	}
	return NewBudget(baseBudget + budgetPerByte*len(text)).parse(text)
}

// Parse is [Parse] for text that others wrote.
func (b *Budget) Parse(data []byte) ([]Document, error) {
	text, err := Text(data)
	if err != nil {
		return nil, err
	}
	if err := b.admitSize(text); err != nil {
		return nil, err
	}
	b.left -= len(text)
	docs, err := b.parse(text)
	if err != nil {
		b.left -= costPerNode * countMarks(text)
	}
	return docs, err
}

func (b *Budget) parse(text string) ([]Document, error) {
	text = withoutJSONEscapes(text)
	// Only the newer parser gives lines, and only the older one gives Helm's meaning, so both run.
	trees := yaml.NewDecoder(strings.NewReader(text))
	meanings := yaml11.NewDecoder(strings.NewReader(text))
	var docs []Document
	for {
		var tree yaml.Node
		if err := trees.Decode(&tree); errors.Is(err, io.EOF) {
			return docs, nil
		} else if err != nil {
			return nil, syntaxError(text, err)
		}
		doc := Document{Root: tree.Content[0], Lines: map[string]int{"": tree.Content[0].Line}}
		w := walker{doc: &doc, budget: b, seen: map[*yaml.Node]bool{}}
		if err := w.node(doc.Root, nil, 0); err != nil {
			return nil, err
		}
		var raw any
		if err := meanings.Decode(&raw); err != nil {
			return nil, &Error{Line: doc.Root.Line, exceeded: parserGuard.MatchString(err.Error()),
				Cause: "the document that starts here has a value that does not fit its !!tag, " +
					"an alias of another document's anchor, or too many aliases"}
		}
		var failure *unconvertible
		if doc.Value, failure = helmValues.toJSON(raw); failure != nil {
			return nil, &Error{Line: doc.Line(failure.path), Cause: failure.cause}
		}
		if doc.Value != nil {
			docs = append(docs, doc)
		}
	}
}

var jsonEscape = regexp.MustCompile(`(?i)\\(\\|/|ud[89ab]..\\ud[c-f]..)`)

// withoutJSONEscapes rewrites the two escapes that JSON has and YAML 1.1 lacks: \/ and surrogate pairs.
func withoutJSONEscapes(text string) string {
	if !strings.Contains(text, `\`) || !json.Valid([]byte(text)) {
		return text
	}
	return jsonEscape.ReplaceAllStringFunc(text, func(escape string) string {
		var plain string
		if escape == `\\` || json.Unmarshal([]byte(`"`+escape+`"`), &plain) != nil {
			return escape
		}
		return plain
	})
}

// Line returns the line of path, or of its nearest parent that the document has.
func (d Document) Line(path Path) int {
	for n := len(path); n >= 0; n-- {
		if line, ok := d.Lines[path[:n].String()]; ok {
			return line
		}
	}
	return 0
}
