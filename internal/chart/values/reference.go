package values

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/skeg-dev/skeg/api/v1"
)

// Kinds of a [Global] and of a [Reference].
const (
	KindSecret    = "secret"
	KindConfigMap = "configmap"
)

const defaultKey = "values.yaml"

// Global is one source of global values in the operator's namespace. An empty Key means values.yaml.
type Global struct {
	Kind, Name, Key string
}

// ParseGlobal reads secret/NAME[:KEY] or configmap/NAME[:KEY].
func ParseGlobal(s string) (Global, error) {
	kind, rest, _ := strings.Cut(s, "/")
	name, key, hasKey := strings.Cut(rest, ":")
	g := Global{Kind: strings.ToLower(kind), Name: name, Key: key}
	if g.Kind != KindSecret && g.Kind != KindConfigMap ||
		len(validation.IsDNS1123Subdomain(name)) > 0 || hasKey && len(validation.IsConfigMapKey(key)) > 0 {
		return Global{}, fmt.Errorf("global values %q: write secret/NAME[:KEY] or configmap/NAME[:KEY], for an object in the operator's namespace", s)
	}
	return g, nil
}

func (g Global) String() string {
	return strings.TrimSuffix(g.Kind+"/"+g.Name+":"+g.Key, ":")
}

// Reference names a Secret or a ConfigMap. Kind is [KindSecret] or [KindConfigMap].
type Reference struct {
	Kind, Namespace, Name string
}

// References lists, once each, the objects whose content can change the release's values.
func References(release *v1.HelmRelease, globals []Global, operatorNamespace string) []Reference {
	var refs []Reference
	add := func(ref Reference) {
		if ref.Name != "" && !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	for _, g := range inherited(release, globals) {
		add(Reference{g.Kind, operatorNamespace, g.Name})
	}
	for _, from := range release.Spec.ValuesFrom {
		ref, _ := keyReference(from, release.Namespace)
		add(ref)
	}
	if d := release.Spec.Decryption; d != nil {
		add(Reference{KindSecret, release.Namespace, d.SecretRef.Name})
	}
	return refs
}

func inherited(release *v1.HelmRelease, globals []Global) []Global {
	if release.Spec.GlobalValues == v1.GlobalValuesIgnore {
		return nil
	}
	return globals
}

// keyReference returns the zero Reference for an entry that names a file.
func keyReference(from v1.ValuesReference, namespace string) (ref Reference, key string) {
	switch {
	case from.SecretKeyRef != nil:
		return Reference{KindSecret, namespace, from.SecretKeyRef.Name}, cmp.Or(from.SecretKeyRef.Key, defaultKey)
	case from.ConfigMapKeyRef != nil:
		return Reference{KindConfigMap, namespace, from.ConfigMapKeyRef.Name}, cmp.Or(from.ConfigMapKeyRef.Key, defaultKey)
	}
	return Reference{}, ""
}
