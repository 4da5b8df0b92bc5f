package importer

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/skeg-dev/skeg/api/v1"
)

// keepVersionLabels deals with the digest, commit or generation that Flux adds to a chart's version, and skeg does not.
// Most charts put their version in a label, often in pod templates, so patches keep those labels as they are.
func (d *draft) keepVersionLabels(ctx context.Context, field, storage string) {
	const risk = "Flux adds build metadata to the chart's version and skeg does not, so labels change and pods may restart once"
	records, err := d.standingRecords(ctx, storage, []string{d.spec.ReleaseName})
	if err != nil || len(records) == 0 || d.spec.KubeConfig != nil {
		d.note(field, "%s; an import that can read the release's record keeps the labels", risk)
		return
	}
	record, contents, err := openRecord(records[0])
	if err != nil {
		d.note(field, "%s; %v", risk, err)
		return
	}
	version := record.Chart.Metadata.Version
	if !strings.Contains(version, "+") {
		return
	}
	// A label cannot hold a plus sign.
	inLabel := strings.ReplaceAll(version, "+", "_")
	type group struct{ kind, patch string }
	var groups []group
	names := map[group][]string{}
	for _, stored := range contents.Objects {
		if labels := labelsWith(stored.Object, inLabel); len(labels) > 0 {
			patch, _ := encodeYAML(labels)
			same := group{stored.GetKind(), string(patch)}
			if names[same] == nil {
				groups = append(groups, same)
			}
			names[same] = append(names[same], regexp.QuoteMeta(stored.GetName()))
		}
	}
	for _, same := range groups {
		target := &v1.Selector{Kind: same.kind, Name: strings.Join(names[same], "|")}
		d.spec.Patches = append(d.spec.Patches, v1.Patch{Target: target, Patch: same.patch})
	}
	if len(groups) > 0 {
		d.note(field, "Flux made the chart's version %s; the last %d patches keep that in labels, so that no pod restarts; remove them with the next upgrade", version, len(groups))
	}
}

// labelsWith returns the part of an object that consists of the labels whose value has a text in it.
func labelsWith(object map[string]any, text string) map[string]any {
	part := map[string]any{}
	for key, value := range object {
		nested, _ := value.(map[string]any)
		if slices.Contains([]string{"labels", "matchLabels"}, key) {
			nested = maps.Clone(nested)
			maps.DeleteFunc(nested, func(_ string, label any) bool {
				value, _ := label.(string)
				return !strings.Contains(value, text)
			})
		} else {
			nested = labelsWith(nested, text)
		}
		if len(nested) > 0 {
			part[key] = nested
		}
	}
	return part
}
