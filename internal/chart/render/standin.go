package render

import (
	"context"
	"path"

	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
)

// WithStandIns runs the templates once, with stand-ins for generated values and without the chart's schema.
// Only Files and Notes are set. They and the error are for comparing with a real render, and must never be applied or shown.
func WithStandIns(ctx context.Context, in Input, lookup Lookup) (*Output, error) {
	t, err := loadTemplates(in, newLookups(lookup))
	if err != nil {
		return nil, err
	}
	files, err := stablevalues.StandIns(stablevalues.Job{
		Chart: func(pass *stablevalues.Pass) (map[string]string, error) { return t.run(ctx, pass) }, Held: in.Held, Now: in.Now,
	})
	return &Output{Files: withoutNotes(files), Notes: files[path.Join(t.chart.Name(), "templates", "NOTES.txt")]}, err
}
