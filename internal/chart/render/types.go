package render

import (
	"context"
	"time"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
	"github.com/skeg-dev/skeg/plan"
)

// Input is all that a render depends on, apart from lookups. It survives a trip through JSON.
type Input struct {
	// Files is the whole chart with its subcharts. It is never changed.
	Files []*archive.BufferedFile
	// Values is the user's merged values. It is never changed.
	Values       map[string]any
	Release      Release
	Capabilities Capabilities
	// Regenerate gives Helm's behaviour: nothing is held or recovered.
	Regenerate bool
	Held       stablevalues.Table
	// Previous is the revision that stands in the cluster, or nil on a first install.
	Previous *Previous
	// Rotate picks held values to replace. Nil picks none.
	Rotate *stablevalues.Selection
	// Now is the time that templates and new certificates see. Zero means the clock.
	Now time.Time
}

// Release is what templates see as .Release.
type Release struct {
	Name      string
	Namespace string
	Revision  int
	IsUpgrade bool
	// TillerTime is set for a release that was converted from Helm 2. It is .Release.Time, in Unix nanoseconds.
	TillerTime int64
}

// Capabilities is what templates see as .Capabilities.
type Capabilities struct {
	KubeVersion string
	Major       string
	Minor       string
	APIVersions []string
}

// Previous is the revision that stands in the cluster.
type Previous struct {
	// Manifest is the stored manifest followed by the stored hooks, separated by "---".
	Manifest string
	Values   map[string]any
	Release  Release
	// Capabilities is nil when they are not known.
	Capabilities *Capabilities
	// SameChart says that the revision is known to come from the same chart content.
	SameChart bool
	// Foreign says that the revision was not rendered from Input.Held, because helm or a
	// rollback made it. What stands in Manifest then wins over the table.
	Foreign bool
	// Overwritten says that helm made the revision on top of skeg's. Manifest and Foreign are then those of
	// skeg's last one, whose generated values come back.
	Overwritten bool
}

// Lookup reads an object, or a list when name is empty, as the template function does.
// An object that does not exist is an empty map and no error. A nil Lookup means no cluster.
type Lookup func(ctx context.Context, apiVersion, kind, namespace, name string) (map[string]any, error)

// Output is a finished render.
type Output struct {
	// Files maps each template's path to its text, as Helm's engine returns it, without NOTES.
	Files map[string]string
	Notes string
	// Chart is the chart as Helm stores it in a release record.
	Chart *chart.Chart
	// Held must be stored before the first write.
	Held stablevalues.Table
	// Alternate is Files with every freshly drawn value different, or nil when none was drawn.
	Alternate map[string]string
	// Secrets lists generated and held values and what lookup read from Secrets, for redaction.
	Secrets  []string
	Findings []plan.Finding
	// Losses lists the passwords that would not stay. Each is also an error among the Findings.
	Losses []stablevalues.Loss
	// Rotated lists what Input.Rotate or a renewal replaced.
	Rotated []stablevalues.Entry

	UsedLookup bool
	// MadeUpValues says that the output depends on a random, crypto or time function.
	MadeUpValues bool
}

// File is one file of a chart's crds/ folder.
type File struct {
	Name string
	Data []byte
}
