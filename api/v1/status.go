package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// HelmReleaseStatus is what the operator last saw. It follows the kstatus conventions.
type HelmReleaseStatus struct {
	// ObservedGeneration is the generation of the spec that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions are Ready, Reconciling, Stalled, Healthy, Drifted and SourceReady.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// ReleaseName is the name of the Helm release that this resource manages.
	// +optional
	ReleaseName string `json:"releaseName,omitempty"`

	// TargetNamespace is the namespace that the release was installed into.
	// +optional
	TargetNamespace string `json:"targetNamespace,omitempty"`

	// StorageNamespace is the namespace that holds the release's records.
	// +optional
	StorageNamespace string `json:"storageNamespace,omitempty"`

	// Revision is Helm's number for the latest revision.
	// +optional
	Revision int `json:"revision,omitempty"`

	// Chart is the chart of the latest revision.
	// +optional
	Chart *ChartStatus `json:"chart,omitempty"`

	// ValuesSources lists the layers of values, lowest first.
	// +optional
	// +listType=atomic
	ValuesSources []ValuesSource `json:"valuesSources,omitempty"`

	// Findings are the problems that the latest plan found, errors first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=50
	Findings []Finding `json:"findings,omitempty"`

	// History lists the latest revisions, newest first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=10
	History []Revision `json:"history,omitempty"`

	// Inventory lists the release's objects as group/kind/namespace/name, those outside the storage namespace first.
	// An uninstall goes by it when that namespace is deleted, and the records with it.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=500
	Inventory []string `json:"inventory,omitempty"`

	// Retry is set while the operator waits to try again after a failure.
	// +optional
	Retry *Retry `json:"retry,omitempty"`

	// LastHandledSync is the value of the skeg.dev/sync annotation that the operator last acted on.
	// +optional
	LastHandledSync string `json:"lastHandledSync,omitempty"`
}

// ChartStatus identifies the chart of a revision.
type ChartStatus struct {
	// Name of the chart.
	Name string `json:"name"`

	// Version of the chart.
	Version string `json:"version"`

	// Digest of the chart, in the form that spec.chart.digest takes.
	// +optional
	Digest string `json:"digest,omitempty"`

	// Commit that the chart was read from, for a chart in git.
	// +optional
	Commit string `json:"commit,omitempty"`
}

// ValuesSource is one layer of values.
type ValuesSource struct {
	// Layer is Chart, Global, ValuesFrom, Inline or TargetPath.
	Layer string `json:"layer"`

	// Source names where the layer was read, such as secret/db:password.
	// +optional
	Source string `json:"source,omitempty"`

	// TargetPath is where a single value was put.
	// +optional
	TargetPath string `json:"targetPath,omitempty"`

	// Absent is true for an optional source that does not exist.
	// +optional
	Absent bool `json:"absent,omitempty"`
}

// Finding is a problem that a plan found.
type Finding struct {
	// Code names the kind of problem.
	Code string `json:"code"`

	// Severity is error (blocks the release), warning, or unchecked (could not tell).
	Severity string `json:"severity"`

	// Object is the object concerned, as Kind/namespace/name.
	// +optional
	Object string `json:"object,omitempty"`

	// Message gives the cause.
	Message string `json:"message"`

	// Remedy says what to do.
	// +optional
	Remedy string `json:"remedy,omitempty"`
}

// Revision is one entry in a release's history.
type Revision struct {
	// Revision is Helm's number.
	Revision int `json:"revision"`

	// Status is Helm's word for the outcome, such as deployed, superseded or failed.
	Status string `json:"status"`

	// Chart is the chart's name.
	// +optional
	Chart string `json:"chart,omitempty"`

	// Version is the chart's version.
	// +optional
	Version string `json:"version,omitempty"`

	// Description says what was done, or why it failed.
	// +optional
	Description string `json:"description,omitempty"`

	// Updated is when the revision was started.
	// +optional
	Updated metav1.Time `json:"updated,omitzero"`
}

// Retry describes the backoff after a failure. A change to the spec, chart or values ends it.
type Retry struct {
	// Failures counts the failed attempts in a row.
	Failures int `json:"failures"`

	// NextAttempt is when the operator tries again.
	NextAttempt metav1.Time `json:"nextAttempt"`
}
