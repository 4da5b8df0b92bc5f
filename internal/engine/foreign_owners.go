package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/engine/ownership"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/helmrelease/fluxv1"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/plan"
)

// foreignOwners collects other controllers' marks from the objects that a plan reads anyway.
type foreignOwners struct {
	mu    sync.Mutex
	marks []ownerMark
}

type ownerMark struct {
	ownership.ForeignOwner

	// within is set for a tenant, who can write any mark and must learn nothing of other namespaces by it.
	// Only a resource that deploys to this namespace then counts.
	within string
}

// recordOwners notes the marks on a live object, which may be nil. It may be called concurrently.
func (p *planner) recordOwners(live *unstructured.Unstructured) {
	if live != nil {
		p.noteMarks(live, cmp.Or(live.GetNamespace(), p.release.Namespace))
	}
}

func (p *planner) noteMarks(object *unstructured.Unstructured, within string) {
	if !p.engine.isConfined(p.release) {
		within = ""
	}
	seen := &p.result.foreignOwners
	for _, mark := range ownership.ForeignOwners(object) {
		// A resource of the old APIs judges those marks by their own rule.
		if mark.IsLegacy() && fluxv1.Is(p.release.APIVersion) {
			continue
		}
		seen.mu.Lock()
		if found := (ownerMark{mark, within}); !slices.Contains(seen.marks, found) {
			seen.marks = append(seen.marks, found)
		}
		seen.mu.Unlock()
	}
}

// checkForeignOwners blocks the plan while another controller manages the release. Without marks it sends no request.
// It comes last, so that a blocked plan still shows what a hand-over would change.
func (p *planner) checkForeignOwners(ctx context.Context) error {
	if p.stored.Latest != nil {
		for _, object := range p.stored.Latest.Contents.Objects {
			// A record can name any namespace.
			p.noteMarks(object.Unstructured, p.release.Namespace)
		}
	}
	marks := p.result.foreignOwners.marks
	slices.SortFunc(marks, func(a, b ownerMark) int { return cmp.Compare(a.String(), b.String()) })
	if p.isTakingOver() && slices.ContainsFunc(marks, func(mark ownerMark) bool { return mark.Group == ownership.ArgoGroup }) {
		p.checkArgoAnnotations()
	}
	for _, mark := range marks {
		if err := p.checkForeignOwner(ctx, mark); err != nil {
			return fmt.Errorf("read %s: %w", mark, err)
		}
	}
	return nil
}

func (p *planner) checkArgoAnnotations() {
	if p.result.Action == plan.ActionUninstall {
		return
	}
	for _, object := range p.result.Objects {
		p.findings = append(p.findings, ownership.ArgoAnnotations(object)...)
	}
	if work := p.result.work; work != nil && p.state.Operation != nil {
		for _, run := range p.state.Operation.Hooks {
			p.findings = append(p.findings, ownership.ArgoHook(work.Contents.Hooks[run.Hook].Object)...)
		}
	}
}

// checkForeignOwner reads as skeg itself, since a release's account seldom may read another tool's resources.
func (p *planner) checkForeignOwner(ctx context.Context, seen ownerMark) error {
	mark := seen.ForeignOwner
	scope := ownership.Scope{Namespace: seen.within}
	served, err := p.askAbout(ctx, p.engine.Reader(), mark, scope)
	if err == nil && p.release.Spec.KubeConfig != nil {
		var servedAtHome bool
		if scope.FromAfar = true; scope.Namespace != "" {
			// A tenant's kubeconfig may lead to a server that says anything.
			scope.Namespace = p.release.Namespace
		}
		servedAtHome, err = p.askAbout(ctx, p.engine.home.Reader, mark, scope)
		served = served || servedAtHome
	}
	if !served && p.isTakingOver() && !mark.IsLegacy() && !p.blocked() {
		p.findings = append(p.findings, finding.Unchecked(finding.ReleaseConflict, "",
			fmt.Sprintf("objects name %s, which is not in this cluster; if it is in another, suspend it there", mark)))
	}
	return err
}

// isTakingOver says whether mere doubt counts. Marks outlast a hand-over, so it does only until skeg has made a revision.
func (p *planner) isTakingOver() bool { return p.stored.LatestInputs() == nil }

func (p *planner) askAbout(
	ctx context.Context, client *cluster.Client, mark ownership.ForeignOwner, scope ownership.Scope,
) (served bool, err error) {
	apis, err := client.Discovery.APIs(ctx)
	if err != nil {
		return false, err
	}
	resource, served := apis.Preferred(mark.Kind())
	if !served {
		return false, nil
	}
	claims, err := ownership.Claims(ctx, client, resource, mark, scope)
	switch {
	case apierrors.IsForbidden(err) && p.isTakingOver():
		p.block(finding.ReleaseConflict, fmt.Sprintf("cannot check whether %s still manages these objects: access denied", mark),
			fmt.Sprintf("Allow get and list on %s, or make the first revision as someone who may read it.", resource.GroupResource()))
	case err != nil && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err):
		return true, err
	}
	for _, claim := range claims {
		if claim.Active {
			p.block(finding.ReleaseConflict, claim.Message, claim.Remedy)
		} else {
			p.findings = append(p.findings, finding.Warning(finding.ReleaseConflict, "", claim.Message, claim.Remedy))
		}
	}
	return true, nil
}
