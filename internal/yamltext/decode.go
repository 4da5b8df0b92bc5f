package yamltext

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"time"
	"unicode/utf8"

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
	value, err = b.asObject(value, 0)
	return value, repeated, err
}

// asObject gives a value the types that a trip through JSON would, without making one.
func (b *Budget) asObject(raw any, depth int) (any, error) {
	text, isText := raw.(string)
	err := b.spend(costPerNode+len(text), depth, 0)
	if err != nil || isText && utf8.ValidString(text) {
		return raw, err
	}
	switch v := raw.(type) {
	case map[any]any:
		return b.mapAsObject(v, depth)
	case []any:
		for i := range v {
			if v[i], err = b.asObject(v[i], depth+1); err != nil {
				return nil, err
			}
		}
	case string:
		return validText(v), nil
	case int:
		return int64(v), nil
	case uint64:
		return float64(v), nil
	case float64:
		if math.IsInf(v, 0) || math.IsNaN(v) {
			return nil, errors.New("JSON has no .inf or .nan; quote it")
		}
		if whole, err := strconv.ParseInt(strconv.FormatFloat(v, 'f', -1, 64), 10, 64); err == nil {
			return whole, nil
		}
	case time.Time:
		return v.Format(time.RFC3339Nano), nil
	}
	return raw, nil
}

func (b *Budget) mapAsObject(raw map[any]any, depth int) (map[string]any, error) {
	out := make(map[string]any, len(raw))
	b.left -= costPerMap
	for k, v := range raw {
		var key string
		switch k.(type) {
		case string, int, int64, float64, bool:
			key = keyText(k)
		default:
			return nil, errors.New("a key is null or otherwise no text; quote it")
		}
		b.left -= costPerNode + len(key)
		var err error
		if out[key], err = b.asObject(v, depth+1); err != nil {
			return nil, err
		}
	}
	return out, nil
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
