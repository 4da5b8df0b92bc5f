package stablevalues

import (
	"cmp"
	"encoding/base64"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const (
	kindSecret    = "Secret"
	kindConfigMap = "ConfigMap"
	// podTemplate is the step in a path at which a workload's pod template begins.
	podTemplate = ".template."
	// aliasBudget bounds the nodes that one document may reach through YAML aliases.
	aliasBudget = 10_000
)

// object is a rendered object, as a flat list of its scalar fields.
type object struct {
	apiVersion, kind, namespace, name string
	leaves                            []*leaf
	byKey                             map[string]*leaf
	// which is as in [Destination], and digests caches what it may be.
	which   string
	digests map[string]bool
}

// leaf is one scalar field.
type leaf struct {
	// key is as in [Destination].
	key string
	// text is the content, which for a Secret's data is decoded from source.
	text, source string
	// isPayload marks the keys of a Secret or ConfigMap, whichever of data and stringData holds them.
	isPayload    bool
	line, column int
	// typed says that YAML reads the text as something else than a string.
	typed   bool
	decoded []string
}

// parseObjects reads one YAML document. It gives nothing for text that is not an object.
func parseObjects(document, defaultNamespace string) []*object {
	var root yaml.Node
	// Helm stores each document with one line end, which a closing block scalar takes in.
	document = strings.TrimRightFunc(strings.TrimPrefix(document, "---"), unicode.IsSpace) + "\n"
	if err := yaml.Unmarshal([]byte(document), &root); err != nil || len(root.Content) == 0 {
		return nil
	}
	nodes := root.Content[:1]
	if items := child(nodes[0], "items"); items != nil && strings.HasSuffix(scalar(nodes[0], "kind"), "List") {
		nodes = items.Content
	}
	var objects []*object
	walk := walker{budget: aliasBudget}
	for _, node := range nodes {
		metadata := child(node, "metadata")
		o := &object{
			apiVersion: scalar(node, "apiVersion"), kind: scalar(node, "kind"), name: scalar(metadata, "name"), byKey: map[string]*leaf{},
		}
		if o.kind == "" {
			continue
		}
		if !isClusterScoped(o.kind) {
			o.namespace = cmp.Or(scalar(metadata, "namespace"), defaultNamespace)
		}
		walk.object = o
		walk.visit(node, "", 0)
		objects = append(objects, o)
	}
	return objects
}

// isClusterScoped knows the built-in kinds. Another kind outside namespaces is merely named with one.
func isClusterScoped(kind string) bool {
	switch kind {
	case "APIService", "CustomResourceDefinition", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration",
		"ClusterRole", "ClusterRoleBinding", "Namespace", "PersistentVolume", "StorageClass", "PriorityClass", "IngressClass":
		return true
	}
	return false
}

// child returns a map's value. Of two equal keys the later wins, as it does for Kubernetes.
func child(node *yaml.Node, key string) *yaml.Node {
	if node == nil || node.Kind != yaml.MappingNode {
		return nil
	}
	for i := len(node.Content) - 2; i >= 0; i -= 2 {
		if node.Content[i].Value == key {
			return cmp.Or(node.Content[i+1].Alias, node.Content[i+1])
		}
	}
	return nil
}

func scalar(node *yaml.Node, key string) string {
	if value := child(node, key); value != nil && value.Tag != "!!null" {
		return value.Value
	}
	return ""
}

type walker struct {
	object *object
	budget int
}

func (w *walker) visit(node *yaml.Node, path string, aliases int) {
	const deepestAlias = 16
	if aliases > 0 {
		if w.budget--; w.budget < 0 || aliases > deepestAlias {
			return
		}
	}
	switch node.Kind {
	case yaml.AliasNode:
		w.visit(node.Alias, path, aliases+1)
	case yaml.MappingNode:
		for i := 0; i+1 < len(node.Content); i += 2 {
			step := "." + node.Content[i].Value
			if step == ".<<" {
				step = ""
			}
			w.visit(node.Content[i+1], path+step, aliases)
		}
	case yaml.SequenceNode:
		// A named item keeps its path when others are added before it.
		for i, item := range node.Content {
			w.visit(item, path+"["+cmp.Or(scalar(item, "name"), strconv.Itoa(i))+"]", aliases)
		}
	default:
		w.object.add(path, node)
	}
}

func (o *object) add(path string, node *yaml.Node) {
	field := &leaf{key: path, line: node.Line, column: node.Column}
	if node.Tag != "!!null" {
		field.text = node.Value
		field.source = node.Value
		field.typed = node.Tag != "!!str"
	}
	section, key, nested := strings.Cut(strings.TrimPrefix(path, "."), ".")
	if nested && o.holdsPayload() && (section == "data" || section == "stringData" || section == "binaryData") {
		field.key = key
		field.isPayload = true
		if section == "binaryData" || section == "data" && o.kind == kindSecret {
			if decoded, err := base64.StdEncoding.DecodeString(field.source); err == nil {
				field.text = string(decoded)
			}
		}
	}
	o.leaves = append(o.leaves, field)
	o.byKey[field.key] = field
}

func (o *object) holdsPayload() bool { return o.kind == kindSecret || o.kind == kindConfigMap }

func (o *object) destination(key string) Destination {
	return Destination{Kind: o.kind, Namespace: o.namespace, Name: o.name, Key: key}
}

// leaf returns the field with a key that may be masked. The object may be nil.
func (o *object) leaf(key string) *leaf {
	if o == nil {
		return nil
	}
	if field := o.byKey[key]; field != nil || !strings.Contains(key, "*") {
		return field
	}
	return only(o.leaves, func(field *leaf) bool { return matchesMasked(key, field.key) })
}

// leavesLike returns the field and, in an unnamed list, its like in the other items. It leaves out empty ones. The object may be nil.
func (o *object) leavesLike(d Destination) []*leaf {
	if o == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(o.leaves), func(field *leaf) bool {
		return field.text == "" || !matchesMasked(d.unindexed().Key, o.destination(field.key).unindexed().Key)
	})
}

