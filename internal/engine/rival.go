package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/legacy"
	"github.com/skeg-dev/skeg/internal/rival"
)

// sightings collects other controllers' marks from the objects that a plan reads anyway.
type sightings struct {
	mu    sync.Mutex
	marks []rival.Mark
}

// sight notes the marks on an object, which may be nil. It may be called concurrently.
func (p *planner) sight(object *unstructured.Unstructured) {
	if object == nil {
		return
	}
	seen := &p.result.rivals
	for _, mark := range rival.Marks(object) {
		// A resource of the old APIs judges those marks by their own rule.
		if mark.IsLegacy() && legacy.Is(p.release.APIVersion) {
			continue
		}
		seen.mu.Lock()
		if !slices.Contains(seen.marks, mark) {
			seen.marks = append(seen.marks, mark)
		}
		seen.mu.Unlock()
	}
}

// checkRivals blocks the plan while another controller manages the release. Without marks it sends no request.
// It comes last, so that a blocked plan still shows what a hand-over would change.
func (p *planner) checkRivals(ctx context.Context) error {
	if p.last != nil {
		for _, object := range p.last.contents.Objects {
			p.sight(object.Unstructured)
		}
	}
	marks := p.result.rivals.marks
	slices.SortFunc(marks, func(a, b rival.Mark) int { return cmp.Compare(a.String(), b.String()) })
	for _, mark := range marks {
		if err := p.checkRival(ctx, mark); err != nil {
			return fmt.Errorf("read %s: %w", mark, err)
		}
	}
	return nil
}

func (p *planner) checkRival(ctx context.Context, mark rival.Mark) error {
	// The other controller's resource lies beside the HelmRelease, whatever account or cluster the release uses.
	client := p.engine.Reader()
	apis, err := client.Discovery.APIs(ctx)
	if err != nil {
		return err
	}
	// Marks outlast a hand-over, so mere doubt counts only until skeg has made a revision.
	takingOver := p.made() == nil
	resource, served := apis.Preferred(mark.Kind())
	if !served {
		if takingOver && !mark.IsLegacy() {
			p.findings = append(p.findings, finding.Unchecked(finding.ReleaseConflict, "",
				fmt.Sprintf("objects name %s, which is not in this cluster; if it is in another, suspend it there", mark)))
		}
		return nil
	}
	claims, err := rival.Claims(ctx, client, resource, mark)
	switch {
	case apierrors.IsForbidden(err) && takingOver:
		p.block(finding.ReleaseConflict, fmt.Sprintf("objects name %s, which may not be read, so it is taken to manage them still", mark),
			fmt.Sprintf("Allow get and list on %s, or make the first revision as someone who may read it.", resource.GroupResource()))
	case err != nil && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err):
		return err
	}
	for _, claim := range claims {
		if claim.Active {
			p.block(finding.ReleaseConflict, claim.Message, claim.Remedy)
		} else {
			p.findings = append(p.findings, finding.Warning(finding.ReleaseConflict, "", claim.Message, claim.Remedy))
		}
	}
	return nil
}
