package operator

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/operator/status"
)

// checkIdentity stops an edit of the release's name or namespaces from leaving the installed release behind.
func (p *reconciliation) checkIdentity(ctx context.Context) error {
	installed := helmrelease.Installed(p.release)
	declared := helmrelease.Declared(p.release)
	if installed == declared {
		return nil
	}
	if moved, err := p.finishMove(ctx); moved || err != nil {
		return err
	}
	stored, err := p.engine.Status(ctx, p.release)
	if err != nil {
		return p.classify(ctx, err)
	}
	if stored.Latest == nil {
		status.SetIdentity(p.release, helmrelease.Identity{})
		return nil
	}
	if installed.ReleaseName == declared.ReleaseName && installed.TargetNamespace == declared.TargetNamespace {
		return p.moveRecords(ctx)
	}
	return failure{reason: v1.ReasonIdentityChanged, stalled: true, message: fmt.Sprintf(
		"the release is installed as %s, but the spec now means %s; restore the spec, or delete this resource and declare the release anew",
		installed, declared)}
}

// finishMove ends a move of the records that was cut off, which may have left them in either namespace or in both.
func (p *reconciliation) finishMove(ctx context.Context) (moved bool, err error) {
	began, err := p.engine.MoveBegan(ctx, p.release)
	if err != nil {
		return false, p.classify(ctx, err)
	}
	if !began {
		return false, nil
	}
	return true, p.moveRecords(ctx)
}

func (p *reconciliation) moveRecords(ctx context.Context) error {
	if err := p.engine.MoveRecords(ctx, p.release); err != nil {
		return p.classify(ctx, err)
	}
	declared := helmrelease.Declared(p.release)
	status.SetIdentity(p.release, declared)
	p.recordEvent(corev1.EventTypeNormal, "Moved", "moved the records to namespace "+declared.StorageNamespace)
	p.next.within(atOnce)
	return nil
}
