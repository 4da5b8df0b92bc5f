package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// HelmRelease declares a Helm release: a chart, its values, and how to keep it installed.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=shr
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Chart",type=string,JSONPath=`.status.chart.name`
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.status.chart.version`
// +kubebuilder:printcolumn:name="Revision",type=integer,JSONPath=`.status.revision`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="has(self.spec.releaseName) || self.metadata.name.size() <= 53",message="a Helm release name has at most 53 characters: shorten metadata.name or set spec.releaseName"
type HelmRelease struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the declared state of the release.
	Spec HelmReleaseSpec `json:"spec"`

	// Status is what the operator last saw.
	// +optional
	// +kubebuilder:default={"observedGeneration":-1}
	Status HelmReleaseStatus `json:"status,omitzero"`
}

// HelmReleaseList is a list of HelmReleases.
//
// +kubebuilder:object:root=true
type HelmReleaseList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []HelmRelease `json:"items"`
}

// HelmReleaseSpec is the declared state of a release. Only Chart is required.
//
// +kubebuilder:validation:XValidation:rule="has(self.kubeConfig) == has(oldSelf.kubeConfig)",message="adding or removing kubeConfig would leave the release behind on the other cluster: delete this resource and declare it anew"
type HelmReleaseSpec struct {
	// Chart says where the chart comes from.
	Chart Chart `json:"chart"`

	// ReleaseName is the name that `helm list` shows. Default: metadata.name.
	// +optional
	// +kubebuilder:validation:MaxLength=53
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	ReleaseName string `json:"releaseName,omitempty"`

	// TargetNamespace receives the chart's objects. Default: metadata.namespace.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	TargetNamespace string `json:"targetNamespace,omitempty"`

	// StorageNamespace holds Helm's release records. Default: targetNamespace.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	StorageNamespace string `json:"storageNamespace,omitempty"`

	// CreateNamespace creates the target namespace if it is missing. Uninstalling leaves it.
	// +optional
	CreateNamespace bool `json:"createNamespace,omitempty"`

	// NamespaceMetadata is put on the namespace when createNamespace creates it.
	// +optional
	NamespaceMetadata *Metadata `json:"namespaceMetadata,omitempty"`

	// ServiceAccountName is an account in the HelmRelease's namespace. The release's objects, records, lookups and Secrets
	// are read and written as that account. Default: the operator's --default-service-account,
	// or else as the operator, which needs the verb escalate on helmreleases, or as the user of the CLI.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	ServiceAccountName string `json:"serviceAccountName,omitempty"`

	// KubeConfig sends the release to another cluster. Its objects, records and lookups are all there, and
	// serviceAccountName then names an account there. It cannot be added or removed later.
	// +optional
	KubeConfig *KubeConfig `json:"kubeConfig,omitempty"`

	// GlobalValues says whether the operator's global values apply: Inherit (default) or Ignore.
	// +optional
	GlobalValues GlobalValuesPolicy `json:"globalValues,omitempty"`

	// ValuesFrom lists documents of values. Later ones win, and inline values win over all of them.
	// Entries with a targetPath are applied last.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	ValuesFrom []ValuesReference `json:"valuesFrom,omitempty"`

	// Values override the chart's defaults, as a file given to `helm -f` does.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	// +kubebuilder:validation:Type=object
	Values *runtime.RawExtension `json:"values,omitempty"`

	// Decryption gives the keys for SOPS-encrypted entries of valuesFrom.
	// +optional
	Decryption *Decryption `json:"decryption,omitempty"`

	// Patches are kustomize patches for the rendered objects, hooks included.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=200
	Patches []Patch `json:"patches,omitempty"`

	// Images are kustomize image overrides for the rendered objects, hooks included.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=200
	Images []Image `json:"images,omitempty"`

	// CommonMetadata is added to every rendered object, hooks included. Selectors and pod templates are left alone.
	// +optional
	CommonMetadata *Metadata `json:"commonMetadata,omitempty"`

	// GeneratedValues says what an upgrade does with passwords and certificates that the chart generates:
	// Hold (default) keeps them, Regenerate draws new ones as Helm does.
	// +optional
	GeneratedValues GeneratedValuesPolicy `json:"generatedValues,omitempty"`

	// DependsOn names HelmReleases that must be Ready before this one is installed or upgraded.
	// When they are deleted together, this one is uninstalled first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	DependsOn []Dependency `json:"dependsOn,omitempty"`

	// Suspend stops the operator from changing the release. Deleting the resource still applies deletionPolicy.
	// +optional
	Suspend bool `json:"suspend,omitempty"`

	// Interval is how often the operator looks for a newer chart and checks every object.
	// Default: the operator's --charts-sync-interval.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$`
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be at least 1s"
	Interval *metav1.Duration `json:"interval,omitempty"`

	// Timeout limits each wait: for one hook, for the objects to be ready, or for them to be gone. Default: 5m.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$`
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be at least 1s"
	Timeout *metav1.Duration `json:"timeout,omitempty"`

	// Wait is Ready (default) to wait until every object works, or None to finish once all are applied.
	// Hooks are awaited either way.
	// +optional
	Wait WaitPolicy `json:"wait,omitempty"`

	// Hooks is Run (default) or Skip.
	// +optional
	Hooks HookPolicy `json:"hooks,omitempty"`

	// CRDs says what happens to the chart's crds/ folder: Upgrade (default) creates and updates its objects,
	// Create only creates the missing ones, Skip leaves it out. They are never deleted.
	// +optional
	CRDs CRDPolicy `json:"crds,omitempty"`

	// Adopt says which existing objects the release may take: None (default), Unowned,
	// or Any, which also takes from another release, Flux or Argo CD.
	// +optional
	Adopt AdoptPolicy `json:"adopt,omitempty"`

	// AllowDataLoss names the claims, volumes, namespaces and CRDs that may be deleted although data goes with them.
	// For a claim it also lets its workload start on an empty volume.
	// For a Secret or ConfigMap it lets a generated password in it be replaced.
	// For a CRD it also allows a schema that drops fields from stored objects.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=200
	AllowDataLoss []DataReference `json:"allowDataLoss,omitempty"`

	// Recreate selects objects that may be deleted and created anew when an immutable field changes.
	// A StatefulSet's pods and claims stay.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=200
	Recreate []Selector `json:"recreate,omitempty"`

	// Preflight adjusts the checks that run before the first write.
	// +optional
	Preflight *Preflight `json:"preflight,omitempty"`

	// HealthChecks say when custom resources are ready, in place of the kstatus conventions.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=50
	HealthChecks []HealthCheck `json:"healthChecks,omitempty"`

	// Test runs the chart's tests at the end of each install and upgrade.
	// +optional
	Test *Test `json:"test,omitempty"`

	// FailurePolicy says what follows a failed install or upgrade: Retry (default), Rollback or Stop.
	// A failed install is never uninstalled.
	// +optional
	FailurePolicy FailurePolicy `json:"failurePolicy,omitempty"`

	// MaxRetries is how often the same declaration is tried again. Default: no limit under Retry, otherwise 0.
	// +optional
	// +kubebuilder:validation:Minimum=0
	MaxRetries *int32 `json:"maxRetries,omitempty"`

	// MaxHistory is how many revisions are kept; 0 keeps all. The last deployed one always stays. Default: 10.
	// +optional
	// +kubebuilder:validation:Minimum=0
	MaxHistory *int32 `json:"maxHistory,omitempty"`

	// Drift says what happens when a released object is edited or deleted.
	// +optional
	Drift *Drift `json:"drift,omitempty"`

	// DeletionPolicy says what deleting this resource does to the release: Uninstall (default), or Orphan to leave it.
	// +optional
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`
}

// Metadata is a set of labels and annotations.
type Metadata struct {
	// Labels to add.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`

	// Annotations to add.
	// +optional
	Annotations map[string]string `json:"annotations,omitempty"`
}

