package engine

import (
	"slices"

	"github.com/skeg-dev/skeg/internal/diff"
	"github.com/skeg-dev/skeg/internal/manifest"
)

// droppedAccount returns both names of a pod template's account, if the chart no longer sets it. The server copies
// serviceAccountName to its old alias, which nobody owns, and would fill it in again from there after an apply.
func droppedAccount(previous, object manifest.Object, owners diff.Owners) []diff.Path {
	var pod diff.Path
	switch id := object.ID(); {
	case id.Group == "apps", id.IsCore("ReplicationController"):
		pod = diff.Fields("spec", "template", "spec")
	case id.Group == "batch" && id.Kind == "CronJob":
		pod = diff.Fields("spec", "jobTemplate", "spec", "template", "spec")
	default:
		return nil
	}
	names := []diff.Path{pod.Field("serviceAccountName"), pod.Field("serviceAccount")}
	sets := func(in manifest.Object) bool {
		return slices.ContainsFunc(names, func(name diff.Path) bool {
			account, _ := name.Get(in.Object)
			return account != nil && account != ""
		})
	}
	if !sets(previous) || sets(object) || owners.Other(names[0]) != "" || owners.Other(names[1]) != "" {
		return nil
	}
	return names
}
