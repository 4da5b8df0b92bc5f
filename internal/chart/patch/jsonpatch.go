package patch

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/yamltext"
)

// copyLimit bounds what the copy operations of a patch may add: each can double the object.
const copyLimit = 8 << 20

// jsonPatch uses the JSON patch library directly. Kustomize's filter around it would round large integers.
func jsonPatch(doc yamltext.Document) (func(*object) error, error) {
	operations, err := decodeOperations(doc)
	if err != nil {
		return nil, err
	}
	return func(o *object) error {
		data, err := json.Marshal(o.Object)
		if err != nil {
			return fmt.Errorf("encode object: %w", err)
		}
		limit := len(data) + copyLimit
		for i, operation := range operations {
			if data, err = applyOperation(operation, data); err != nil {
				return operationError(i, operation, err)
			}
			if len(data) > limit {
				return fmt.Errorf("operation %d makes the object too large", i+1)
			}
		}
		var fields map[string]any
		if utiljson.Unmarshal(data, &fields) != nil || fields["kind"] == nil {
			return errors.New("the result is not a Kubernetes object")
		}
		o.Object = fields
		return nil
	}, nil
}

// applyOperation lets replace set a key that is missing, as kustomize does.
func applyOperation(operation jsonpatch.Operation, data []byte) ([]byte, error) {
	out, err := jsonpatch.Patch{operation}.Apply(data)
	if operation.Kind() == "replace" && errors.Is(err, jsonpatch.ErrMissing) {
		path, _ := operation.Path()
		if last := path[strings.LastIndex(path, "/")+1:]; strings.Trim(last, "-0123456789") != "" {
			add := json.RawMessage(`"add"`)
			return jsonpatch.Patch{{"op": &add, "path": operation["path"], "value": operation["value"]}}.Apply(data)
		}
	}
	return out, err
}

func decodeOperations(doc yamltext.Document) (jsonpatch.Patch, error) {
	// Going through the text keeps integers exact.
	text, err := kyaml.Marshal(doc.Root)
	if err == nil {
		text, err = yaml.YAMLToJSON(text)
	}
	var items []json.RawMessage
	if err != nil || json.Unmarshal(text, &items) != nil {
		return nil, errors.New("the patch cannot be read as JSON")
	}
	var operations jsonpatch.Patch
	for i, item := range items {
		one, err := jsonpatch.DecodePatch([]byte("[" + string(item) + "]"))
		if err == nil {
			if path, _ := one[0].Path(); path == "" || path[0] == '/' {
				operations = append(operations, one[0])
				continue
			}
		}
		return nil, &yamltext.Error{Line: doc.Line(yamltext.Path{}.Index(i)), Cause: "an operation needs op " +
			"(add, remove, replace, move, copy or test), a path that starts with /, and its value or from"}
	}
	return operations, nil
}

// operationError has words of its own, because the library's may quote the object.
func operationError(i int, operation jsonpatch.Operation, err error) error {
	cause := "it does not fit the object"
	switch {
	case errors.Is(err, jsonpatch.ErrTestFailed):
		cause = "the test failed"
	case errors.Is(err, jsonpatch.ErrMissing), errors.Is(err, jsonpatch.ErrInvalidIndex):
		cause = "the object has no such path; a / in a key is written ~1, and add needs the parent to exist"
	}
	path, _ := operation.Path()
	return fmt.Errorf("operation %d (%s %s): %s", i+1, operation.Kind(), path, cause)
}
