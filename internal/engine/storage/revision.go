package storage

import (
	"strings"

	helm "helm.sh/helm/v4/pkg/release/v1"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// Revision is a stored revision, parsed and without the bulk of its chart. Plans share it, so nobody changes it.
type Revision struct {
	Header

	Info   helm.Info
	Labels map[string]string
	// Chart and Version name the chart.
	Chart, Version string
	// Namespace is the one that the release is installed in.
	Namespace string
	Values    map[string]any
	Text      manifest.Text
	Contents  *manifest.Contents
	Secrecy   Secrecy
}

// unparsed returns a revision without its Contents and Secrecy.
func unparsed(header Header, record *Record) *Revision {
	return &Revision{
		Header: header, Info: *record.Info, Labels: record.Labels, Namespace: record.Namespace, Values: record.Config,
		Chart: record.Chart.Name(), Version: record.Chart.Metadata.Version,
		Text: manifest.Text{Manifest: record.Manifest, Hooks: record.Hooks},
	}
}

// Objects returns the contents of a revision that may be nil.
func (r *Revision) Objects() *manifest.Contents {
	if r == nil {
		return nil
	}
	return r.Contents
}

// All returns the objects and hooks of a revision that may be nil.
func (r *Revision) All() []manifest.Object {
	if r == nil {
		return nil
	}
	return r.Contents.All()
}

// Data returns the decoded data of one of the Secrets or ConfigMaps of a revision that may be nil.
func (r *Revision) Data(id manifest.ID) map[string]string {
	object, _ := r.Objects().Find(id)
	return manifest.Data(object.Unstructured)
}

// MayQuoteFields reports whether the description is helm's account of a failure, which may quote what the server refused.
func (r *Revision) MayQuoteFields() bool {
	return r.AttemptID == "" && strings.Contains(r.Info.Description, "failed")
}
