package render

import (
	"context"
	"errors"
	"maps"
	"path"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
)

// Render renders a chart as Helm does, except that generated values stay what they were.
func Render(ctx context.Context, in Input, lookup Lookup) (*Output, error) {
	if in.Regenerate && in.Rotate != nil {
		return nil, errors.New("nothing to rotate: with generatedValues set to Regenerate, every upgrade draws new values")
	}
	cluster := newLookups(lookup)
	t, job, err := prepare(ctx, in, cluster)
	if err != nil {
		return nil, err
	}
	result, err := stablevalues.Resolve(job)
	if err := cluster.explain(ctx, err); err != nil {
		return nil, err
	}
	out := &Output{
		Files:        withoutNotes(result.Files),
		Notes:        result.Files[path.Join(t.chart.Name(), "templates", "NOTES.txt")],
		Chart:        t.chart,
		Alternate:    withoutNotes(result.Alternate),
		Secrets:      sortedSet(slices.Concat(result.Secrets, cluster.secrets)),
		Findings:     result.Findings,
		Losses:       result.Losses,
		Rotated:      result.Rotated,
		UsedLookup:   t.usedLookup,
		MadeUpValues: result.MadeUp,
	}
	if !in.Regenerate {
		out.Held = result.Held
	}
	return out, nil
}

// prepare loads and checks the chart, and describes the render to package generated.
func prepare(ctx context.Context, in Input, cluster *lookups) (*templates, stablevalues.Job, error) {
	t, err := loadTemplates(in, cluster)
	if err != nil {
		return nil, stablevalues.Job{}, err
	}
	if err := t.validate(); err != nil {
		return nil, stablevalues.Job{}, err
	}
	job := stablevalues.Job{
		Chart:         func(pass *stablevalues.Pass) (map[string]string, error) { return t.run(ctx, pass) },
		HasGenerators: t.calls.generator,
		Namespace:     in.Release.Namespace,
		Now:           in.Now,
		Revision:      in.Release.Revision,
	}
	if job.Now.IsZero() {
		job.Now = time.Now()
	}
	if in.Regenerate {
		return t, job, nil
	}
	offline := in
	offline.Release.Revision = 1
	offline.Release.IsUpgrade = false
	job.Held = in.Held
	job.Rotate = in.Rotate
	job.Offline = lazyChart(ctx, offline, newLookups(nil))
	job.Previous = previousRevision(ctx, in, cluster)
	job.Live = func(apiVersion, kind, namespace, name string) (map[string]any, error) {
		return cluster.get(ctx, lookupKey{apiVersion, kind, namespace, name})
	}
	return t, job, nil
}

func previousRevision(ctx context.Context, in Input, cluster *lookups) *stablevalues.Revision {
	previous := in.Previous
	if previous == nil {
		return nil
	}
	earlier := in
	earlier.Values = previous.Values
	earlier.Release = previous.Release
	if previous.Capabilities != nil {
		earlier.Capabilities = *previous.Capabilities
	}
	return &stablevalues.Revision{
		Manifest:    previous.Manifest,
		Chart:       lazyChart(ctx, earlier, cluster),
		SameChart:   previous.SameChart,
		SameValues:  len(previous.Values)+len(in.Values) == 0 || reflect.DeepEqual(previous.Values, in.Values),
		Foreign:     previous.Foreign,
		Overwritten: previous.Overwritten,
	}
}

// lazyChart loads the chart only if it is run, which most renders never need.
func lazyChart(ctx context.Context, in Input, cluster *lookups) stablevalues.Chart {
	load := sync.OnceValues(func() (*templates, error) { return loadTemplates(in, cluster) })
	return func(pass *stablevalues.Pass) (map[string]string, error) {
		t, err := load()
		if err != nil {
			return nil, err
		}
		return t.run(ctx, pass)
	}
}

func withoutNotes(files map[string]string) map[string]string {
	files = maps.Clone(files)
	maps.DeleteFunc(files, func(name, _ string) bool { return stablevalues.IsNotes(name) })
	return files
}