// KubeConfig gives access to another cluster.
type KubeConfig struct {
	// SecretRef names the kubeconfig, which may name no program and no file.
	SecretRef KubeConfigReference `json:"secretRef"`
}

// DefaultKubeConfigKey is where Cluster API puts a kubeconfig too.
const DefaultKubeConfigKey = "value"

// KubeConfigReference names one key of a Secret in the HelmRelease's namespace.
type KubeConfigReference struct {
	// Name of the Secret.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`

	// Key in the Secret. Default: value.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Key string `json:"key,omitempty"`
}

// SecretReference names a Secret in the HelmRelease's namespace.
type SecretReference struct {
	// Name of the Secret.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
}

// Dependency names a HelmRelease.
type Dependency struct {
	// Name of the HelmRelease.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`

	// Namespace of the HelmRelease. Default: this one's.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace,omitempty"`
}

// Test says whether a chart's tests run.
type Test struct {
	// Enable runs the test hooks. One that fails makes the revision fail.
	// +optional
	Enable bool `json:"enable,omitempty"`

	// IgnoreFailures makes a failed test a warning.
	// +optional
	IgnoreFailures bool `json:"ignoreFailures,omitempty"`
}

// DataReference names an object whose deletion loses stored data.
type DataReference struct {
	// Kind of the object.
	// +kubebuilder:validation:Enum=PersistentVolumeClaim;PersistentVolume;Namespace;CustomResourceDefinition;Secret;ConfigMap
	Kind string `json:"kind"`

	// Name of the object.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
}

