package v1

// Chart says where a chart comes from. It has one of three shapes:
// repository with name, git with an optional path, or path alone.
//
// +kubebuilder:validation:XValidation:rule="has(self.repository) || has(self.git) || has(self.path)",message="set repository, git or path"
// +kubebuilder:validation:XValidation:rule="!has(self.repository) || !(has(self.git) || has(self.path))",message="repository excludes git and path"
// +kubebuilder:validation:XValidation:rule="has(self.repository) == has(self.name)",message="repository and name go together"
// +kubebuilder:validation:XValidation:rule="has(self.repository) || !(has(self.version) || has(self.verify))",message="version and verify need repository"
// +kubebuilder:validation:XValidation:rule="has(self.git) || !has(self.ref)",message="ref needs git"
type Chart struct {
	// Repository is the URL of a chart repository (http or https), or of an OCI registry path (oci://).
	// +optional
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:Pattern=`^(https?|oci)://.+`
	Repository string `json:"repository,omitempty"`

	// Name of the chart in the repository.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=250
	Name string `json:"name,omitempty"`

	// Version is an exact version or a semver range. Default: the newest stable version.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Version string `json:"version,omitempty"`

	// Digest pins the chart. A chart with another digest is refused. status.chart.digest shows the value to use.
	// +optional
	// +kubebuilder:validation:Pattern=`^sha256:[0-9a-f]{64}$`
	Digest string `json:"digest,omitempty"`

	// Git is the URL of a git repository: https, ssh (scp style too) or git://.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=2048
	Git string `json:"git,omitempty"`

	// Ref is a branch, tag, commit or semver range of tags. Default: the remote's HEAD.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Ref string `json:"ref,omitempty"`

	// Path is the chart's folder in the git repository. Without git it is a folder or .tgz beside the file
	// that declares the release, which works in the CLI and the library only.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	Path string `json:"path,omitempty"`

	// SecretRef names a Secret with credentials for the source.
	// +optional
	SecretRef *SecretReference `json:"secretRef,omitempty"`

	// PlainHTTP reaches OCI registries without TLS.
	// +optional
	PlainHTTP bool `json:"plainHTTP,omitempty"`

	// SkipDependencyUpdate uses only the subcharts in charts/. Without it, a chart from git or a folder
	// gets the missing ones fetched, and its file:// dependencies from their folders.
	// +optional
	SkipDependencyUpdate bool `json:"skipDependencyUpdate,omitempty"`

	// Verify refuses a chart that is not signed by one of the given keys.
	// +optional
	Verify *Verification `json:"verify,omitempty"`
}

// Verification says how a chart's signature is checked.
type Verification struct {
	// Provider is Provenance for Helm's .prov files, or Cosign for signatures in an OCI registry.
	Provider VerificationProvider `json:"provider"`

	// SecretRef names a Secret whose entries are the trusted public keys.
	SecretRef SecretReference `json:"secretRef"`
}

// VerificationProvider is a kind of chart signature.
// +kubebuilder:validation:Enum=Cosign;Provenance
type VerificationProvider string

// Kinds of chart signature.
const (
	VerifyCosign     VerificationProvider = "Cosign"
	VerifyProvenance VerificationProvider = "Provenance"
)
