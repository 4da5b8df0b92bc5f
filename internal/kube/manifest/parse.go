package manifest

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/limit"
	"github.com/skeg-dev/skeg/internal/yamltext"
	"github.com/skeg-dev/skeg/plan"
)

// Limits on all that one Parser reads. A stored manifest may be forged, so they hold without a render too.
const (
	maxParsed       = 128 << 20
	costPerDocument = 1 << 10
	maxObjects      = 10_000
	maxWarnings     = 100
)

// Object is one object of a manifest, ready for server-side apply.
type Object struct {
	*unstructured.Unstructured
	// Source is the template that the object came from.
	Source string
}

// ID returns the object's identity.
func (o Object) ID() ID { return IDOf(o.Unstructured) }

// Parser reads manifests for one release.
type Parser struct {
	// Namespace is given to namespaced objects that name none.
	Namespace string
	// ClusterWide reports whether a kind is known to have no namespace.
	ClusterWide func(schema.GroupKind) bool
	// Findings collects what Helm 3 tolerates and server-side apply does not.
	Findings []plan.Finding
	// defined holds the scope of kinds whose CRDs the cluster may not have yet.
	defined map[schema.GroupKind]Definition
	budget  *yamltext.Budget
	objects int
	// read holds the objects of each document, and earlier those that another parser has read.
	read, earlier map[sourced][]Object
}

type sourced struct{ source, text string }

// Again returns a parser for a render that differs little from the one that p has read. They share the objects that are the same.
func (p *Parser) Again() *Parser {
	return &Parser{Namespace: p.Namespace, ClusterWide: p.ClusterWide, defined: maps.Clone(p.defined), earlier: p.read}
}

// Define makes the scope of kinds known before the cluster serves them.
func (p *Parser) Define(definitions []Definition) {
	if p.defined == nil {
		p.defined = map[schema.GroupKind]Definition{}
	}
	for _, definition := range definitions {
		p.defined[definition.Kind] = definition
	}
}

// Parse reads the objects of a manifest in order. source names documents that do not name their own.
func (p *Parser) Parse(source, text string) ([]Object, error) {
	if p.budget == nil {
		p.budget = yamltext.NewBudget(maxParsed)
		p.read = map[sourced][]Object{}
	}
	var objects []Object
	for document := range yamltext.Bodies(text) {
		if rest, ok := strings.CutPrefix(document, sourcePrefix); ok {
			source, document, _ = strings.Cut(rest, "\n")
		}
		parsed, known := p.earlier[sourced{source, document}]
		if !known {
			var err error
			if parsed, err = p.document(source, document); err != nil {
				return nil, fmt.Errorf("%s: %w", source, err)
			}
		}
		if p.objects += len(parsed); p.objects > maxObjects {
			return nil, limit.Errorf("the release has more than %d objects, which is the limit; split it", maxObjects)
		}
		p.read[sourced{source, document}] = parsed
		objects = append(objects, parsed...)
	}
	p.place(objects)
	return p.lastWins(objects), nil
}

func (p *Parser) document(source, text string) ([]Object, error) {
	value, repeated, err := p.budget.Decode(text)
	if err := cmp.Or(err, p.budget.Spend(costPerDocument+len(text))); err != nil {
		return nil, err
	}
	for _, key := range repeated {
		p.warn(finding.DuplicateKey, source+" sets the key "+key+" twice in one mapping; the last one wins")
	}
	content, isMapping := value.(map[string]any)
	if !isMapping && value != nil {
		return nil, errors.New("a rendered document is not a mapping; fix the template")
	}
	return p.flatten(source, content)
}

func (p *Parser) flatten(source string, content map[string]any) ([]Object, error) {
	if len(content) == 0 {
		return nil, nil
	}
	object := &unstructured.Unstructured{Object: content}
	if items, isList := content["items"]; isList && strings.HasSuffix(object.GetKind(), "List") {
		list, _ := items.([]any)
		var objects []Object
		for _, item := range list {
			fields, _ := item.(map[string]any)
			flat, err := p.flatten(source, fields)
			if err != nil {
				return nil, err
			}
			objects = append(objects, flat...)
		}
		return objects, nil
	}
	if err := checkHead(object); err != nil {
		return nil, err
	}
	foldStringData(object)
	for _, repeat := range dropRepeatedItems(object) {
		p.warn(finding.DuplicateKey, fmt.Sprintf("%s lists %s twice in %s %s; the last one wins",
			source, repeat, object.GetKind(), object.GetName()))
	}
	return []Object{{Unstructured: object, Source: source}}, nil
}

func checkHead(object *unstructured.Unstructured) error {
	switch {
	case object.GetKind() == "" || object.GetAPIVersion() == "":
		return errors.New("a rendered document lacks apiVersion or kind; fix the template")
	case object.GroupVersionKind().Version == "":
		return fmt.Errorf("%q is not an apiVersion; fix the template", object.GetAPIVersion())
	case object.GetName() == "" && object.GetGenerateName() == "":
		return fmt.Errorf("a %s has no metadata.name that is a string; fix the template", object.GetKind())
	}
	return nil
}

// foldStringData moves a Secret's stringData into data. The server does so too, but records no owner
// for the result, so a key that the chart later dropped would stay for ever.
func foldStringData(object *unstructured.Unstructured) {
	plain, ok := object.Object["stringData"].(map[string]any)
	if !ok || !IDOf(object).IsCore("Secret") {
		return
	}
	data, _ := object.Object["data"].(map[string]any)
	if data == nil {
		data = map[string]any{}
	}
	for key, value := range plain {
		// Anything but text stays behind for the server to refuse.
		if text, isText := value.(string); isText || value == nil {
			data[key] = base64.StdEncoding.EncodeToString([]byte(text))
			delete(plain, key)
		}
	}
	object.Object["data"] = data
	if len(plain) == 0 {
		delete(object.Object, "stringData")
	}
}

// place sets each object's namespace. A CRD in the same text decides the scope of its kind.
func (p *Parser) place(objects []Object) {
	p.Define(Definitions(objects))
	for _, object := range objects {
		kind := object.ID().GroupKind()
		definition, defined := p.defined[kind]
		switch {
		case (defined && !definition.Namespaced) || (!defined && p.ClusterWide(kind)):
			object.SetNamespace("")
		case object.GetNamespace() == "":
			object.SetNamespace(p.Namespace)
		}
	}
}

func (p *Parser) lastWins(objects []Object) []Object {
	position := make(map[ID]int, len(objects))
	unique := objects[:0]
	for _, object := range objects {
		id := object.ID()
		if at, seen := position[id]; seen && id.Name != "" {
			p.warn(finding.DuplicateObject, fmt.Sprintf("%s is in both %s and %s; the last one wins", id, unique[at].Source, object.Source))
			unique[at] = object
			continue
		}
		position[id] = len(unique)
		unique = append(unique, object)
	}
	return unique
}

func (p *Parser) warn(code, message string) {
	if len(p.Findings) < maxWarnings {
		p.Findings = append(p.Findings, finding.Warning(code, "", message, "Remove one of them from the chart or its values."))
	}
}
