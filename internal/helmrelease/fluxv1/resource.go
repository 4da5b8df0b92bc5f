// Package fluxv1 knows the Flux Helm Operator's two HelmRelease resources, and what they mean in skeg's terms.
// It reads no cluster and no file.
package fluxv1

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// API is the apiVersion of one of the two resources.
type API string

// The two resources.
const (
	V1   API = "helm.fluxcd.io/v1"
	Beta API = "flux.weave.works/v1beta1"
)

// APIs lists both resources, the newer first.
func APIs() []API { return []API{V1, Beta} }

// Is reports whether an apiVersion is one of the two.
func Is(apiVersion string) bool { return API(apiVersion) == V1 || API(apiVersion) == Beta }

// Kind is the API's HelmRelease.
func (a API) Kind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(string(a), "HelmRelease")
}

// Resource is where a cluster serves the API's HelmReleases.
func (a API) Resource() schema.GroupVersionResource {
	return a.Kind().GroupVersion().WithResource("helmreleases")
}

// AntecedentKey is the annotation by which a release's objects name their HelmRelease.
func (a API) AntecedentKey() string { return a.Kind().Group + "/antecedent" }

// Annotations that a person sets on a HelmRelease.
const (
	// MigrateAnnotation asks for Tiller's records to be converted: "true" does it, any other value only reports.
	MigrateAnnotation = "helm.fluxcd.io/migrate"
	// HandOverAnnotation, when "true", makes skeg leave the release alone, also when the resource is deleted.
	HandOverAnnotation = "skeg.dev/hand-over"
)

// Values of spec.helmVersion.
const (
	Helm2 = "v2"
	Helm3 = "v3"
)

// HelmRelease is either resource. The older one has a part of the newer one's fields.
type HelmRelease struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   Spec   `json:"spec"`
	Status Status `json:"status,omitzero"`

	// unknown lists the fields of the spec that the resource's API does not have.
	unknown []string
}

// Spec is the declared release. Its timeouts are in seconds.
type Spec struct {
	Chart                    Chart                 `json:"chart"`
	ReleaseName              string                `json:"releaseName,omitempty"`
	TargetNamespace          string                `json:"targetNamespace,omitempty"`
	HelmVersion              string                `json:"helmVersion,omitempty"`
	Values                   *runtime.RawExtension `json:"values,omitempty"`
	ValueFileSecrets         []LocalReference      `json:"valueFileSecrets,omitempty"`
	ValuesFrom               []ValuesSource        `json:"valuesFrom,omitempty"`
	Timeout                  int64                 `json:"timeout,omitempty"`
	ResetValues              *bool                 `json:"resetValues,omitempty"`
	ForceUpgrade             bool                  `json:"forceUpgrade,omitempty"`
	Wait                     *bool                 `json:"wait,omitempty"`
	MaxHistory               *int32                `json:"maxHistory,omitempty"`
	SkipCRDs                 bool                  `json:"skipCRDs,omitempty"`
	DisableOpenAPIValidation bool                  `json:"disableOpenAPIValidation,omitempty"`
	Rollback                 Rollback              `json:"rollback,omitzero"`
	Test                     Test                  `json:"test,omitzero"`
}

// Chart is a folder in git, or a chart in a repository.
type Chart struct {
	Git             string          `json:"git,omitempty"`
	Ref             string          `json:"ref,omitempty"`
	Path            string          `json:"path,omitempty"`
	SkipDepUpdate   bool            `json:"skipDepUpdate,omitempty"`
	SecretRef       *Reference      `json:"secretRef,omitempty"`
	Repository      string          `json:"repository,omitempty"`
	Name            string          `json:"name,omitempty"`
	Version         string          `json:"version,omitempty"`
	ChartPullSecret *LocalReference `json:"chartPullSecret,omitempty"`
}

// LocalReference names an object in the resource's namespace.
type LocalReference struct {
	Name string `json:"name"`
}

// Reference names an object, by default in the resource's namespace.
type Reference struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
}

// ValuesSource is one document of values. The first of its fields that is set counts.
type ValuesSource struct {
	ConfigMapKeyRef   *KeyReference      `json:"configMapKeyRef,omitempty"`
	SecretKeyRef      *KeyReference      `json:"secretKeyRef,omitempty"`
	ExternalSourceRef *ExternalReference `json:"externalSourceRef,omitempty"`
	ChartFileRef      *FileReference     `json:"chartFileRef,omitempty"`
}

// KeyReference names a key of a Secret or ConfigMap.
type KeyReference struct {
	Reference `json:",inline"`

	Key      string `json:"key,omitempty"`
	Optional bool   `json:"optional,omitempty"`
}

