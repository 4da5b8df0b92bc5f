package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/release/common"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/engine/preflight"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/diff"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// checkVolumes blocks a revision whose writes part a workload from its data: by new names, or by scaling down.
func (o *objectPlanner) checkVolumes(ctx context.Context) error {
	if o.stored.Latest == nil {
		findings, err := o.dataGuard().UnusedClaims(ctx, o.claimReaders, o.state.Claims, bare(o.target.contents))
		o.findings = append(o.findings, findings...)
		return err
	}
	succession := preflight.Succession{Settled: bare(o.stored.Deployed.Objects()), Planned: bare(o.target.contents)}
	if o.stored.Deployed == nil || o.stored.Latest.Revision != o.stored.Deployed.Revision {
		succession.Unfinished = bare(o.stored.Latest.Contents)
	}
	for _, hook := range o.target.contents.Hooks {
		if o.runsHooks() {
			succession.Hooks = append(succession.Hooks, hook.Unstructured)
		}
	}
	if err := o.addFormerObjects(ctx, &succession); err != nil {
		return err
	}
	if err := o.addOwnedStatefulSets(ctx, &succession); err != nil {
		return err
	}
	findings, err := o.dataGuard().ReplacedVolumes(ctx, o.claimReaders, succession)
	if err != nil {
		return err
	}
	for _, write := range o.state.Operation.Writes {
		object, declared := o.target.contents.Find(write.ID)
		if !declared || write.UID == "" || !preflight.DeletesClaimsWhenScaled(object.Unstructured) {
			continue
		}
		live, _, err := o.client.Find(ctx, write.ID, "")
		if err != nil {
			return fmt.Errorf("read %s: %w", write.ID, err)
		}
		lost, err := o.scaleLoss(ctx, live, object, write.IgnoredFields)
		if err != nil {
			return err
		}
		findings = append(findings, lost...)
	}
	for _, found := range findings {
		if o.result.Action == plan.ActionRollback {
			found.Remedy += " Where no operator manages the release, give that spec to `skeg rollback` with -f."
		}
		o.findings = append(o.findings, found)
	}
	return nil
}

func (o *objectPlanner) addFormerObjects(ctx context.Context, succession *preflight.Succession) error {
	if !succession.AddsClaims() {
		return nil
	}
	for _, header := range slices.Backward(o.stored.Headers) {
		if header.Status != common.StatusSuperseded {
			continue
		}
		former, err := o.stored.Revision(ctx, header)
		// A record that is damaged must not hold up every later upgrade.
		if err != nil && (ctx.Err() != nil || cluster.IsTransient(err)) {
			return err
		}
		succession.Former = append(succession.Former, bare(former.Objects())...)
	}
	return nil
}

// bare returns the ordinary objects of contents that may be nil.
func bare(contents *manifest.Contents) (objects []*unstructured.Unstructured) {
	if contents != nil {
		for _, object := range contents.Objects {
			objects = append(objects, object.Unstructured)
		}
	}
	return objects
}

// scaleLoss guards the claims of the pods that a write takes from a StatefulSet.
func (o *objectPlanner) scaleLoss(
	ctx context.Context, live *unstructured.Unstructured, object manifest.Object, ignored []diff.Path,
) ([]plan.Finding, error) {
	if live == nil || !preflight.DeletesClaimsWhenScaled(object.Unstructured) {
		return nil, nil
	}
	_, declared := replicas().Get(object.Object)
	if previous, known := o.stored.Live().Objects().Find(object.ID()); known && !declared {
		_, declared = replicas().Get(previous.Object)
	}
	planned := diff.Keeping(object.Unstructured, live, ignored)
	if count, scaled := replicas().Get(live.Object); scaled && !declared {
		// A count that the chart never set is someone else's, and stays.
		replicas().Set(planned.Object, count)
	}
	return o.dataGuard().ScaleLoss(ctx, o.claimReaders(live.GetNamespace()), live, planned)
}

// addOwnedStatefulSets covers a renamed custom resource. Its controller names the StatefulSets after it, and so their claims.
func (o *objectPlanner) addOwnedStatefulSets(ctx context.Context, succession *preflight.Succession) error {
	heirs := map[manifest.ID][]string{}
	for _, write := range o.state.Operation.Writes {
		if kind := write.ID; write.Op == plan.OpCreate && kind.IsCustom() && kind.Namespace != "" {
			kind.Name = ""
			heirs[kind] = append(heirs[kind], write.Name)
		}
	}
	heirsOf := func(id manifest.ID) []string {
		return heirs[manifest.ID{Group: id.Group, Kind: id.Kind, Namespace: id.Namespace}]
	}
	renamed := map[string][]manifest.ID{}
	for _, object := range succession.Settled {
		id := manifest.IDOf(object)
		if _, stays := o.target.contents.Find(id); !stays && len(heirsOf(id)) > 0 {
			renamed[id.Namespace] = append(renamed[id.Namespace], id)
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(renamed)) {
		owned, err := o.claimReaders(namespace).StatefulSetsOf(ctx, renamed[namespace])
		if err != nil && !apierrors.IsForbidden(err) {
			return fmt.Errorf("find the StatefulSets of %s: %w", renamed[namespace][0], err)
		}
		for _, owner := range renamed[namespace] {
			for _, set := range owned[owner] {
				succession.Settled = append(succession.Settled, set)
				for _, heir := range heirsOf(owner) {
					next := set.DeepCopy()
					next.SetName(renameWithin(set.GetName(), owner.Name, heir))
					succession.Planned = append(succession.Planned, next)
				}
			}
		}
	}
	return nil
}

// renameWithin replaces a whole part of a name with dashes, such as db in prometheus-db.
func renameWithin(name, part, by string) string {
	return strings.Trim(strings.Replace("-"+name+"-", "-"+part+"-", "-"+by+"-", 1), "-")
}

// claimReaders falls back on skeg's own rights, but not to tell a tenant of claims in a namespace that it merely names.
func (p *planner) claimReaders(namespace string) preflight.Readers {
	if p.engine.IsTenant(p.release.Namespace) && namespace != p.release.Namespace {
		return preflight.Readers{p.client}
	}
	return p.dataReaders()
}

// dataReaders look for the data that a plan endangers. An account with the least rights sees little of that.
func (p *planner) dataReaders() preflight.Readers {
	return slices.Compact(preflight.Readers{p.client, p.engine.Reader()})
}
