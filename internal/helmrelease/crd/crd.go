// Package crd holds the HelmRelease CustomResourceDefinition, which is generated from api/v1, and its admission policy.
package crd

import _ "embed"

//go:embed skeg.dev_helmreleases.yaml
var manifest string

// Manifest returns the CustomResourceDefinition as YAML.
func Manifest() []byte {
	return []byte(manifest)
}
