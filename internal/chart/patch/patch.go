package patch

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/kyaml/resid"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/phrase"
	"github.com/skeg-dev/skeg/internal/yamltext"
	"github.com/skeg-dev/skeg/plan"
)

// patchSteps returns a step for each document of a patch.
func patchSteps(field string, p v1.Patch, namespace string) ([]step, error) {
	docs, err := yamltext.Parse([]byte(p.Patch))
	switch {
	case err != nil:
		return nil, err
	case len(docs) == 0:
		return nil, errors.New("the patch is empty")
	case len(docs) > 1 && p.Target != nil:
		return nil, errors.New("a patch with a target takes one document; give each its own entry")
	}
	var steps []step
	for _, doc := range docs {
		change, target, err := compileDocument(doc, p.Target)
		if err != nil {
			return nil, err
		}
		sel, err := newSelector(*target, namespace)
		if err != nil {
			return nil, err
		}
		steps = append(steps, step{
			field: field,
			run: func(o *object) (bool, error) {
				if !sel.matches(&o.Unstructured, o.original.name) {
					return false, nil
				}
				return true, guarded(change, o)
			},
			unmatched: func(objects []*object) plan.Finding { return patchUnmatched(field, *target, objects) },
		})
	}
	return steps, nil
}

func compileDocument(doc yamltext.Document, target *v1.Selector) (func(*object) error, *v1.Selector, error) {
	switch value := doc.Value.(type) {
	case []any:
		if target == nil {
			return nil, nil, errors.New("a JSON patch needs a target")
		}
		change, err := jsonPatch(doc)
		return change, target, err
	case map[string]any:
		if value["op"] != nil && value["path"] != nil {
			return nil, nil, errors.New("a JSON patch is a list; start each operation with a dash")
		}
		change, err := mergePatch(doc)
		if err == nil && target == nil {
			target, err = ownTarget(unstructured.Unstructured{Object: value})
		}
		return change, target, err
	}
	return nil, nil, errors.New("the patch is neither a map (strategic merge) nor a list (JSON patch)")
}

// ownTarget selects the object that a strategic merge patch names.
func ownTarget(patch unstructured.Unstructured) (*v1.Selector, error) {
	if patch.GetKind() == "" || patch.GetName() == "" {
		return nil, errors.New("a patch without a target needs kind and metadata.name")
	}
	group, version := resid.ParseGroupVersion(patch.GetAPIVersion())
	if version != "" && group == "" {
		group = "^$" // An empty expression would match every group.
	} else {
		group = regexp.QuoteMeta(group)
	}
	return &v1.Selector{
		Group: group, Version: regexp.QuoteMeta(version), Kind: regexp.QuoteMeta(patch.GetKind()),
		Namespace: regexp.QuoteMeta(patch.GetNamespace()), Name: regexp.QuoteMeta(patch.GetName()),
	}, nil
}

// guarded keeps a panic of the patch libraries, on input that one tenant chose, from ending the operator.
func guarded(change func(*object) error, o *object) (err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("the patch does not fit the shape of the object")
		}
	}()
	return change(o)
}

func patchUnmatched(field string, target v1.Selector, objects []*object) plan.Finding {
	remedy := "Compare the target with the output of skeg render."
	if sameKind, err := newSelector(v1.Selector{Kind: target.Kind}, ""); err == nil && target.Kind != "" {
		var names []string
		for _, o := range objects {
			if !o.deleted && sameKind.matches(&o.Unstructured, "") {
				names = append(names, o.GetAPIVersion()+" "+o.GetName())
			}
		}
		if len(names) > 0 {
			remedy = "Of that kind the chart renders: " + listSome(names) + "."
		}
	}
	if target.Group == "^$" {
		target.Group = ""
	}
	return finding.Warning(finding.PatchUnmatched, "", fmt.Sprintf("%s matches no object (%s)", field, describeSelector(target)), remedy)
}

func listSome(names []string) string {
	return phrase.List(slices.Compact(slices.Sorted(slices.Values(names))), 8)
}
