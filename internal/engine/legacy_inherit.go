package engine

import (
	"bytes"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	chartcommon "helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/release/common"

	"github.com/skeg-dev/skeg/internal/chart/source/chartfs"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/helmrelease/fluxv1"
	"github.com/skeg-dev/skeg/internal/yamltext"
)

const maxDefaultValues = 32 << 20

// inherit reports whether the latest revision, which skeg did not make, is where the old operator would have stopped too.
func (p *planner) inherit(ctx context.Context, old *fluxv1.HelmRelease, in *Inputs) (stands bool, err error) {
	const remedy = "Change the chart, the values or the spec."
	inherited := storage.Inherited{Record: p.stored.Latest.UID, Inputs: in.Digest()}
	if known := p.stored.State.Inherited; known != nil && known.Record == inherited.Record {
		return *known == inherited && p.stored.Latest.Status == common.StatusDeployed, nil
	}
	same, err := p.madeFrom(ctx, p.stored.Latest.Revision, old, in)
	tried := old.Status.ObservedGeneration == old.Generation
	switch headers := p.stored.Headers; {
	case err != nil:
		return false, err
	case same && p.stored.Latest.Status == common.StatusDeployed:
		_, secretPaths := in.Layers.Flat()
		p.state.SecretPaths = slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.state.SecretPaths, secretPaths))))
		p.state.Inherited = &inherited
		p.stateChanged = true
		return true, nil
	case same && tried && p.stored.Latest.Status == common.StatusFailed && p.stored.Deployed != nil:
		p.block(finding.RetriesExhausted,
			fmt.Sprintf("this declaration failed as revision %d and is not tried again", p.stored.Latest.Revision), remedy)
	case tried && old.OutOfRetries() && len(headers) > 1:
		failed := headers[len(headers)-2].Revision
		if same, err = p.madeFrom(ctx, failed, old, in); same {
			p.block(finding.RetriesExhausted, fmt.Sprintf("this declaration failed as revision %d, was rolled back and is not tried again",
				failed), remedy)
		}
	}
	return p.blocked(), err
}

// madeFrom reports whether a revision has the declared values and chart, as far as its record shows.
func (p *planner) madeFrom(ctx context.Context, revision int, old *fluxv1.HelmRelease, in *Inputs) (bool, error) {
	record, err := p.store.Get(ctx, revision)
	if err != nil {
		return false, err
	}
	declared, _ := in.Layers.Flat()
	if len(declared)+len(record.Config) > 0 && !reflect.DeepEqual(declared, record.Config) {
		return false, nil
	}
	files, err := in.Chart.Files()
	if err != nil {
		return false, stageError(StageSource, err)
	}
	metadata, err := chartfs.Files(files).Metadata()
	if err != nil {
		return false, stageError(StageSource, err)
	}
	// Helm stores other default values than the chart's when it reuses or imports some.
	rewritten := old.ReusesValues() || slices.ContainsFunc(metadata.Dependencies, func(d *chart.Dependency) bool {
		return len(d.ImportValues) > 0
	})
	return sameMetadata(record.Chart.Metadata, metadata) && sameFiles(record.Chart, files) &&
		(rewritten || sameDefaults(record.Chart.Values, files, len(metadata.Dependencies) > 0)), nil
}

// sameMetadata allows for Helm, which drops disabled dependencies and renames the others to their aliases.
func sameMetadata(stored, declared *chart.Metadata) bool {
	for _, used := range stored.Dependencies {
		if !slices.ContainsFunc(declared.Dependencies, func(d *chart.Dependency) bool {
			return (d.Name == used.Name || d.Alias == used.Name) && d.Version == used.Version
		}) {
			return false
		}
	}
	return stored.Name == declared.Name && stored.Version == declared.Version && stored.AppVersion == declared.AppVersion
}

// sameFiles compares all templates, and the other files that both have. A record holds no subcharts.
func sameFiles(stored *chart.Chart, files chartfs.Files) bool {
	templates := 0
	for _, file := range files {
		if strings.HasPrefix(file.Name, "templates/") {
			templates++
		}
	}
	missing := func(file *chartcommon.File) bool { _, found := files.Get(file.Name); return !found }
	differs := func(file *chartcommon.File) bool {
		data, found := files.Get(file.Name)
		return found && file.Name != "requirements.lock" && !bytes.Equal(data, file.Data)
	}
	return templates == len(stored.Templates) && !slices.ContainsFunc(stored.Templates, missing) &&
		!slices.ContainsFunc(slices.Concat(stored.Templates, stored.Files), differs)
}

// sameDefaults allows for Helm, which adds the dependencies' default values to those that it stores.
func sameDefaults(stored map[string]any, files chartfs.Files, hasDependencies bool) bool {
	data, _ := files.Get("values.yaml")
	documents, err := yamltext.NewBudget(maxDefaultValues).Parse(data)
	if err != nil {
		return false
	}
	var declared map[string]any
	if len(documents) > 0 {
		declared, _ = documents[0].Value.(map[string]any)
	}
	return within(declared, stored) && (hasDependencies || within(stored, declared))
}

// within reports whether whole has each of part's values, nulls aside.
func within(part, whole map[string]any) bool {
	for key, value := range part {
		if inner, isMap := value.(map[string]any); isMap {
			if other, _ := whole[key].(map[string]any); !within(inner, other) {
				return false
			}
		} else if value != nil && !reflect.DeepEqual(value, whole[key]) {
			return false
		}
	}
	return true
}