// Preflight adjusts the checks that run before the first write.
type Preflight struct {
	// Allow lists finding codes that are lowered from errors to warnings.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=50
	// +kubebuilder:validation:items:MaxLength=63
	Allow []string `json:"allow,omitempty"`
}

// HealthCheck judges the objects of one kind by CEL expressions. They see the object as self,
// and its top-level fields as metadata, spec and status.
type HealthCheck struct {
	// APIVersion of the objects. Every version of its group matches.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=317
	APIVersion string `json:"apiVersion"`

	// Kind of the objects.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Kind string `json:"kind"`

	// Ready is true for an object that works.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	Ready string `json:"ready"`

	// Failed is true for an object that will not become ready by itself. It ends a wait at once.
	// +optional
	// +kubebuilder:validation:MaxLength=4096
	Failed string `json:"failed,omitempty"`
}

// Drift says what happens when a released object is edited or deleted.
type Drift struct {
	// Mode is Repair (default), Report or Ignore.
	// +optional
	Mode DriftMode `json:"mode,omitempty"`

	// Ignore lists fields that keep their live value, in repairs and in upgrades.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=200
	Ignore []IgnoreRule `json:"ignore,omitempty"`
}

// IgnoreRule names fields that keep their live value.
type IgnoreRule struct {
	// Target selects objects. Default: all of the release.
	// +optional
	Target *Selector `json:"target,omitempty"`

	// Paths are JSON pointers, such as /spec/replicas.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:items:MaxLength=1024
	// +kubebuilder:validation:items:Pattern=`^/.+`
	Paths []string `json:"paths"`
}

// Selector picks objects as a kustomize patch target does. Every field that is set must match.
type Selector struct {
	// Group is a regular expression for the whole API group.
	// +optional
	Group string `json:"group,omitempty"`

	// Version is a regular expression for the whole API version.
	// +optional
	Version string `json:"version,omitempty"`

	// Kind is a regular expression for the whole kind.
	// +optional
	Kind string `json:"kind,omitempty"`

	// Namespace is a regular expression for the whole namespace.
	// +optional
	Namespace string `json:"namespace,omitempty"`

	// Name is a regular expression for the whole name.
	// +optional
	Name string `json:"name,omitempty"`

	// LabelSelector is a selector over labels, as kubectl's -l takes it.
	// +optional
	LabelSelector string `json:"labelSelector,omitempty"`

	// AnnotationSelector is a selector of the same form over annotations.
	// +optional
	AnnotationSelector string `json:"annotationSelector,omitempty"`
}
