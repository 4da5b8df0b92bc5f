package patch

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
)

// toNode builds a tree for kustomize. Every scalar is tagged, so none can change its type on the way.
func toNode(fields map[string]any) *kyaml.RNode {
	return kyaml.NewRNode(valueNode(fields))
}

func valueNode(value any) *yaml.Node {
	scalar := func(tag string) *yaml.Node {
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: tag, Value: fmt.Sprint(value)}
	}
	switch v := value.(type) {
	case map[string]any:
		n := &yaml.Node{Kind: yaml.MappingNode, Tag: kyaml.NodeTagMap}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			n.Content = append(n.Content, valueNode(key), valueNode(v[key]))
		}
		return n
	case []any:
		n := &yaml.Node{Kind: yaml.SequenceNode, Tag: kyaml.NodeTagSeq}
		for _, item := range v {
			n.Content = append(n.Content, valueNode(item))
		}
		return n
	case string:
		n := scalar(kyaml.NodeTagString)
		n.Style = yaml.DoubleQuotedStyle
		return n
	case bool:
		return scalar(kyaml.NodeTagBool)
	case int64:
		return scalar(kyaml.NodeTagInt)
	case float64:
		return scalar(kyaml.NodeTagFloat)
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: kyaml.NodeTagNull, Value: "null"}
}

// decodeNode returns a map with the types that a parsed object has.
func decodeNode(n *yaml.Node) (map[string]any, error) {
	keepText(n)
	var decoded, fields map[string]any
	if n.Decode(&decoded) == nil {
		if data, err := json.Marshal(decoded); err == nil && utiljson.Unmarshal(data, &fields) == nil {
			return fields, nil
		}
	}
	return nil, errors.New("it cannot be read as JSON")
}

// keepText makes strings of keys and dates.
func keepText(n *yaml.Node) {
	for i, child := range n.Content {
		isKey := n.Kind == yaml.MappingNode && i%2 == 0
		if child.Tag == "!!timestamp" || isKey && child.Kind == yaml.ScalarNode && child.Tag != "!!merge" {
			child.Tag = kyaml.NodeTagString
		}
		keepText(child)
	}
}
