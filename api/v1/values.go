package v1

// ValuesReference is one source of values. Exactly one of its four references is set.
//
// +kubebuilder:validation:XValidation:rule="[has(self.secretKeyRef), has(self.configMapKeyRef), has(self.chartFileRef), has(self.fileRef)].exists_one(x, x)",message="set exactly one of secretKeyRef, configMapKeyRef, chartFileRef and fileRef"
type ValuesReference struct {
	// SecretKeyRef reads a key of a Secret in the HelmRelease's namespace.
	// +optional
	SecretKeyRef *KeyReference `json:"secretKeyRef,omitempty"`

	// ConfigMapKeyRef reads a key of a ConfigMap in the HelmRelease's namespace.
	// +optional
	ConfigMapKeyRef *KeyReference `json:"configMapKeyRef,omitempty"`

	// ChartFileRef reads a file in the chart.
	// +optional
	ChartFileRef *FileReference `json:"chartFileRef,omitempty"`

	// FileRef reads a file beside the one that declares the release. It works in the CLI and the library only.
	// +optional
	FileRef *FileReference `json:"fileRef,omitempty"`

	// TargetPath puts the bytes, unchanged and as a string, at one path such as `remote[0].password`.
	// A backslash escapes a dot. Without it the source is a YAML document of values.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	TargetPath string `json:"targetPath,omitempty"`

	// Optional skips the source when it does not exist. Any other failure is still an error.
	// +optional
	Optional bool `json:"optional,omitempty"`
}

// KeyReference names one key of a Secret or ConfigMap.
type KeyReference struct {
	// Name of the object.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`

	// Key in the object. Default: values.yaml.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Key string `json:"key,omitempty"`
}

// FileReference names a file.
type FileReference struct {
	// Path of the file.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	Path string `json:"path"`
}

// Decryption gives the keys for SOPS-encrypted values.
type Decryption struct {
	// SecretRef names a Secret whose entries hold age identities.
	SecretRef SecretReference `json:"secretRef"`
}

// Patch is a kustomize patch.
type Patch struct {
	// Target selects the objects. A strategic merge patch that names its own object needs none.
	// +optional
	Target *Selector `json:"target,omitempty"`

	// Patch is a strategic merge patch or a list of JSON patch operations, in YAML or JSON.
	// +kubebuilder:validation:MinLength=1
	Patch string `json:"patch"`
}

// Image overrides the containers that use one image.
type Image struct {
	// Name of the image as the chart renders it, without tag or digest.
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`

	// NewName replaces the name.
	// +optional
	NewName string `json:"newName,omitempty"`

	// NewTag replaces the tag.
	// +optional
	NewTag string `json:"newTag,omitempty"`

	// Digest pins the image.
	// +optional
	Digest string `json:"digest,omitempty"`
}
