package preflight

import (
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// Cascade judges all the deletions of one plan together, by what the garbage collector would take with them.
type Cascade struct {
	// Guard's Doomed holds for what goes whatever is decided here.
	Guard DataGuard
	// Readers look for data and its owners.
	Readers Readers
	Release manifest.Release
	// Dropped go for good. Replaced are recreated or are hooks, and only their dependents are judged.
	Dropped, Replaced []*unstructured.Unstructured
	// Kept are the release's objects that the plan promises to leave.
	Kept []*unstructured.Unstructured

	data []*dependent
	// unlisted holds the namespaces whose claims may not be listed, and "" if not all may.
	unlisted sets.Set[string]
}

// Verdicts is the outcome of a [Cascade].
type Verdicts struct {
	// Losses has the deletions that must not happen.
	Losses map[manifest.ID]Loss
	// Taken has, for each of the others, the data that goes with it by consent.
	Taken map[manifest.ID][]manifest.ID
	// Unchecked says that some deletion was let through although the claims could not be traced.
	Unchecked bool
}

// Loss is why a deletion must not happen.
type Loss struct {
	Reason string
	// Consent is what spec.allowDataLoss would have to name.
	Consent []manifest.ID
	// Owned says that dependents are among it, and Unseen that they could not be looked for.
	Owned, Unseen bool
}

// Judge spares deletions until the rest lose nothing. Sparing one can endanger more: a claim that is kept needs its volume.
func (c *Cascade) Judge(ctx context.Context) (Verdicts, error) {
	doomed := sets.New[manifest.ID]()
	for _, live := range slices.Concat(c.Dropped, c.Replaced) {
		doomed.Insert(manifest.IDOf(live))
	}
	if err := c.findData(ctx, doomed); err != nil {
		return Verdicts{}, err
	}
	spared := map[manifest.ID]Loss{}
	for {
		verdicts, err := c.judgeOnce(ctx, doomed)
		if err != nil || len(verdicts.Losses) == 0 {
			verdicts.Losses = spared
			return verdicts, err
		}
		maps.Copy(spared, verdicts.Losses)
		doomed.Delete(slices.Collect(maps.Keys(verdicts.Losses))...)
	}
}

// findData lists what holds data and has an owner, wherever the doomed objects can own something.
func (c *Cascade) findData(ctx context.Context, doomed sets.Set[manifest.ID]) error {
	c.unlisted = sets.New[string]()
	namespaces := sets.New[string]()
	for id := range doomed {
		namespaces.Insert(id.Namespace)
	}
	reader, err := newOwnerReader(ctx, c.Readers)
	if err != nil {
		return err
	}
	heads := slices.Clone(c.Kept)
	// The whole cluster sorts first, and makes the lists of single namespaces needless.
	for _, namespace := range sets.List(namespaces) {
		for _, kind := range dataKinds(namespace) {
			owned, err := reader.listOwned(ctx, kind, namespace)
			if err != nil && !apierrors.IsForbidden(err) {
				return fmt.Errorf("list the objects of kind %s, to see what a deletion takes with it: %w", kind.Kind, err)
			}
			if heads = append(heads, owned...); err != nil && kind == claimKind() {
				c.unlisted.Insert(namespace)
			}
		}
		if namespace == "" && !c.unlisted.Has("") {
			break
		}
	}
	seen := sets.New[manifest.ID]()
	c.data, err = reader.trace(ctx, slices.DeleteFunc(heads, func(head *unstructured.Unstructured) bool {
		defer seen.Insert(manifest.IDOf(head))
		return seen.Has(manifest.IDOf(head))
	}))
	return err
}

func dataKinds(namespace string) []schema.GroupKind {
	if namespace != "" {
		return []schema.GroupKind{claimKind()}
	}
	return []schema.GroupKind{claimKind(), {Kind: "PersistentVolume"}, {Kind: "Namespace"}, manifest.CRDID("").GroupKind()}
}

// toll is what one round finds to go with the deletions.
type toll struct {
	// refused and consented are by the deletion that causes them.
	refused, consented map[manifest.ID][]manifest.ID
	// doubtful has an owner that may not be read.
	doubtful []manifest.ID
}

func (c *Cascade) judgeOnce(ctx context.Context, doomed sets.Set[manifest.ID]) (Verdicts, error) {
	fates := newFates(func(id manifest.ID) bool { return doomed.Has(id) || c.Guard.Doomed(id) })
	collected := sets.New[manifest.ID]()
	for _, object := range c.data {
		if fate := fates.of(object); len(fate.causes) > 0 && !fate.unknown {
			collected.Insert(object.id)
		}
	}
	guard := c.Guard
	guard.Doomed = func(id manifest.ID) bool { return fates.deleted(id) || collected.Has(id) }
	toll, err := c.count(ctx, guard, fates)
	if err != nil {
		return Verdicts{}, err
	}
	verdicts := Verdicts{Losses: map[manifest.ID]Loss{}, Taken: toll.consented}
	for i, live := range slices.Concat(c.Dropped, c.Replaced) {
		id := manifest.IDOf(live)
		if !doomed.Has(id) {
			continue
		}
		loss, checked := c.throughDependents(live, toll)
		if i < len(c.Dropped) {
			if own := guard.Loss(ctx, live); own != "" {
				loss.Reason = own
				loss.Consent = append([]manifest.ID{id}, loss.Consent...)
				loss.Owned = false
			}
		}
		if loss.Reason != "" {
			verdicts.Losses[id] = loss
		}
		verdicts.Unchecked = verdicts.Unchecked || !checked
	}
	return verdicts, nil
}

func (c *Cascade) count(ctx context.Context, guard DataGuard, fates fates) (toll, error) {
	result := toll{refused: map[manifest.ID][]manifest.ID{}, consented: map[manifest.ID][]manifest.ID{}}
	for _, object := range c.data {
		fate := fates.of(object)
		if fates.deleted(object.id) || (len(fate.causes) == 0 && !fate.unknown) {
			continue
		}
		precious, err := c.isPrecious(ctx, guard, object, fate)
		if err != nil {
			return toll{}, err
		}
		if precious && len(fate.causes) == 0 {
			result.doubtful = append(result.doubtful, object.id)
		}
		for _, cause := range fate.causes {
			if precious {
				result.refused[cause] = append(result.refused[cause], object.id)
			} else {
				result.consented[cause] = append(result.consented[cause], object.id)
			}
		}
	}
	return result, nil
}

// isPrecious reports whether nobody agreed to lose an object that would be collected.
func (c *Cascade) isPrecious(ctx context.Context, guard DataGuard, object *dependent, fate fate) (bool, error) {
	namespace := manifest.ID{Kind: "Namespace", Name: object.id.Namespace}
	switch {
	case guard.allows(object.id), guard.allows(namespace) && guard.Doomed(namespace):
		return false, nil
	case slices.Contains(c.Kept, object.head), manifest.KeepReason(object.head, guard.Uninstall) != "":
		return true, nil
	case object.id.GroupKind() == claimKind():
		// An uninstall is consent for the claims of the release's own objects, and not for those of other people's under its CRD.
		foreign := manifest.OfARelease(object.head) && !c.Release.Owns(object.head)
		return !guard.Uninstall || foreign || slices.ContainsFunc(fate.causes, manifest.ID.IsCRD), nil
	}
	live, err := readAs(c.Readers, func(client *cluster.Client) (*unstructured.Unstructured, error) {
		live, _, err := client.Find(ctx, object.id, "")
		return live, err
	})
	if apierrors.IsForbidden(err) {
		return true, nil
	}
	return live != nil && guard.Loss(ctx, live) != "", err
}

// throughDependents returns what is lost by ownership. Where that cannot be seen, the kinds that are known
// to own claims are taken to do so, and any other is let through unchecked.
func (c *Cascade) throughDependents(live *unstructured.Unstructured, toll toll) (loss Loss, checked bool) {
	id := manifest.IDOf(live)
	if refused := toll.refused[id]; len(refused) > 0 {
		return Loss{Reason: Describe(refused) + " would be garbage-collected with it", Consent: refused, Owned: true}, true
	}
	doubtful := slices.DeleteFunc(slices.Clone(toll.doubtful), func(data manifest.ID) bool {
		return id.Namespace != "" && data.Namespace != id.Namespace
	})
	unlisted := c.unlisted.Has(id.Namespace)
	if c.Guard.Uninstall || (!unlisted && len(doubtful) == 0) {
		return Loss{}, true
	}
	if claims := slices.DeleteFunc(claimsDeletedWith(live), c.Guard.allows); unlisted && len(claims) > 0 {
		return Loss{Reason: "its retention policy would delete " + Describe(claims), Consent: claims, Owned: true}, true
	}
	switch {
	case !id.IsCustom():
		return Loss{}, false
	case unlisted:
		return Loss{Reason: "skeg may not list PersistentVolumeClaims, and so cannot tell whether some would go with it", Unseen: true}, true
	}
	reason := "skeg may not read the owners of " + Describe(doubtful) + ", and so cannot tell what would go with it"
	return Loss{Reason: reason, Consent: doubtful, Unseen: true}, true
}
