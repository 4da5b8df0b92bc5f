package bundle

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/yamltext"
	"github.com/skeg-dev/skeg/plan"
)

// Bundle is a checked [Definition]. Nothing changes it, so it is safe for concurrent use.
type Bundle struct {
	definition Definition
	warnings   []plan.Finding
}

// New checks a definition, and makes a bundle of a copy of it. The error lists every problem.
func New(definition Definition) (*Bundle, error) {
	return newBundle(definition, nil)
}

// newBundle takes the places of profiles and secret inputs from place, which may be nil.
func newBundle(definition Definition, place func(yamltext.Path) string) (*Bundle, error) {
	if len(definition.Releases) == 0 {
		return nil, errors.New("the bundle has no HelmRelease of skeg.dev/v1")
	}
	if i := slices.IndexFunc(definition.Releases,
		func(r Release) bool { return r.HelmRelease == nil || r.Chart == nil || r.Chart.files == nil }); i >= 0 {
		return nil, fmt.Errorf("release %d of the bundle lacks its HelmRelease, or a Chart from LoadChart", i)
	}
	definition, err := definition.clone()
	if err != nil {
		return nil, err
	}
	for i, release := range definition.Releases {
		given := release.HelmRelease
		given.Spec.Chart = v1.Chart{Path: release.Chart.name}
		definition.Releases[i].HelmRelease = &v1.HelmRelease{
			ObjectMeta: metav1.ObjectMeta{Name: given.Name, Namespace: given.Namespace}, Spec: given.Spec,
		}
	}
	if err := check(definition, place); err != nil {
		return nil, err
	}
	return &Bundle{definition: definition}, nil
}

// Definition returns a copy of what the bundle consists of. Pass a changed one to [New].
func (b *Bundle) Definition() Definition {
	// Values that have been through JSON once go through it again.
	definition, _ := b.definition.clone()
	return definition
}

// Warnings lists the YAML in the bundle's folder that probably means something else than it seems to, such as 1.30 for a version.
// A bundle's file does not keep them.
func (b *Bundle) Warnings() []plan.Finding { return slices.Clone(b.warnings) }

// find returns the index of the release that a name, or namespace/name, means.
func (d Definition) find(reference string) (int, error) {
	var found []int
	names := make([]string, len(d.Releases))
	for i, release := range d.Releases {
		names[i] = release.String()
		if names[i] == reference {
			return i, nil
		}
		if release.HelmRelease.Name == reference {
			found = append(found, i)
		}
	}
	switch len(found) {
	case 0:
		return 0, fmt.Errorf("the bundle has no release %q; it has %s", reference, listed(names))
	case 1:
		return found[0], nil
	}
	return 0, fmt.Errorf("%d releases are called %s; name one as in %s", len(found), reference, names[found[0]])
}

// String returns namespace/name, or only the name if the release leaves its namespace open.
func (r Release) String() string {
	if r.HelmRelease == nil {
		return ""
	}
	return strings.TrimPrefix(r.HelmRelease.Namespace+"/"+r.HelmRelease.Name, "/")
}

func listed(names []string) string {
	if len(names) == 0 {
		return "none"
	}
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), ", ")
}