// only returns the one item that passes, or nil if none or several do.
func only[T any](items []*T, passes func(*T) bool) *T {
	passed := slices.DeleteFunc(slices.Clone(items), func(item *T) bool { return !passes(item) })
	if len(passed) != 1 {
		return nil
	}
	return passed[0]
}

// payload returns the keys of a Secret or ConfigMap. The object may be nil.
func (o *object) payload() []*leaf {
	if o == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(o.leaves), func(field *leaf) bool { return !field.isPayload || o.byKey[field.key] != field })
}

func (o *object) samePayload(other *object) bool {
	return o != nil && other != nil && len(o.payload()) == len(other.payload()) &&
		!slices.ContainsFunc(o.payload(), func(field *leaf) bool {
			twin := other.leaf(field.key)
			return twin == nil || twin.text != field.text
		})
}

func (o *object) isHook() bool { return o.byKey[".metadata.annotations.helm.sh/hook"] != nil }

// isPodMetadata reports whether a path is an annotation or label of pods, whose change restarts them.
func isPodMetadata(path string) bool {
	return slices.ContainsFunc(
		[]string{podTemplate + "metadata.annotations.", podTemplate + "metadata.labels.", ".podAnnotations.", ".podMetadata."},
		func(step string) bool { return strings.Contains(path, step) })
}

// A field is searched at several levels of base64.
const (
	levelText = iota
	levelDecoded
	levelDecodedTwice
	levelSource
	levels
)

var base64Run = regexp.MustCompile(`[A-Za-z0-9+/]{6,}={0,2}`)

// view returns the field's text at one level.
func (l *leaf) view(level int) string {
	if level == levelSource {
		return l.source
	}
	if l.decoded == nil {
		l.decoded = []string{l.text}
	}
	for len(l.decoded) <= level {
		l.decoded = append(l.decoded, base64Run.ReplaceAllStringFunc(l.decoded[len(l.decoded)-1], decodeIfText))
	}
	return l.decoded[level]
}

func decodeIfText(run string) string {
	decoded, err := base64.StdEncoding.DecodeString(run)
	if text := string(decoded); err == nil && utf8.ValidString(text) &&
		!strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) && !unicode.IsSpace(r) }) {
		return text
	}
	return run
}
