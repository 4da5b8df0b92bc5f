package v1

// Condition types. The comments in this file are rows of docs/reference/resource.md.
const (
	// ConditionReady: the declaration is deployed and works.
	ConditionReady = "Ready"
	// ConditionReconciling: present only while work is under way or a retry is due, with the reason of `Ready` or `Retrying`.
	ConditionReconciling = "Reconciling"
	// ConditionStalled: present only while a person is needed. `Ready` is then False with the same reason.
	ConditionStalled = "Stalled"
	// ConditionHealthy: no object of the release is missing or broken.
	ConditionHealthy = "Healthy"
	// ConditionDrifted: the cluster differs from what skeg deployed, and stays so.
	ConditionDrifted = "Drifted"
	// ConditionSourceReady: the chart's source answers.
	ConditionSourceReady = "SourceReady"
)

// Reasons of conditions. The list is closed.
const (
	// ReasonDeployed (Ready is True): the declaration is deployed and healthy. Under `wait: None` health does not count.
	ReasonDeployed = "Deployed"
	// ReasonSuspended (Ready is Unknown): `spec.suspend` is set, so nothing is watched.
	ReasonSuspended = "Suspended"

	// ReasonInstalling (Ready is False): an install is under way.
	ReasonInstalling = "Installing"
	// ReasonUpgrading (Ready is False): an upgrade is under way.
	ReasonUpgrading = "Upgrading"
	// ReasonRollingBack (Ready is False): a rollback is under way.
	ReasonRollingBack = "RollingBack"
	// ReasonRepairing (Ready is False): a repair of drift is under way.
	ReasonRepairing = "Repairing"
	// ReasonUninstalling (Ready is False): an uninstall is under way.
	ReasonUninstalling = "Uninstalling"
	// ReasonDependencyNotReady (Ready is False): a new revision waits for a release in `spec.dependsOn`.
	ReasonDependencyNotReady = "DependencyNotReady"
	// ReasonReleaseBusy (Ready is False): helm or another skeg is working on the release.
	ReasonReleaseBusy = "ReleaseBusy"
	// ReasonRetrying (Reconciling is True): another attempt is due. `Ready` has the reason of the failure.
	ReasonRetrying = "Retrying"

	// ReasonValuesFailed (Ready is False): a source of values cannot be read.
	ReasonValuesFailed = "ValuesFailed"
	// ReasonPlanFailed (Ready is False): the cluster could not be read.
	ReasonPlanFailed = "PlanFailed"
	// ReasonBlocked (Ready is False): the plan has a finding of severity error. Nothing was written.
	ReasonBlocked = "Blocked"
	// ReasonInstallFailed (Ready is False): the install failed.
	ReasonInstallFailed = "InstallFailed"
	// ReasonUpgradeFailed (Ready is False): the upgrade failed.
	ReasonUpgradeFailed = "UpgradeFailed"
	// ReasonRollbackFailed (Ready is False): the rollback failed.
	ReasonRollbackFailed = "RollbackFailed"
	// ReasonRepairFailed (Ready is False): the repair failed.
	ReasonRepairFailed = "RepairFailed"
	// ReasonUninstallFailed (Ready is False): the uninstall failed.
	ReasonUninstallFailed = "UninstallFailed"

	// ReasonInvalidSpec (Stalled is True): the spec has a fault that the CRD cannot see.
	ReasonInvalidSpec = "InvalidSpec"
	// ReasonRenderFailed (Stalled is True): the chart's templates or its schema refuse the values.
	ReasonRenderFailed = "RenderFailed"
	// ReasonLimitExceeded (Stalled is True): the chart or its values exceed a limit of size, time or memory.
	ReasonLimitExceeded = "LimitExceeded"
	// ReasonIdentityChanged (Stalled is True): `releaseName` or `targetNamespace` is not that of the installed release.
	ReasonIdentityChanged = "IdentityChanged"
	// ReasonReleaseConflict (Stalled is True): another HelmRelease or another controller has the release.
	ReasonReleaseConflict = "ReleaseConflict"
	// ReasonDependencyCycle (Stalled is True): `spec.dependsOn` forms a cycle.
	ReasonDependencyCycle = "DependencyCycle"
	// ReasonRetriesExhausted (Stalled is True): the declaration has failed more often than `failurePolicy` and `maxRetries` permit.
	ReasonRetriesExhausted = "RetriesExhausted"

	// ReasonHealthy (Healthy is True): no object is missing or broken.
	ReasonHealthy = "Healthy"
	// ReasonUnhealthy (Healthy is False): the release was deployed, and an object is now missing or broken. `Ready` follows, except
	// under `wait: None`.
	ReasonUnhealthy = "Unhealthy"

	// ReasonInSync (Drifted is False): the objects match the stored manifest.
	ReasonInSync = "InSync"
	// ReasonObjectsChanged (Drifted is True): an object differs from the stored manifest, and is not repaired.
	ReasonObjectsChanged = "ObjectsChanged"
	// ReasonFieldContested (Drifted is True): another writer keeps changing a field back, so skeg has stopped repairing it.
	ReasonFieldContested = "FieldContested"
	// ReasonForeignRevision (Drifted is True): the latest revision was not made by skeg. If it is not deployed and `drift.mode`
	// leaves it, `Ready` is False too.
	ReasonForeignRevision = "ForeignRevision"

	// ReasonFetched (SourceReady is True): the chart was fetched.
	ReasonFetched = "Fetched"
	// ReasonFetchFailed (SourceReady is False): the chart cannot be fetched or read. `Ready` is False too, unless
	// this generation is deployed already.
	ReasonFetchFailed = "FetchFailed"
	// ReasonSourceStale (SourceReady is False): the chart's source does not answer, so the last known chart is used.
	ReasonSourceStale = "SourceStale"
)

// Annotations that ask something of the operator. Each takes any new value as a new request.
const (
	// SyncAnnotation makes the operator refresh the chart source and reconcile at once.
	SyncAnnotation = "skeg.dev/sync"
	// ForceAnnotation, set to the same value as SyncAnnotation, also makes a new revision.
	ForceAnnotation = "skeg.dev/force"
)
