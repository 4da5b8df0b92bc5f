package yamltext

import (
	"errors"
	"regexp"

	yaml11 "go.yaml.in/yaml/v2"
)

var repeatedKey = regexp.MustCompile(`key (".*") already set in map`)

// Decode reads the first document of text as Kubernetes does: whole numbers are int64, and of two equal keys
// the later wins. It also returns those keys, quoted. A syntax error is the parser's own.
func (b *Budget) Decode(text string) (value any, repeated []string, err error) {
	if err := b.Admit(text); err != nil {
		return nil, nil, err
	}
	data := []byte(text)
	if strictErr := yaml11.UnmarshalStrict(data, &value); strictErr != nil {
		value = nil
		// What does not reach the result has been parsed too.
		b.left -= costPerNode * countMarks(text)
		if err := yaml11.Unmarshal(data, &value); err != nil {
			return nil, nil, MarkLimit(err)
		}
		for _, match := range repeatedKey.FindAllStringSubmatch(strictErr.Error(), -1) {
			repeated = append(repeated, match[1])
		}
	}
	// Admit has bounded what the parser built, and so the copy that the conversion makes.
	value, failure := kubernetesObject.toJSON(value)
	if failure != nil {
		b.left -= costPerNode * countMarks(text)
		return nil, repeated, errors.New(failure.cause)
	}
	if err := b.Weigh(value); err != nil {
		return nil, repeated, err
	}
	return value, repeated, nil
}

// Weigh spends what a decoded value counts.
func (b *Budget) Weigh(value any) error { return b.weigh(value, 0) }

func (b *Budget) weigh(value any, depth int) error {
	text, _ := value.(string)
	if err := b.spend(costPerNode+len(text), depth, 0); err != nil {
		return err
	}
	switch v := value.(type) {
	case map[string]any:
		b.left -= costPerMap
		for key, item := range v {
			b.left -= costPerNode + len(key)
			if err := b.weigh(item, depth+1); err != nil {
				return err
			}
		}
	case []any:
		for _, item := range v {
			if err := b.weigh(item, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}
