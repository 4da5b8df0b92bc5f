package finding

// Codes. They are stable. Each comment gives the usual severity and the meaning, and is a row of docs/reference/findings.md.
const (
	// AdmissionDenied (error): a webhook, an admission policy or another part of admission refused the dry run.
	AdmissionDenied = "AdmissionDenied"
	// AnnotationIgnored (warning): at a hand-over from Argo CD, an object has one of its hook annotations. skeg applies it like any
	// other. An error for a hook that Argo CD would not run at a sync.
	AnnotationIgnored = "AnnotationIgnored"
	// APINotServed (error): the cluster lacks the kind or version. Unchecked for a hook whose CRD an earlier step may install.
	APINotServed = "APINotServed"
	// BackupFailed (error): a CRD's objects cannot be saved before it changes, or generated values cannot be kept at an uninstall.
	BackupFailed = "BackupFailed"
	// CertificateNotRenewable (warning): a certificate that skeg cannot renew is past two thirds of its life.
	CertificateNotRenewable = "CertificateNotRenewable"
	// CertificateOutdated (warning): a kept certificate lacks a name that the chart now asks for.
	CertificateOutdated = "CertificateOutdated"
	// CRDNotUpdated (warning): an object from `crds/` is left as it is, because another release or a newer chart wrote it.
	// Unchecked if it may not be read.
	CRDNotUpdated = "CRDNotUpdated"
	// DataKept (warning): an object is kept, because data would go with it. An error if an upgrade drops the owner of a claim, if
	// recreating, scaling down or a hook's delete policy would delete data, or if a CRD's new schema drops fields that other people's
	// objects use. Unchecked if the claims may not be listed.
	DataKept = "DataKept"
	// DeclaredTwice (warning): the input files have the same Secret or ConfigMap twice. The last one wins.
	DeclaredTwice = "DeclaredTwice"
	// Downgrade (error): a bundle has an older chart than the deployed one. Give `--allow-downgrade`.
	Downgrade = "Downgrade"
	// Drifted (warning): an object differs from the stored manifest, and skeg does not repair it.
	Drifted = "Drifted"
	// DryRunUnavailable (unchecked): the server could not judge an object, as when its namespace, CRD or role is still to come.
	DryRunUnavailable = "DryRunUnavailable"
	// DuplicateKey (warning): a rendered object has a key or a list item twice. The last one wins.
	DuplicateKey = "DuplicateKey"
	// DuplicateObject (warning): two templates render the same object. The last one wins.
	DuplicateObject = "DuplicateObject"
	// EmptiedMap (warning): a file empties a map of `spec.values`, for which a server-side apply stores null.
	EmptiedMap = "EmptiedMap"
	// EmptyInput (warning): an input file holds no document.
	EmptyInput = "EmptyInput"
	// EncryptedManifest (warning): a Secret or ConfigMap in the input files is encrypted with SOPS, so the cluster's copy is used.
	EncryptedManifest = "EncryptedManifest"
	// FieldContested (warning): another writer keeps changing a field back, so skeg has stopped repairing it.
	FieldContested = "FieldContested"
	// Forbidden (error): a permission is missing.
	Forbidden = "Forbidden"
	// ForeignRevision (warning): the latest revision was not made by skeg.
	ForeignRevision = "ForeignRevision"
	// GeneratedValueAmbiguous (error): the values in one field or list cannot be told apart after a change, so one may go to
	// another entry or be replaced. A warning if it is no password, or `spec.allowDataLoss` names the object.
	GeneratedValueAmbiguous = "GeneratedValueAmbiguous"
	// GeneratedValueChanged (error): a held password is replaced, or a rollback brings an older one back. A warning if
	// `spec.allowDataLoss` names the object, if a rollback or the release's values ask for it and no volume claim stays, if it is no
	// password, and where the live value differs from the stored one.
	GeneratedValueChanged = "GeneratedValueChanged"
	// GeneratedValueKeptByChart (warning): rotation left a value that the chart keeps through `lookup`. An error if the rotation
	// would replace nothing.
	GeneratedValueKeptByChart = "GeneratedValueKeptByChart"
	// GeneratedValueMoved (error): a new password may take the place of one that went, as in a rename. A warning if no volume
	// claim stays, or `spec.allowDataLoss` names either object.
	GeneratedValueMoved = "GeneratedValueMoved"
	// GeneratedValueNotHeld (warning): `skeg render` generated a random value, certificate or time, so each render differs.
	GeneratedValueNotHeld = "GeneratedValueNotHeld"
	// GeneratedValueNotRecovered (error): a password could not be read from what stands in the cluster, and would be replaced.
	// A warning for other generated values, or if `spec.allowDataLoss` names the object.
	GeneratedValueNotRecovered = "GeneratedValueNotRecovered"
	// GeneratedValuesKept (warning): an uninstall keeps the release's generated values while its claims stay, or an install takes
	// them back.
	GeneratedValuesKept = "GeneratedValuesKept"
	// GlobalValueLeftOut (warning): a global value is left out, because the chart's schema does not allow it.
	GlobalValueLeftOut = "GlobalValueLeftOut"
	// IdentityChanged (error): the spec names another namespace than the one that the release is installed in.
	IdentityChanged = "IdentityChanged"
	// ImageUnmatched (warning): an entry of `spec.images` matches no image.
	ImageUnmatched = "ImageUnmatched"
	// ImmutableField (error): the plan changes a field that the server does not let change.
	ImmutableField = "ImmutableField"
	// InvalidObject (error): the server, or the schema of a CRD in the plan, refuses the object's form. A warning for a custom
	// resource over etcd's default limit of 1.5 MiB.
	InvalidObject = "InvalidObject"
	// LimitRangeViolated (error): a LimitRange refuses a workload's pods, or a claim.
	LimitRangeViolated = "LimitRangeViolated"
	// LookupEmpty (warning): `skeg render` reads no cluster, so the chart's `lookup` found nothing.
	LookupEmpty = "LookupEmpty"
	// MisspeltValue (warning): a value is not the chart's, and its name is close to one that is.
	MisspeltValue = "MisspeltValue"
	// NamespaceMissing (error): a namespace neither exists nor is planned.
	NamespaceMissing = "NamespaceMissing"
	// OwnershipConflict (error): an object exists, is not the release's, and `spec.adopt` does not let skeg take it.
	OwnershipConflict = "OwnershipConflict"
	// PatchUnmatched (warning): an entry of `spec.patches` matches no object.
	PatchUnmatched = "PatchUnmatched"
	// PodSecurityViolated (error): a workload's pods violate the namespace's Pod Security level.
	PodSecurityViolated = "PodSecurityViolated"
	// PolicyUnknown (unchecked): permissions, a role, or a namespace's policy could not be read.
	PolicyUnknown = "PolicyUnknown"
	// QuotaExceeded (error): the release does not fit in a ResourceQuota, or a container lacks a figure that the quota counts.
	QuotaExceeded = "QuotaExceeded"
	// RecordTooLarge (error): the revision does not fit in a Secret even without the chart's files, or skeg's state does not.
	RecordTooLarge = "RecordTooLarge"
	// ReferenceMissing (warning): a Secret, ConfigMap, account, claim or class neither exists nor is planned. Unchecked if
	// something may create it, or it may not be read.
	ReferenceMissing = "ReferenceMissing"
	// ReleaseBusy (warning): another skeg holds the lock. An error while helm may be working on a pending revision.
	ReleaseBusy = "ReleaseBusy"
	// ReleaseConflict (error): another HelmRelease has the release, or Flux, Argo CD or the Flux Helm Operator still manages it. A
	// warning or unchecked if it only may.
	ReleaseConflict = "ReleaseConflict"
	// RetriesExhausted (error): the same declaration has failed more often than `failurePolicy` and `maxRetries` permit.
	RetriesExhausted = "RetriesExhausted"
	// RotationReaches (warning): a workload uses a value that is being rotated.
	RotationReaches = "RotationReaches"
	// SCCDenied (error): no OpenShift SCC that an account may use admits its pods.
	SCCDenied = "SCCDenied"
	// SecretInputMissing (unchecked): a bundle's secret input was not given, so a placeholder stands in and the result may differ.
	// Give `--secret-input NAME=@FILE`.
	SecretInputMissing = "SecretInputMissing"
	// ServerWarning (warning): the server accepted the dry run with a warning, such as a deprecation.
	ServerWarning = "ServerWarning"
	// SourceStale (warning): the chart's source does not answer, so the last known chart is used.
	SourceStale = "SourceStale"
	// TestFailed (warning): a chart test failed under `test.ignoreFailures`.
	TestFailed = "TestFailed"
	// UnknownHook (warning): a hook names an unknown event. Like Helm, skeg leaves the object out.
	UnknownHook = "UnknownHook"
	// UnreadInput (warning): a Secret or ConfigMap in the input files is read by none of the chosen releases.
	UnreadInput = "UnreadInput"
	// VolumeMissing (error): a claim or volume was deleted, and the plan would put an empty one in its place. An error in an
	// upgrade, unless `--force` or `spec.allowDataLoss` makes it a warning. Also a warning when no revision is made.
	VolumeMissing = "VolumeMissing"
	// VolumeReplaced (error): a workload would start on an empty volume beside the claims that hold its data, as after a rename.
	// `spec.allowDataLoss` with the old claims lets it. A warning for an install after an uninstall.
	VolumeReplaced = "VolumeReplaced"
	// YAMLBoolean (warning): a word such as `no` is read as a boolean.
	YAMLBoolean = "YAMLBoolean"
	// YAMLDuplicateKey (warning): values have a key twice in one map.
	YAMLDuplicateKey = "YAMLDuplicateKey"
	// YAMLMergeOrder (warning): a `<<` merge overrides a key that stands before it.
	YAMLMergeOrder = "YAMLMergeOrder"
	// YAMLNumber (warning): a number does not print as it was written.
	YAMLNumber = "YAMLNumber"
	// YAMLOddCharacter (warning): a key or value has a no-break space or typographic quotes.
	YAMLOddCharacter = "YAMLOddCharacter"
	// YAMLTag (warning): a value that begins with `!` is read as a tag.
	YAMLTag = "YAMLTag"
)
