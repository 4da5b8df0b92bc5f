package engine

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/history"
)

// checkManager keeps two declarations from working on one release. The first that an operator acted on keeps it
// for as long as it exists and still means that release.
func (p *planner) checkManager(ctx context.Context) error {
	self := history.Manager{Namespace: p.release.Namespace, Name: p.release.Name}
	operator, recorded := p.engine.options.Operator, p.stored.State.Manager
	if operator && recorded != nil && *recorded == self {
		return nil
	}
	if recorded != nil {
		manager, err := p.engine.Get(ctx, recorded.Namespace, recorded.Name)
		if err != nil && !apierrors.IsForbidden(err) {
			return err
		}
		// One that may not be read is taken to be there and active.
		active := err != nil || (manager != nil && p.isReleaseOf(manager))
		switch suspended := manager != nil && manager.Spec.Suspend; {
		case active && *recorded != self && (operator || !suspended):
			p.block(finding.ReleaseConflict, fmt.Sprintf("the release %s belongs to the HelmRelease %s", p.result.Identity, recorded),
				"Give this one another spec.releaseName. To hand the release over, delete the other with spec.deletionPolicy set to Orphan.")
			return nil
		case active && !suspended:
			p.result.Managed = recorded
		}
	}
	if operator {
		p.state.Manager, p.stateChanged = &self, p.last != nil
	}
	return nil
}

func (p *planner) isReleaseOf(manager *v1.HelmRelease) bool {
	theirs, ours := Installed(manager), p.result.Identity
	return theirs.ReleaseName == ours.ReleaseName && theirs.StorageNamespace == ours.StorageNamespace
}
