package patch

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	yaml11 "go.yaml.in/yaml/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/skeg-dev/skeg/internal/yamltext"
)

// maxDocument is no less than a whole manifest may be once parsed, so a document beyond it is refused later.
const maxDocument = 128 << 20

// templates holds each file's documents, by path.
type templates map[string][]*document

type document struct {
	// lead is the separator and the space before text.
	lead, text string
	// parsed is what text says, and is never changed.
	parsed map[string]any
	// root is nil when text is not an object.
	root *object
}

// object is a rendered object, or a List of them.
type object struct {
	unstructured.Unstructured

	file     string
	original identity
	deleted  bool
	// items is not nil for a List.
	items []*object
}

type identity struct{ kind, name string }

func (i identity) String() string { return i.kind + "/" + i.name }

func split(files map[string]string) templates {
	t := templates{}
	for name, text := range files {
		if strings.HasPrefix(path.Base(name), "_") || strings.HasSuffix(name, "NOTES.txt") {
			t[name] = []*document{{text: text}}
			continue
		}
		t[name] = nil // An empty file has no parts, and must still come out of join.
		for part := range yamltext.Split(text) {
			t[name] = append(t[name], newDocument(name, part))
		}
	}
	return t
}

func newDocument(file string, part yamltext.Part) *document {
	d := &document{lead: part.Lead, text: part.Body}
	if d.parsed = parse(d.text); d.parsed != nil {
		d.root = newObject(file, runtime.DeepCopyJSON(d.parsed))
	}
	return d
}

// parse reads a document as it will be read from Helm's record, where a line break follows all but hooks.
func parse(text string) map[string]any {
	fields := parseExactly(text + "\n")
	if _, isHook, _ := unstructured.NestedFieldNoCopy(fields, "metadata", "annotations", "helm.sh/hook"); isHook &&
		strings.HasSuffix(text, "\n") {
		return parseExactly(text)
	}
	return fields
}

func parseExactly(text string) map[string]any {
	value, _, err := yamltext.NewBudget(maxDocument).Decode(text)
	fields, _ := value.(map[string]any)
	if err != nil {
		return nil
	}
	return fields
}

func newObject(file string, fields map[string]any) *object {
	o := &object{Unstructured: unstructured.Unstructured{Object: fields}, file: file}
	o.original = identity{o.GetKind(), o.GetName()}
	if items, ok := fields["items"].([]any); ok && strings.HasSuffix(o.GetKind(), "List") {
		o.items = []*object{}
		for _, item := range items {
			itemFields, ok := item.(map[string]any)
			if !ok {
				return nil
			}
			child := newObject(file, itemFields)
			if child == nil {
				return nil
			}
			o.items = append(o.items, child)
		}
	} else if o.GetKind() == "" {
		return nil
	}
	return o
}

// objects returns every object in the order of files and documents, with Lists taken apart.
func (t templates) objects() []*object {
	var all []*object
	for _, name := range slices.Sorted(maps.Keys(t)) {
		for _, d := range t[name] {
			if d.root != nil {
				all = append(all, d.root.flatten()...)
			}
		}
	}
	return all
}

func (o *object) flatten() []*object {
	if o.items == nil {
		return []*object{o}
	}
	var all []*object
	for _, item := range o.items {
		all = append(all, item.flatten()...)
	}
	return all
}

// assemble puts a List together again.
func (o *object) assemble() map[string]any {
	if o.items != nil {
		items := []any{}
		for _, item := range o.items {
			if !item.deleted {
				items = append(items, item.assemble())
			}
		}
		o.Object["items"] = items
	}
	return o.Object
}

func (t templates) join() (map[string]string, error) {
	files := make(map[string]string, len(t))
	for name, documents := range t {
		var b strings.Builder
		for _, d := range documents {
			switch {
			case d.root != nil && d.root.deleted:
			case d.root == nil || reflect.DeepEqual(d.root.assemble(), d.parsed):
				b.WriteString(d.lead + d.text)
			default:
				text, err := encode(d.root.Object)
				if err != nil {
					return nil, fmt.Errorf("encode %s in %s: %w", d.root.original, name, err)
				}
				if strings.Contains(d.lead, "---") {
					b.WriteString("---\n")
				}
				b.WriteString(text)
			}
		}
		files[name] = b.String()
	}
	return files, nil
}

// encode writes YAML that reads back as fields, with or without one more line break.
// Where block style cannot do that, as for text that ends in blank lines, it writes JSON.
func encode(fields map[string]any) (string, error) {
	data, err := yaml11.Marshal(fields)
	if err == nil && reflect.DeepEqual(parseExactly(string(data)+"\n"), fields) {
		return string(data), nil
	}
	if data, err = json.Marshal(fields); err != nil {
		return "", err
	}
	// JSON leaves these characters as they are, and YAML does not take them so.
	var b strings.Builder
	for _, r := range string(data) {
		if r >= 0x7f && r <= 0x9f || r == 0xfeff || r == 0xfffe || r == 0xffff {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String() + "\n", nil
}
