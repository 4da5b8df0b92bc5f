package v1

// WaitPolicy says when an operation is finished.
// +kubebuilder:validation:Enum=Ready;None
type WaitPolicy string

// Wait policies. The empty value means WaitReady.
const (
	WaitReady WaitPolicy = "Ready"
	WaitNone  WaitPolicy = "None"
)

// HookPolicy says whether a chart's hooks run.
// +kubebuilder:validation:Enum=Run;Skip
type HookPolicy string

// Hook policies. The empty value means HooksRun.
const (
	HooksRun  HookPolicy = "Run"
	HooksSkip HookPolicy = "Skip"
)

// CRDPolicy says what happens to a chart's crds/ folder.
// +kubebuilder:validation:Enum=Upgrade;Create;Skip
type CRDPolicy string

// CRD policies. The empty value means CRDsUpgrade.
const (
	CRDsUpgrade CRDPolicy = "Upgrade"
	CRDsCreate  CRDPolicy = "Create"
	CRDsSkip    CRDPolicy = "Skip"
)

// AdoptPolicy says which existing objects a release may take.
// +kubebuilder:validation:Enum=None;Unowned;Any
type AdoptPolicy string

// Adoption policies. The empty value means AdoptNone.
const (
	AdoptNone    AdoptPolicy = "None"
	AdoptUnowned AdoptPolicy = "Unowned"
	AdoptAny     AdoptPolicy = "Any"
)

// DeletionPolicy says what deleting a HelmRelease does to its release.
// +kubebuilder:validation:Enum=Uninstall;Orphan
type DeletionPolicy string

// Deletion policies. The empty value means DeletionUninstall.
const (
	DeletionUninstall DeletionPolicy = "Uninstall"
	DeletionOrphan    DeletionPolicy = "Orphan"
)

// GeneratedValuesPolicy says what an upgrade does with values that the chart generates.
// +kubebuilder:validation:Enum=Hold;Regenerate
type GeneratedValuesPolicy string

// Policies for generated values. The empty value means GeneratedValuesHold.
const (
	GeneratedValuesHold       GeneratedValuesPolicy = "Hold"
	GeneratedValuesRegenerate GeneratedValuesPolicy = "Regenerate"
)

// GlobalValuesPolicy says whether the operator's global values reach a release.
// +kubebuilder:validation:Enum=Inherit;Ignore
type GlobalValuesPolicy string

// Policies for global values. The empty value means GlobalValuesInherit.
const (
	GlobalValuesInherit GlobalValuesPolicy = "Inherit"
	GlobalValuesIgnore  GlobalValuesPolicy = "Ignore"
)

// DriftMode says what happens when a released object is edited or deleted.
// +kubebuilder:validation:Enum=Repair;Report;Ignore
type DriftMode string

// Drift modes. The empty value means DriftRepair.
const (
	DriftRepair DriftMode = "Repair"
	DriftReport DriftMode = "Report"
	DriftIgnore DriftMode = "Ignore"
)

// FailurePolicy says what follows a failed install or upgrade.
// +kubebuilder:validation:Enum=Retry;Rollback;Stop
type FailurePolicy string

// Failure policies. The empty value means FailureRetry.
const (
	FailureRetry    FailurePolicy = "Retry"
	FailureRollback FailurePolicy = "Rollback"
	FailureStop     FailurePolicy = "Stop"
)
