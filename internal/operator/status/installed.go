package status

import (
	"slices"
	"strings"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/phrase"
)

const inventoryLimit = 500

// SetIdentity names the release that the resource has installed, which is the one that its deletion uninstalls.
func SetIdentity(release *v1.HelmRelease, identity helmrelease.Identity) {
	release.Status.ReleaseName = identity.ReleaseName
	release.Status.TargetNamespace = identity.TargetNamespace
	release.Status.StorageNamespace = identity.StorageNamespace
}

// SetInventory lists a release's objects in its status, which outlives the records when their namespace is deleted.
func SetInventory(release *v1.HelmRelease, objects []manifest.ID) {
	var outside, inside []string
	for _, id := range objects {
		entry := strings.Join([]string{id.Group, id.Kind, id.Namespace, id.Name}, "/")
		if id.Namespace == release.Status.StorageNamespace {
			inside = append(inside, entry)
		} else {
			outside = append(outside, entry)
		}
	}
	slices.Sort(outside)
	slices.Sort(inside)
	// The limit drops those first that would be deleted with the namespace anyway.
	entries := slices.Compact(slices.Concat(outside, inside))
	release.Status.Inventory = entries[:min(len(entries), inventoryLimit)]
}

// Inventory returns the objects in status.inventory.
func Inventory(release *v1.HelmRelease) []manifest.ID {
	ids := make([]manifest.ID, len(release.Status.Inventory))
	for i, entry := range release.Status.Inventory {
		parts := append(strings.SplitN(entry, "/", 4), "", "", "")
		ids[i] = manifest.ID{Group: parts[0], Kind: parts[1], Namespace: parts[2], Name: parts[3]}
	}
	return ids
}

// DescribeInventory names the first few objects in status.inventory.
func DescribeInventory(release *v1.HelmRelease) string {
	var names []string
	for _, id := range Inventory(release) {
		names = append(names, id.String())
	}
	return phrase.List(names, 5)
}
