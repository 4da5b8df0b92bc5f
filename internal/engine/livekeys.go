package engine

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/render"
	"github.com/skeg-dev/skeg/internal/engine/backup"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/diff"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// liveKeys returns the keys of a Secret or ConfigMap whose right value is the live one, whatever the manifest says.
// That may be the only copy of a credential.
func (o *objectPlanner) liveKeys(object manifest.Object, live *unstructured.Unstructured, owners diff.Owners) (paths []diff.Path) {
	id := object.ID()
	declared := manifest.Data(object.Unstructured)
	data := manifest.Data(live)
	last := o.stored.Latest.Data(id)
	deployed := o.stored.Deployed.Data(id)
	for _, key := range slices.Sorted(maps.Keys(declared)) {
		path := diff.Fields("data", key)
		value := data[key]
		if manifest.IsBlank(value) || value == declared[key] {
			continue
		}
		// A value that an earlier revision wrote is the chart's to empty or replace.
		edited := value != last[key] && value != deployed[key]
		writer := owners.Other(path)
		filled := manifest.IsBlank(declared[key]) && edited && (id.IsCore("Secret") || (writer != "" && !diff.ByHand(writer)))
		restored := writer == backup.RestoreManager && (declared[key] == last[key] || declared[key] == deployed[key])
		// A rollback does not render, so the chart cannot read anything back.
		rolledOver := o.result.Action == plan.ActionRollback &&
			((edited && o.mayBeLookedUp(id)) || slices.Contains(o.stored.State.ReadBack, manifest.DataKey{ID: id, Key: key}))
		if filled || restored || rolledOver || slices.Contains(o.readBack, manifest.DataKey{ID: id, Key: key}) {
			paths = append(paths, path)
		}
	}
	return paths
}

// restoredKeys reports the keys that differ from the manifest because `skeg restore` wrote them.
func restoredKeys(object manifest.Object, ignored []diff.Path, owners diff.Owners) (findings []plan.Finding) {
	for _, path := range ignored {
		if declared, _ := path.Get(object.Object); declared != "" && owners.Other(path) == backup.RestoreManager {
			findings = append(findings, finding.Warning(finding.Drifted, object.ID().String(),
				path.String()+" was brought back by `skeg restore`, and stays until the chart's value for it changes",
				"Give the value to the chart. To get the chart's value back, remove the key from the Secret."))
		}
	}
	return findings
}

// mayBeLookedUp reports whether the chart asked for one of its own objects. Where that is not known, it may have for a Secret.
func (p *planner) mayBeLookedUp(id manifest.ID) bool {
	if inputs := p.stored.State.Last; inputs != nil && inputs.LookedUp != nil {
		return slices.Contains(inputs.LookedUp, id)
	}
	return id.IsCore("Secret")
}

// noteLookups stores which of its own Secrets and ConfigMaps a render asked for, and which changed keys it took from them.
func (p *planner) noteLookups(contents *manifest.Contents) (lookedUp []manifest.ID) {
	lookedUp = []manifest.ID{}
	p.state.ReadBack = nil
	for _, object := range contents.All() {
		id := object.ID()
		at := slices.IndexFunc(p.lookups, func(lookup lookupRequest) bool { return id.HasData() && lookup.covers(id) })
		if at < 0 {
			continue
		}
		lookedUp = append(lookedUp, id)
		rendered := manifest.Data(object.Unstructured)
		before := p.stored.Live().Data(id)
		for _, key := range slices.Sorted(maps.Keys(rendered)) {
			old, existed := before[key]
			changed := (existed && old != rendered[key]) || slices.Contains(p.stored.State.ReadBack, manifest.DataKey{ID: id, Key: key})
			if value, found := p.lookups[at].data[id][key]; found && value == rendered[key] && changed {
				p.state.ReadBack = append(p.state.ReadBack, manifest.DataKey{ID: id, Key: key})
			}
		}
	}
	return lookedUp
}

// findReadBack returns those of the edited keys that the chart reads back through lookup. Only the templates know,
// so it renders them against the cluster as it is. Without a render, a Secret's edited keys are all taken to be read back.
func (p *planner) findReadBack(ctx context.Context, in *Inputs, edited map[manifest.DataKey]string) (keys []manifest.DataKey, sure bool) {
	var again target
	if !in.storedOnly() {
		job := p.renderJob(in, render.Release{Revision: p.stored.Latest.Revision + 1, IsUpgrade: true})
		again, _, _ = p.renderTarget(cluster.WithReadCache(ctx, nil), in, job, p.lookup)
	}
	reproducible := again.alternate == nil && in.Release.Spec.GeneratedValues != v1.GeneratedValuesRegenerate
	for key, live := range edited {
		object, rendered := again.contents.Find(key.ID)
		value := manifest.Data(object.Unstructured)[key.Key]
		switch {
		case again.contents == nil && !key.IsCore("Secret"):
		// A chart may also trim what it reads, or render the object only while it is missing.
		case !rendered, value == live, reproducible && value != p.stored.Latest.Data(key.ID)[key.Key]:
			keys = append(keys, key)
		}
	}
	return keys, again.contents != nil
}
