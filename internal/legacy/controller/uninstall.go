package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/cluster"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/history"
	"github.com/skeg-dev/skeg/internal/legacy"
	"github.com/skeg-dev/skeg/internal/manifest"
	"github.com/skeg-dev/skeg/plan"
)

const nothingToUninstall = "there is no release of the deleted resource's own to uninstall"

// uninstallsBeforeSuccessor is how many failed looks a deleted resource gets while a new one of its name waits.
const uninstallsBeforeSuccessor = 3

// uninstall takes one step towards removing a deleted resource's release.
func (p *pass) uninstall(ctx context.Context) error {
	why, err := p.reasonToLeave(ctx)
	done := why != ""
	switch {
	case err != nil:
	case done:
		p.announce(corev1.EventTypeNormal, "Orphaned", "left the release installed, because "+why)
	case p.helm == legacy.Helm2:
		err = p.uninstallTiller(ctx)
		done = err == nil
	default:
		done, err = p.uninstallEngine(ctx)
	}
	if err != nil && ctx.Err() == nil && p.memory.failedLooks >= uninstallsBeforeSuccessor && p.current(p.key) != nil {
		p.announce(corev1.EventTypeWarning, "Orphaned", "gave up uninstalling "+p.old.ReleaseName()+", because a new resource of this name waits: "+err.Error())
		done, err = true, nil
	}
	if done {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.deleted[p.key] == p.object {
			delete(p.deleted, p.key)
		}
		p.lookAgain(atOnce)
	}
	return err
}

// reasonToLeave returns "" if the release is to be uninstalled.
func (p *pass) reasonToLeave(ctx context.Context) (string, error) {
	switch {
	case p.old.HandedOver():
		return "it was handed over", nil
	case p.helm == "":
		return "the resource was not valid", nil
	}
	crd := manifest.CRDID(p.key.api.Resource().GroupResource().String())
	definition, _, err := p.host.Engine.Reader().Find(ctx, crd, "v1")
	switch {
	case apierrors.IsForbidden(err):
	case err != nil:
		return "", fmt.Errorf("read %s: %w", crd, err)
	case definition == nil || definition.GetDeletionTimestamp() != nil:
		return "the resource went with its CRD", nil
	}
	if successor := p.legacySuccessor(); successor != "" {
		return successor + " declares it too", nil
	}
	if _, err := p.host.Engine.Reader().Discovery.Resource(ctx, v1.GroupVersion.WithKind(v1.Kind)); cluster.IsNotServed(err) {
		return "", nil
	}
	releases, err := p.host.Engine.List(ctx, p.host.Options.AllowNamespace)
	for _, release := range releases {
		if identity := engine.Declared(release); identity.ReleaseName == p.old.ReleaseName() && identity.TargetNamespace == p.old.TargetNamespace() {
			return p.describeOther(v1.GroupVersion.String(), release.Namespace, release.Name) + " declares it too", nil
		}
	}
	return "", err
}

// legacySuccessor finds a resource that took the deleted one's name, or one of the other API, that means the same release.
func (p *pass) legacySuccessor() string {
	for _, k := range p.keys() {
		object := p.current(k)
		if object == nil || (k.api == p.key.api && k != p.key) {
			continue
		}
		if p.sameRelease(object) != nil {
			return p.describeOther(string(k.api), k.Namespace, k.Name)
		}
	}
	return ""
}

// sameRelease decodes another resource, and returns nil unless it means this one's release.
func (p *pass) sameRelease(object *unstructured.Unstructured) *legacy.HelmRelease {
	if other, err := legacy.Decode(object.Object); err == nil && other.ReleaseName() == p.old.ReleaseName() && other.TargetNamespace() == p.old.TargetNamespace() {
		return other
	}
	return nil
}

// describeOther tells a tenant no name from another namespace.
func (p *pass) describeOther(apiVersion, namespace, name string) string {
	if namespace != p.key.Namespace && p.isTenant() {
		return "another HelmRelease"
	}
	return fmt.Sprintf("the %s HelmRelease %s/%s", apiVersion, namespace, name)
}

func (p *pass) uninstallEngine(ctx context.Context) (done bool, err error) {
	planned, err := p.host.Engine.PlanLegacyUninstall(ctx, p.translated)
	switch {
	case err != nil:
		return false, err
	case planned.Busy != "":
		p.lookAgain(soon)
		return false, nil
	case planned.Blocked() && !hasCode(planned.Findings, finding.ReleaseConflict):
		return false, p.blocked(planned)
	case planned.Blocked() || planned.Action == plan.ActionNone:
		p.log.Info(nothingToUninstall)
		return true, nil
	}
	began := time.Now()
	if planned.Resumes {
		began = planned.Stored.State.Operation.Started
	}
	for _, change := range planned.Changes {
		if change.Op == plan.OpKeep {
			p.announceOnce(corev1.EventTypeWarning, "Kept", fmt.Sprintf("%s %s stays, because %s", change.Kind, change.Name, change.Reason))
		}
	}
	waiting, err := p.host.Engine.Step(ctx, planned, engine.Progress{})
	if waiting != nil {
		p.lookAgain(max(waiting.NextLook(), shortestWait))
		return false, nil
	}
	return err == nil, p.noteUninstall(began, err)
}

func (p *pass) uninstallTiller(ctx context.Context) error {
	// A resource that never got as far as its release needs no Tiller to go.
	if p.old.Status.ReleaseName != p.old.ReleaseName() {
		p.log.Info(nothingToUninstall)
		return nil
	}
	t, unlock := p.lockTiller()
	if t == nil {
		return history.ErrLocked
	}
	defer unlock()
	current, err := t.find(ctx)
	if _, foreign := errors.AsType[notOurs](err); foreign || (err == nil && current == nil) {
		p.log.Info(nothingToUninstall)
		return nil
	}
	if err != nil {
		return t.secrets.Error(err)
	}
	return t.secrets.Error(t.purge(ctx))
}

func (p *pass) noteUninstall(began time.Time, err error) error {
	p.observe(actionUninstall, began, err == nil)
	if err != nil {
		return fmt.Errorf("uninstall: %w", err)
	}
	p.announce(corev1.EventTypeNormal, "Uninstalled", "uninstalled "+p.old.ReleaseName())
	return nil
}
