package yamltext

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// dialect says whose reading of YAML to follow. Helm and Kubernetes both turn YAML into JSON text with sigs.k8s.io/yaml,
// and decode that. That library is not called here because it reads one document only, its errors quote values, which
// may be secrets, and it gives no path from which to find the line. Fuzz tests compare the results with it.
type dialect int

const (
	// helmValues has float64 for every number, and refuses keys that become the same text.
	helmValues dialect = iota
	// kubernetesObject has int64 for whole numbers.
	kubernetesObject
)

// unconvertible is a value that JSON cannot hold.
type unconvertible struct {
	path  Path
	cause string
}

// under puts step before the path. Paths are built only on failure, since most documents have none.
func (u *unconvertible) under(step Step) *unconvertible {
	u.path = slices.Insert(u.path, 0, step)
	return u
}

// toJSON gives a decoded value the types that a trip through JSON would. It converts lists in place.
func (d dialect) toJSON(raw any) (any, *unconvertible) {
	switch v := raw.(type) {
	case map[any]any:
		return d.mapToJSON(v)
	case []any:
		for i := range v {
			var failure *unconvertible
			if v[i], failure = d.toJSON(v[i]); failure != nil {
				return nil, failure.under(Step{Index: i, InList: true})
			}
		}
	case string:
		if !utf8.ValidString(v) {
			return validText(v), nil
		}
	case time.Time:
		return v.Format(time.RFC3339Nano), nil
	case int:
		return d.integer(int64(v)), nil
	case int64:
		return d.integer(v), nil
	case uint64:
		return float64(v), nil
	case float64:
		return d.float(v)
	}
	return raw, nil
}

func (d dialect) mapToJSON(raw map[any]any) (any, *unconvertible) {
	out := make(map[string]any, len(raw))
	for k, v := range raw {
		if d == kubernetesObject && !isKubernetesKey(k) {
			return nil, &unconvertible{cause: "a key is null or otherwise no text; quote it"}
		}
		key := keyText(k)
		if _, twice := out[key]; twice && d == helmValues {
			const cause = "this key appears both quoted and unquoted, and Helm would pick either at random; remove one"
			return nil, &unconvertible{path: Path{{Key: key}}, cause: cause}
		}
		var failure *unconvertible
		if out[key], failure = d.toJSON(v); failure != nil {
			return nil, failure.under(Step{Key: key})
		}
	}
	return out, nil
}

func (d dialect) integer(n int64) any {
	if d == helmValues {
		return float64(n)
	}
	return n
}

func (d dialect) float(n float64) (any, *unconvertible) {
	finite := !math.IsInf(n, 0) && !math.IsNaN(n)
	switch {
	case !finite && d == helmValues:
		return nil, &unconvertible{cause: "Helm cannot take .inf or .nan as a number; quote it"}
	case !finite:
		return nil, &unconvertible{cause: "JSON has no .inf or .nan; quote it"}
	case d == kubernetesObject:
		if whole, err := strconv.ParseInt(strconv.FormatFloat(n, 'f', -1, 64), 10, 64); err == nil {
			return whole, nil
		}
	}
	return n, nil
}

func isKubernetesKey(key any) bool {
	switch key.(type) {
	case string, int, int64, float64, bool:
		return true
	}
	return false
}

func asNumber(raw any) (float64, bool) {
	switch v := raw.(type) {
	case int:
		return float64(v), true
	case int64:
		return float64(v), true
	case uint64:
		return float64(v), true
	case float64:
		return v, true
	}
	return 0, false
}

func keyText(key any) string {
	if f, ok := key.(float64); ok {
		return strings.NewReplacer("+Inf", ".inf", "-Inf", "-.inf", "NaN", ".nan").Replace(strconv.FormatFloat(f, 'g', -1, 32))
	}
	if text, ok := key.(string); ok {
		return validText(text)
	}
	return fmt.Sprint(key)
}

// validText replaces each byte that is not UTF-8, as JSON does. Only !!binary gives such bytes.
func validText(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	return string([]rune(text))
}
