package operator

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/phrase"
	"github.com/skeg-dev/skeg/plan"
)

const (
	inventoryLimit = 500
	// How long a deletion that fails for a passing reason may hold up its namespace.
	namespacePatience = time.Minute
)

// markInventory lists the release's objects in status, which outlives the records when their namespace is deleted.
// Until a revision is deployed, those of the revisions before it stay listed.
func (p *reconciliation) markInventory(planned *engine.Plan) {
	status := &p.release.Status
	var entries []string
	if len(planned.Stored.State.PruneCandidates) > 0 || planned.Action != plan.ActionNone || planned.DriftReport == nil {
		entries = slices.Clone(status.Inventory)
	}
	for _, object := range planned.Objects {
		id := object.ID()
		entries = append(entries, strings.Join([]string{id.Group, id.Kind, id.Namespace, id.Name}, "/"))
	}
	// A sweep deletes what is listed here, and the state that says what is only borrowed is gone by then.
	borrowed := sets.New(planned.PendingAdoptions()...)
	entries = slices.DeleteFunc(entries, func(entry string) bool { return borrowed.Has(parseEntry(entry)) })
	// Those that would not go with the namespace come first.
	rank := func(entry string) string {
		return strconv.FormatBool(parseEntry(entry).Namespace == status.StorageNamespace) + entry
	}
	slices.SortFunc(entries, func(a, b string) int { return strings.Compare(rank(a), rank(b)) })
	entries = slices.Compact(entries)
	status.Inventory = entries[:min(len(entries), inventoryLimit)]
}

func parseEntry(entry string) manifest.ID {
	parts := append(strings.SplitN(entry, "/", 4), "", "", "")
	return manifest.ID{Group: parts[0], Kind: parts[1], Namespace: parts[2], Name: parts[3]}
}

func (p *reconciliation) inventory() []manifest.ID {
	ids := make([]manifest.ID, len(p.release.Status.Inventory))
	for i, entry := range p.release.Status.Inventory {
		ids[i] = parseEntry(entry)
	}
	return ids
}

func (p *reconciliation) describeInventory() string {
	var names []string
	for _, id := range p.inventory() {
		names = append(names, id.String())
	}
	return phrase.List(names, 5)
}

// ownEnding is ending for the resource's own namespace.
func (p *reconciliation) ownEnding(ctx context.Context) (since time.Time, ending bool) {
	return p.ending(ctx, p.engine.Reader(), p.release.Namespace)
}

// storageEnding is ending for the namespace of the records. A cluster that cannot be asked is left to the plan.
func (p *reconciliation) storageEnding(ctx context.Context) (since time.Time, ending bool) {
	there, err := p.engine.Destination(ctx, p.release)
	if err != nil {
		return time.Time{}, false
	}
	return p.ending(ctx, there.Reader, p.release.Status.StorageNamespace)
}

// ending reports whether a namespace is being deleted or gone, and since when.
func (p *reconciliation) ending(ctx context.Context, client *cluster.Client, name string) (since time.Time, ending bool) {
	namespace, err := client.Core.Namespaces().Get(ctx, name, metav1.GetOptions{})
	if err == nil && namespace.DeletionTimestamp != nil {
		return namespace.DeletionTimestamp.Time, true
	}
	return p.release.DeletionTimestamp.Time, apierrors.IsNotFound(err)
}

// sweep removes what a release has outside its storage namespace, which takes the rest with it.
func (p *reconciliation) sweep(ctx context.Context, since time.Time) (gone bool, err error) {
	kept, err := p.engine.Sweep(ctx, p.release, p.inventory())
	p.announceKept(kept)
	if err != nil && !apierrors.IsForbidden(err) && time.Since(since) < namespacePatience {
		return false, err
	}
	if err != nil {
		p.letGo(err.Error())
	}
	return true, nil
}

func (p *reconciliation) letGo(cause string) {
	p.recordEvent(corev1.EventTypeWarning, "Abandoned",
		fmt.Sprintf("gave up the uninstall, because its namespace is being deleted and %s; these may remain: %s", cause, p.describeInventory()))
}

func (p *reconciliation) announceKept(changes []plan.Change) {
	for _, change := range changes {
		if change.Op == plan.OpKeep {
			p.recordEvent(corev1.EventTypeNormal, "Kept", fmt.Sprintf("kept %s %s: %s", change.Kind, change.Name, change.Reason))
		}
	}
}
