package patch

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"

	v1 "github.com/skeg-dev/skeg/api/v1"
)

// Matches reports whether sel picks obj, as a kustomize patch target would. A nil selector picks everything.
func Matches(sel *v1.Selector, obj *unstructured.Unstructured) (bool, error) {
	if sel == nil {
		return true, nil
	}
	s, err := newSelector(*sel, "")
	if err != nil {
		return false, err
	}
	return s.matches(obj, obj.GetName()), nil
}

type selector struct {
	identity            *types.SelectorRegex
	labels, annotations labels.Selector
	// namespace stands in for that of an object which names none.
	namespace string
}

func newSelector(sel v1.Selector, namespace string) (*selector, error) {
	s := &selector{namespace: namespace}
	var err error
	s.identity, err = types.NewSelectorRegex(&types.Selector{ResId: resid.ResId{
		Gvk: resid.Gvk{Group: sel.Group, Version: sel.Version, Kind: sel.Kind}, Name: sel.Name, Namespace: sel.Namespace,
	}})
	if err != nil {
		return nil, fmt.Errorf("target takes regular expressions, such as web-.*: %w", err)
	}
	if s.labels, err = labels.Parse(sel.LabelSelector); err != nil {
		return nil, fmt.Errorf("target.labelSelector: %w", err)
	}
	if s.annotations, err = labels.Parse(sel.AnnotationSelector); err != nil {
		return nil, fmt.Errorf("target.annotationSelector: %w", err)
	}
	return s, nil
}

// matches accepts the name that obj has now, and the one that it had before a patch renamed it.
func (s *selector) matches(obj *unstructured.Unstructured, originalName string) bool {
	group, version := resid.ParseGroupVersion(obj.GetAPIVersion())
	gvk := resid.NewGvk(group, version, obj.GetKind())
	namespace := obj.GetNamespace()
	if namespace == "" && !gvk.IsClusterScoped() {
		namespace = s.namespace
	}
	return s.identity.MatchGvk(gvk) && s.identity.MatchNamespace(namespace) &&
		(s.identity.MatchName(obj.GetName()) || s.identity.MatchName(originalName)) &&
		s.labels.Matches(metadataSet(obj, "labels")) && s.annotations.Matches(metadataSet(obj, "annotations"))
}

// metadataSet bears the null entries that charts render, for which GetLabels would drop the whole map.
func metadataSet(obj *unstructured.Unstructured, field string) labels.Set {
	value, _, _ := unstructured.NestedFieldNoCopy(obj.Object, "metadata", field)
	entries, _ := value.(map[string]any)
	set := labels.Set{}
	for key, entry := range entries {
		set[key], _ = entry.(string)
	}
	return set
}

func describeSelector(sel v1.Selector) string {
	var parts []string
	for _, part := range [][2]string{
		{"group", sel.Group}, {"version", sel.Version}, {"kind", sel.Kind}, {"namespace", sel.Namespace}, {"name", sel.Name},
		{"labels", sel.LabelSelector}, {"annotations", sel.AnnotationSelector},
	} {
		if part[1] != "" {
			parts = append(parts, part[0]+" "+part[1])
		}
	}
	return strings.Join(parts, ", ")
}
