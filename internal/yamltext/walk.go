package yamltext

import (
	"strings"

	yaml11 "go.yaml.in/yaml/v2"
	"go.yaml.in/yaml/v3"
)

// walker walks a document in the order in which Helm applies it, aliases expanded.
// It notes lines and surprises, and stops a document that would exhaust memory.
type walker struct {
	doc    *Document
	budget *Budget
	// seen holds the nodes already checked for surprises, which an alias must not repeat.
	seen map[*yaml.Node]bool
}

func (w walker) node(n *yaml.Node, path Path, depth int) error {
	if err := w.charge(n, path, depth); err != nil {
		return err
	}
	w.checkValue(n, path)
	switch n.Kind {
	case yaml.AliasNode:
		return w.node(n.Alias, path, depth+1)
	case yaml.MappingNode:
		return w.mapping(n, path, depth, map[string]int{})
	case yaml.SequenceNode:
		for i, item := range n.Content {
			w.doc.Lines[path.Index(i).String()] = item.Line
			if err := w.node(item, path.Index(i), depth+1); err != nil {
				return err
			}
		}
	case yaml.ScalarNode, yaml.DocumentNode:
	}
	return nil
}

func (w walker) charge(n *yaml.Node, path Path, depth int) error {
	cost := costPerNode + len(n.Value)
	for _, step := range path {
		cost += len(step.Key) + 1
	}
	return w.budget.spend(cost, depth, n.Line)
}

// mapping records in written the line of each key that it sets.
func (w walker) mapping(n *yaml.Node, path Path, depth int, written map[string]int) error {
	own := map[string]int{}
	w.budget.left -= costPerMap
	for i := 0; i < len(n.Content); i += 2 {
		keyNode := n.Content[i]
		value := n.Content[i+1]
		if keyNode.Tag == "!!merge" {
			merged := map[string]int{}
			if err := w.merge(value, path, depth+1, merged); err != nil {
				return err
			}
			w.checkMerge(keyNode, path, own, merged)
			for key, line := range merged {
				written[key] = line
			}
			continue
		}
		key, err := keyOf(keyNode)
		if err != nil {
			return err
		}
		at := path.Key(key)
		w.budget.left -= len(key)
		w.checkKey(keyNode, at, own[key])
		own[key] = keyNode.Line
		written[key] = keyNode.Line
		w.doc.Lines[at.String()] = keyNode.Line
		if err := w.node(value, at, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (w walker) merge(n *yaml.Node, path Path, depth int, written map[string]int) error {
	if err := w.charge(n, path, depth); err != nil {
		return err
	}
	switch n.Kind {
	case yaml.AliasNode:
		return w.merge(n.Alias, path, depth+1, written)
	case yaml.MappingNode:
		return w.mapping(n, path, depth, written)
	case yaml.SequenceNode:
		for i := len(n.Content) - 1; i >= 0; i-- { // Earlier items win.
			if err := w.merge(n.Content[i], path, depth+1, written); err != nil {
				return err
			}
		}
		return nil
	default:
		return &Error{Line: n.Line, Cause: "<< takes a map or a list of maps"}
	}
}

func keyOf(n *yaml.Node) (string, error) {
	line := n.Line
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if n.Kind != yaml.ScalarNode {
		return "", &Error{Line: line, Cause: "a key is a map or a list; quote a value that starts with {{"}
	}
	key := meaning(n)
	if key == nil {
		return "", &Error{Line: line, Cause: "a key is null; quote it"}
	}
	return keyText(key), nil
}

// meaning returns what YAML 1.1 makes of a scalar.
func meaning(n *yaml.Node) any {
	if n.Tag == "!!str" && (n.Style != 0 || !mayBeBoolean(n.Value)) {
		return n.Value
	}
	if !strings.HasPrefix(n.Tag, "!!") {
		return n.Value
	}
	var v any
	if n.Style&^yaml.TaggedStyle != 0 || yaml11.Unmarshal([]byte(n.Value), &v) != nil {
		return n.Value
	}
	return v
}

func mayBeBoolean(word string) bool {
	switch strings.ToLower(word) {
	case "y", "n", "yes", "no", "on", "off":
		return true
	}
	return false
}
