package engine

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/kube/diff"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// drops returns the fields that the chart no longer has, and that an apply would leave.
// After a revision that did not finish, the object may have those of either manifest.
func (p *planner) drops(object manifest.Object, live *unstructured.Unstructured, owners diff.Owners) (paths []diff.Path) {
	for _, stored := range slices.Compact([]*storage.Revision{p.stored.Latest, p.stored.Deployed}) {
		if previous, known := stored.Objects().Find(object.ID()); known {
			paths = slices.Concat(paths, droppedSecretKeys(previous, object, live, owners), droppedAccount(previous, object, owners))
		}
	}
	// An earlier unfinished revision, whose manifest is neither of those, may have set the account.
	account := droppedAccount(manifest.Object{Unstructured: live}, object, owners)
	if len(paths) == 0 && len(account) > 0 && slices.ContainsFunc(diff.Surplus(object.Unstructured, live, owners), account[0].Overlaps) {
		return account
	}
	return paths
}

// droppedSecretKeys finds keys that the chart no longer has and that nobody owns, as after helm applied them as stringData.
func droppedSecretKeys(previous, object manifest.Object, live *unstructured.Unstructured, owners diff.Owners) []diff.Path {
	if !object.ID().IsCore("Secret") {
		return nil
	}
	var dropped []diff.Path
	for _, difference := range diff.Compare(previous.Unstructured, object.Unstructured) {
		path := difference.Path
		if _, stays := path.Get(live.Object); stays && difference.After == nil && len(path) == 2 && path.Within(diff.Fields("data")) &&
			owners.Other(path) == "" {
			dropped = append(dropped, path)
		}
	}
	return dropped
}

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
