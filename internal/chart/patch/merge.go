package patch

import (
	"errors"
	"maps"
	"strings"

	"sigs.k8s.io/kustomize/api/filters/patchstrategicmerge"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/yamltext"
)

// mergePatch compiles a strategic merge patch. Like kustomize it reads YAML 1.2, where on and no are text.
func mergePatch(doc yamltext.Document) (func(*object) error, error) {
	for _, s := range doc.Surprises {
		if s.Code == finding.YAMLDuplicateKey {
			return nil, &yamltext.Error{Line: s.Line, Cause: s.Path.String() + " is set twice"}
		}
	}
	patch, err := decodeNode(doc.Root)
	if err != nil {
		return nil, err
	}
	// A patch never changes what the object is or what it is called.
	delete(patch, "apiVersion")
	delete(patch, "kind")
	if metadata, ok := patch["metadata"].(map[string]any); ok {
		delete(metadata, "name")
		delete(metadata, "namespace")
	}
	return func(o *object) error { return merge(o, patch) }, nil
}

func merge(o *object, patch map[string]any) error {
	if patch["$patch"] == "delete" {
		o.deleted = true
		return nil
	}
	apiVersion := o.GetAPIVersion()
	kind := o.GetKind()
	name := o.GetName()
	namespace := o.GetNamespace()
	// The type tells kustomize how to merge each list.
	patch = maps.Clone(patch)
	patch["apiVersion"] = apiVersion
	patch["kind"] = kind
	schema := openapi.SchemaForResourceType(kyaml.TypeMeta{APIVersion: apiVersion, Kind: kind})
	if err := checkMergeKeys(schema, patch, o.Object, nil); err != nil {
		return err
	}

	merged, err := patchstrategicmerge.Filter{Patch: toNode(patch)}.Filter([]*kyaml.RNode{toNode(touched(o.Object, patch))})
	if err != nil {
		return mergeError(kind, err)
	}
	if len(merged) != 1 {
		return errors.New("the patch leaves nothing of the object")
	}
	result, err := decodeNode(merged[0].YNode())
	if err != nil {
		return err
	}
	restore(result, o.Object, patch)
	o.Object = result
	o.SetName(name)
	o.SetNamespace(namespace)
	return nil
}

// touched returns the part of an object that the patch names. Kustomize tidies all that it is
// given, dropping list items with a repeated key, so it gets no more than it needs.
func touched(fields, patch map[string]any) map[string]any {
	part := map[string]any{}
	for key, change := range patch {
		value, ok := fields[key]
		if !ok || value == nil {
			continue
		}
		part[key] = value
		if child, childPatch, ok := bothMerge(value, change); ok {
			part[key] = touched(child, childPatch)
		}
	}
	return part
}

// restore puts back into result what touched held back.
func restore(result, fields, patch map[string]any) {
	if patch["$patch"] != nil {
		return
	}
	for key, value := range fields {
		change, named := patch[key]
		if !named {
			result[key] = value
		} else if child, childPatch, ok := bothMerge(value, change); ok {
			if result[key] == nil {
				result[key] = map[string]any{}
			}
			if childResult, ok := result[key].(map[string]any); ok {
				restore(childResult, child, childPatch)
			}
		}
	}
}

func bothMerge(value, change any) (fields, patch map[string]any, ok bool) {
	fields, isMap := value.(map[string]any)
	patch, isPatch := change.(map[string]any)
	return fields, patch, isMap && isPatch && patch["$patch"] == nil
}

// mergeError keeps the first line of kustomize's message; the rest is the content of the object.
func mergeError(kind string, err error) error {
	const cause = "the patch does not fit the shape of the object; check for a map in place of a list"
	if kind == "Secret" {
		return errors.New(cause)
	}
	detail, _, _ := strings.Cut(err.Error(), "\n")
	detail, _, _ = strings.Cut(detail, ": node contents")
	return errors.New(cause + " (" + detail + ")")
}
