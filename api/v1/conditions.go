package v1

// Condition types. Reconciling and Stalled are present only while they are true.
const (
	ConditionReady       = "Ready"
	ConditionReconciling = "Reconciling"
	ConditionStalled     = "Stalled"
	ConditionHealthy     = "Healthy"
	ConditionDrifted     = "Drifted"
	ConditionSourceReady = "SourceReady"
)

// Reasons of conditions. The list is closed, and docs/resource.md explains each.
const (
	ReasonDeployed        = "Deployed"
	ReasonInstalling      = "Installing"
	ReasonUpgrading       = "Upgrading"
	ReasonRollingBack     = "RollingBack"
	ReasonRepairing       = "Repairing"
	ReasonUninstalling    = "Uninstalling"
	ReasonRetrying        = "Retrying"
	ReasonSuspended       = "Suspended"
	ReasonReleaseBusy     = "ReleaseBusy"
	ReasonReleaseConflict = "ReleaseConflict"
	ReasonIdentityChanged = "IdentityChanged"
	ReasonInvalidSpec     = "InvalidSpec"
	ReasonValuesFailed    = "ValuesFailed"
	ReasonRenderFailed    = "RenderFailed"
	ReasonLimitExceeded   = "LimitExceeded"
	ReasonPlanFailed      = "PlanFailed"
	ReasonBlocked         = "Blocked"
	ReasonInstallFailed   = "InstallFailed"
	ReasonUpgradeFailed   = "UpgradeFailed"
	ReasonRollbackFailed  = "RollbackFailed"
	ReasonRepairFailed    = "RepairFailed"
	ReasonUninstallFailed = "UninstallFailed"

	ReasonDependencyNotReady = "DependencyNotReady"
	ReasonDependencyCycle    = "DependencyCycle"
	ReasonRetriesExhausted   = "RetriesExhausted"

	ReasonHealthy   = "Healthy"
	ReasonUnhealthy = "Unhealthy"

	ReasonInSync          = "InSync"
	ReasonObjectsChanged  = "ObjectsChanged"
	ReasonFieldContested  = "FieldContested"
	ReasonForeignRevision = "ForeignRevision"

	ReasonFetched     = "Fetched"
	ReasonFetchFailed = "FetchFailed"
	ReasonSourceStale = "SourceStale"
)

// Annotations that ask something of the operator. Each takes any new value as a new request.
const (
	// SyncAnnotation makes the operator refresh the chart source and reconcile at once.
	SyncAnnotation = "skeg.dev/sync"
	// ForceAnnotation, set to the same value as SyncAnnotation, also makes a new revision.
	ForceAnnotation = "skeg.dev/force"
)
