package fluxv1

import _ "embed"

var (
	//go:embed crds/helm.fluxcd.io.yaml
	definitionV1 string
	//go:embed crds/flux.weave.works.yaml
	definitionBeta string
)

// CRD returns the API's CustomResourceDefinition as YAML.
func (a API) CRD() []byte {
	if a == Beta {
		return []byte(definitionBeta)
	}
	return []byte(definitionV1)
}