// ExternalReference names a URL.
type ExternalReference struct {
	URL      string `json:"url"`
	Optional bool   `json:"optional,omitempty"`
}

// FileReference names a file, from the chart's folder.
type FileReference struct {
	Path     string `json:"path"`
	Optional bool   `json:"optional,omitempty"`
}

// Rollback says what follows a failed upgrade.
type Rollback struct {
	Enable       bool   `json:"enable,omitempty"`
	Retry        bool   `json:"retry,omitempty"`
	MaxRetries   *int64 `json:"maxRetries,omitempty"`
	Force        bool   `json:"force,omitempty"`
	Recreate     bool   `json:"recreate,omitempty"`
	DisableHooks bool   `json:"disableHooks,omitempty"`
	Timeout      int64  `json:"timeout,omitempty"`
	Wait         bool   `json:"wait,omitempty"`
}

// Test says how the chart's tests run.
type Test struct {
	Enable         bool  `json:"enable,omitempty"`
	IgnoreFailures bool  `json:"ignoreFailures,omitempty"`
	Timeout        int64 `json:"timeout,omitempty"`
	Cleanup        *bool `json:"cleanup,omitempty"`
}

// Decode reads either resource from its unstructured form. Fields that its API lacks are left out, and become gaps.
func Decode(object map[string]any) (*HelmRelease, error) {
	data, err := json.Marshal(object)
	if err != nil {
		return nil, fmt.Errorf("encode the HelmRelease: %w", err)
	}
	var r HelmRelease
	// Kubernetes' decoder minds the case of names, as the API server does. The standard one has the better errors.
	if err := kjson.Unmarshal(data, &r); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](json.Unmarshal(data, &HelmRelease{})); ok {
			given, _, _ := strings.Cut(wrong.Value, " ")
			return nil, fmt.Errorf("%s must be %s, not of type %s", wrong.Field, describe(wrong.Type), given)
		}
		return nil, fmt.Errorf("read the HelmRelease: %w", err)
	}
	var specOnly struct {
		Spec Spec `json:"spec"`
	}
	if strict, ok := runtime.AsStrictDecodingError(runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(object, &specOnly,
		true)); ok {
		for _, unknown := range strict.Errors() {
			if field := strings.Trim(strings.TrimPrefix(unknown.Error(), "unknown field "), `"`); strings.HasPrefix(field, "spec.") {
				r.unknown = append(r.unknown, field)
			}
		}
		slices.Sort(r.unknown)
	}
	if !Is(r.APIVersion) {
		return nil, fmt.Errorf("apiVersion %q is neither %s nor %s", r.APIVersion, V1, Beta)
	}
	r.Namespace = cmp.Or(r.Namespace, metav1.NamespaceDefault)
	if r.API() == Beta {
		r.dropNewerFields()
	}
	return &r, nil
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "text in quotes"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	case reflect.Struct, reflect.Map:
		return "a map"
	default:
		return "a whole number"
	}
}

// API says which of the two resources this is.
func (r *HelmRelease) API() API { return API(r.APIVersion) }

// dropNewerFields does as the operator that served v1beta1 did: it never saw them.
func (r *HelmRelease) dropNewerFields() {
	spec := &r.Spec
	drop(r, "spec.chart.secretRef", &spec.Chart.SecretRef)
	drop(r, "spec.targetNamespace", &spec.TargetNamespace)
	drop(r, "spec.helmVersion", &spec.HelmVersion)
	drop(r, "spec.wait", &spec.Wait)
	drop(r, "spec.maxHistory", &spec.MaxHistory)
	drop(r, "spec.skipCRDs", &spec.SkipCRDs)
	drop(r, "spec.disableOpenAPIValidation", &spec.DisableOpenAPIValidation)
	drop(r, "spec.rollback.retry", &spec.Rollback.Retry)
	drop(r, "spec.rollback.maxRetries", &spec.Rollback.MaxRetries)
	drop(r, "spec.test", &spec.Test)
	for i, from := range spec.ValuesFrom {
		if from.ConfigMapKeyRef != nil {
			drop(r, fmt.Sprintf("spec.valuesFrom[%d].configMapKeyRef.namespace", i), &from.ConfigMapKeyRef.Namespace)
		}
		if from.SecretKeyRef != nil {
			drop(r, fmt.Sprintf("spec.valuesFrom[%d].secretKeyRef.namespace", i), &from.SecretKeyRef.Namespace)
		}
	}
}

func drop[T comparable](r *HelmRelease, name string, field *T) {
	var unset T
	if *field != unset {
		*field = unset
		r.unknown = append(r.unknown, name)
	}
}
