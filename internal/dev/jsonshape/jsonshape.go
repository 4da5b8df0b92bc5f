// Package jsonshape lists the fields that encoding/json writes for a Go type. It serves the references and the tests of frozen formats.
package jsonshape

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Field is one place in a JSON document.
type Field struct {
	// Path is written as for jq, with .* for the values of a map.
	Path, Type string
	// Optional says that the field may be left out.
	Optional bool
}

// Fields lists a struct's fields at every depth, in the order in which they are written.
func Fields(root reflect.Type) []Field { return below(root, "", map[reflect.Type]string{}) }

// below takes the structs that enclose path, to end a type that contains itself.
func below(t reflect.Type, path string, enclosing map[reflect.Type]string) []Field {
	switch t = deref(t); {
	case leafName(t) != "" || enclosing[t] != "":
		return nil
	case t.Kind() == reflect.Slice:
		return below(t.Elem(), path+"[]", enclosing)
	case t.Kind() == reflect.Map:
		return below(t.Elem(), path+".*", enclosing)
	}
	enclosing = maps.Clone(enclosing)
	enclosing[t] = cmp.Or(path, ".")
	var fields []Field
	for _, m := range members(t) {
		fields = append(fields, Field{Path: path + "." + m.name, Type: nameOf(m.goType, enclosing), Optional: m.optional})
		fields = append(fields, below(m.goType, path+"."+m.name, enclosing)...)
	}
	return fields
}

type member struct {
	name               string
	goType             reflect.Type
	optional, promoted bool
}

func members(t reflect.Type) []member {
	var all []member
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "" && field.Anonymous:
			for _, m := range members(deref(field.Type)) {
				all = append(all, member{m.name, m.goType, m.optional || field.Type.Kind() == reflect.Pointer, true})
			}
		case name != "-" && field.IsExported():
			all = append(all, member{cmp.Or(name, field.Name), field.Type, strings.Contains(options, "omit"), false})
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(m member) bool {
		return m.promoted && slices.ContainsFunc(all, func(own member) bool { return !own.promoted && own.name == m.name })
	})
}

func deref(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

func nameOf(t reflect.Type, enclosing map[reflect.Type]string) string {
	switch t = deref(t); {
	case leafName(t) != "":
		return leafName(t)
	case enclosing[t] != "":
		return "the same as " + enclosing[t]
	case t.Kind() == reflect.Slice:
		return "list of " + nameOf(t.Elem(), enclosing)
	case t.Kind() == reflect.Map:
		return "map of " + nameOf(t.Elem(), enclosing)
	}
	return "object"
}

// leafName names a type that is not looked into, and is empty for the others.
func leafName(t reflect.Type) string {
	has := func(method string) bool {
		_, own := t.MethodByName(method)
		_, ofPointer := reflect.PointerTo(t).MethodByName(method)
		return own || ofPointer
	}
	switch kind := t.Kind(); {
	case has("DeepCopyObject"):
		return "Kubernetes object"
	case has("UnixNano"):
		return "time"
	case has("MarshalJSON") || kind == reflect.Interface:
		return "any"
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return "base64"
	case kind == reflect.Struct || kind == reflect.Slice || kind == reflect.Map:
		return ""
	case kind == reflect.String:
		return "string"
	case kind == reflect.Bool:
		return "boolean"
	}
	return "number"
}

// Unsampled lists the paths of a struct that none of the JSON documents has. One that is not JSON has none.
// Where a struct occurs in several places, each counts by itself.
func Unsampled(root reflect.Type, samples ...string) []string {
	documents := make([]any, len(samples))
	for i, sample := range samples {
		_ = json.Unmarshal([]byte(sample), &documents[i])
	}
	var missing []string
	for _, field := range Fields(root) {
		steps := strings.Split(strings.ReplaceAll(field.Path, "[]", ".*"), ".")
		if !reaches(documents, append([]string{"*"}, steps[1:]...)) {
			missing = append(missing, field.Path)
		}
	}
	return missing
}

func reaches(value any, steps []string) bool {
	if len(steps) == 0 {
		return true
	}
	next, _ := value.([]any)
	if object, ok := value.(map[string]any); ok {
		for key, child := range object {
			if steps[0] == "*" || steps[0] == key {
				next = append(next, child)
			}
		}
	}
	return slices.ContainsFunc(next, func(child any) bool { return reaches(child, steps[1:]) })
}
