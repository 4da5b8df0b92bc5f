package helmoperator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/release/common"

	"github.com/skeg-dev/skeg/internal/chart/values"
	"github.com/skeg-dev/skeg/internal/compat/tiller"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/helmrelease/fluxv1"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/redact"
)

const (
	// pendingRecheck is how often to check a release that Tiller is working on for someone else.
	pendingRecheck = 5 * time.Second
	shortestSecret = 6
)

// settlement is a revision of Tiller's that was found to need no upgrade, and the inputs that this holds for.
type settlement struct {
	revision       int
	attempt, chart string
}

// notOurs is the error for a release that this resource must not touch.
type notOurs struct{ error }

// tillerSync is a reconcile of a release on Helm 2. Its calls block, and its errors must go through secrets.
type tillerSync struct {
	*reconciliation

	secrets *redact.Redactor
	in      *engine.Inputs
	request tiller.Upgrade
}

// lockTiller returns nil while another resource is working on a release of the same name.
func (p *reconciliation) lockTiller() (t *tillerSync, unlock func()) {
	name := p.old.ReleaseName()
	if _, taken := p.tillerNames.LoadOrStore(name, p.key); taken {
		return nil, nil
	}
	return &tillerSync{reconciliation: p, secrets: &redact.Redactor{}}, func() { p.tillerNames.Delete(name) }
}

func (p *reconciliation) syncTiller(ctx context.Context) error {
	t, unlock := p.lockTiller()
	if t == nil {
		p.requeueAfter(soon)
		return nil
	}
	defer unlock()
	act, err := t.decideInTurn(ctx)
	if act != nil && err == nil {
		err = act(ctx)
	}
	return t.secrets.Error(err)
}

// action is work that may keep Tiller busy for long.
type action func(context.Context) error

func (t *tillerSync) decideInTurn(ctx context.Context) (action, error) {
	if err := t.tillerReads.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer t.tillerReads.Release(1)
	var err error
	if t.in, err = t.resolve(ctx); err != nil {
		return nil, err
	}
	declared, secretPaths := t.in.Layers.Flat()
	t.secrets.Add(t.in.Layers.Secrets...)
	t.request = tiller.Upgrade{
		Name: t.old.ReleaseName(), Values: declared, Timeout: fluxv1.Timeout(t.old.Spec.Timeout), Wait: t.old.Waits(false),
		Force: t.old.Spec.ForceUpgrade, ResetValues: t.old.ResetsValues(), ReuseValues: t.old.ReusesValues(),
	}
	current, err := t.find(ctx)
	if err != nil {
		return nil, err
	}
	if current == nil {
		return t.decideInstall(ctx)
	}
	if stored, err := current.Values(); err == nil {
		t.secrets.Add(values.SecretsAt(stored, secretPaths)...)
	}
	t.markRelease(current.Status)
	return t.decide(ctx, current)
}

// find returns the release's latest revision, or nil if there is none.
func (t *tillerSync) find(ctx context.Context) (*tiller.Release, error) {
	if records, err := t.records(ctx); err != nil {
		return nil, err
	} else if len(records) > 0 {
		return nil, notOurs{
			errors.New("the release has records of Helm 3, so Tiller is kept from it; use helm.fluxcd.io/v1 with spec.helmVersion v3"),
		}
	}
	if err := t.yieldToNewerAPI(ctx); err != nil {
		return nil, err
	}
	current, err := t.tiller.Get(ctx, t.old.ReleaseName())
	if errors.Is(err, tiller.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if current.Namespace != t.old.TargetNamespace() {
		return nil, notOurs{
			fmt.Errorf("the name %s is taken by Tiller's release in namespace %s; set another spec.releaseName", current.Name, current.Namespace),
		}
	}
	objects, err := t.objectsOf(ctx, current)
	if err != nil {
		return nil, err
	}
	named, err := engine.Antecedent(ctx, t.host.Engine.Reader(), t.key.api, objects)
	if named != "" && named != t.old.Antecedent() {
		return nil, notOurs{fmt.Errorf("the release appears to be managed by %s. %s", named, engine.AntecedentRemedy(t.old))}
	}
	return current, err
}

// yieldToNewerAPI keeps a resource of each API from upgrading one release in turn, as neither reads the other's annotation.
func (t *tillerSync) yieldToNewerAPI(ctx context.Context) error {
	if t.key.api != fluxv1.Beta {
		return nil
	}
	newer, err := t.all(ctx, fluxv1.V1)
	for _, object := range newer {
		if other := t.sameRelease(object); other != nil && !other.HandedOver() && !t.host.Engine.IsTenant(other.Namespace) {
			return notOurs{fmt.Errorf("the release belongs to the %s HelmRelease %s/%s; "+
				"delete this resource, which leaves the release, or set another spec.releaseName",
				fluxv1.V1, other.Namespace, other.Name)}
		}
	}
	return err
}

// objectsOf parses a revision's manifest, and learns the data of its Secrets.
func (t *tillerSync) objectsOf(ctx context.Context, release *tiller.Release) ([]manifest.Object, error) {
	apis, err := t.host.Engine.Reader().Discovery.APIs(ctx)
	if err != nil {
		return nil, err
	}
	parser := manifest.Parser{Namespace: release.Namespace, ClusterWide: apis.ClusterWide}
	objects, err := parser.Parse("Tiller's manifest", release.Manifest)
	for _, object := range objects {
		t.secrets.Add(slices.DeleteFunc(object.SecretValues(), func(value string) bool { return len(value) < shortestSecret })...)
	}
	return objects, err
}

// decideInstall refuses to install over objects that exist, since the purge after a failed install would delete them.
func (t *tillerSync) decideInstall(ctx context.Context) (_ action, err error) {
	if t.backingOff(t.in) {
		return nil, nil
	}
	if t.request.Chart, err = t.in.Chart.Files(); err != nil {
		return nil, err
	}
	rendered, err := t.tiller.Install(ctx, t.installRequest(true))
	if err != nil {
		return nil, err
	}
	objects, err := t.objectsOf(ctx, rendered)
	if err != nil {
		return nil, err
	}
	for _, object := range objects {
		if live, _, err := t.host.Engine.Reader().Find(ctx, object.ID(), ""); err != nil {
			return nil, fmt.Errorf("read %s: %w", object.ID(), err)
		} else if live != nil {
			return nil, fmt.Errorf("%s exists, and Tiller cannot adopt it; delete it, or check spec.releaseName and spec.helmVersion", object.ID())
		}
	}
	return t.install, nil
}

// decide names the state of a release that Tiller has. After an interruption, the status says what was under way.
func (t *tillerSync) decide(ctx context.Context, current *tiller.Release) (action, error) {
	deployed := current.Status == common.StatusDeployed
	interrupted := t.underWay() != ""
	switch known := t.memory.settled; {
	case current.Status.IsPending() && current.Revision == t.memory.abandoned:
	case current.Status.IsPending():
		t.requeueAfter(pendingRecheck)
		return nil, fmt.Errorf("revision %d is %s; if Tiller is no longer working on it, run `helm rollback`", current.Revision, current.Code)
	case !deployed && current.Status != common.StatusFailed:
		return nil, fmt.Errorf("revision %d is %s, which allows no upgrade; run `helm rollback`, or `helm delete --purge`", current.Revision,
			current.Code)
	case !deployed && current.Revision == 1 && t.underWay() == fluxv1.Installing:
		return func(ctx context.Context) error {
			return t.undoInstall(ctx, fluxv1.DeployFailed, errors.New(current.Description))
		}, nil
	case deployed && known.revision == current.Revision && known.attempt == t.attemptOf(t.in):
		return nil, t.settle(ctx, current)
	}
	wanted, differences, err := t.compare(ctx, current)
	tried := t.old.Status.ObservedGeneration == t.old.Generation
	switch tested := t.old.Status.Condition(fluxv1.ConditionTested); {
	case err != nil:
		return nil, err
	case len(differences) > 0:
		return t.decideUpgrade(ctx, current, wanted, differences)
	case !deployed && interrupted:
		return func(ctx context.Context) error {
			return t.undoUpgrade(ctx, fluxv1.DeployFailed, errors.New(current.Description))
		}, nil
	case !deployed && tried:
		t.giveUp(fmt.Sprintf("this declaration failed as revision %d and is not tried again", current.Revision))
		return nil, nil
	case !deployed:
		return t.decideUpgrade(ctx, current, wanted, []string{"spec"})
	case !t.old.Spec.Test.Enable || t.old.Status.Is(fluxv1.ConditionRolledBack) && !interrupted && tested.Status != unknown:
	case interrupted || tested.Status == unknown || (tested.Status == no && !tried):
		return func(ctx context.Context) error { return t.verify(ctx, current, t.undoUpgrade) }, nil
	case tested.Status == no && !t.old.Spec.Test.IgnoreFailures:
		t.giveUp(fmt.Sprintf("the tests of revision %d failed", current.Revision))
		return nil, nil
	}
	return nil, t.settle(ctx, current)
}

// compare asks Tiller for a dry run, and names what it changes.
func (t *tillerSync) compare(ctx context.Context, current *tiller.Release) (wanted *tiller.Release, differences []string, err error) {
	began := time.Now()
	defer func() { t.observe(actionCompare, began, err == nil) }()
	if t.request.Chart, err = t.in.Chart.Files(); err != nil {
		return nil, nil, err
	}
	trial := t.request
	trial.DryRun = true
	trial.Force = false
	if wanted, err = t.tiller.Upgrade(ctx, trial); err != nil {
		return nil, nil, err
	}
	differences = current.Differences(wanted)
	// The dry run's comparison leaves out other files and subcharts.
	if known := t.memory.settled; len(differences) == 0 && known.revision == current.Revision && known.chart != t.in.Chart.ContentDigest {
		differences = []string{"chart"}
	}
	_, err = t.objectsOf(ctx, wanted)
	return wanted, differences, err
}

func (t *tillerSync) decideUpgrade(ctx context.Context, current, wanted *tiller.Release, differences []string) (action, error) {
	stuck := t.old.OutOfRetries() || t.old.Status.Condition(fluxv1.ConditionRolledBack).Status == no
	if stuck && t.old.Status.ObservedGeneration == t.old.Generation {
		latest, err := t.tiller.History(ctx, current.Name, 2)
		if err != nil {
			return nil, err
		}
		if len(latest) == 2 && len(latest[1].Differences(wanted)) == 0 {
			t.giveUp(fmt.Sprintf("this declaration failed as revision %d and is not tried again", latest[1].Revision))
			return nil, nil
		}
	}
	if t.backingOff(t.in) {
		return nil, nil
	}
	reason := "its " + strings.Join(differences, ", ") + " changed"
	return func(ctx context.Context) error { return t.upgrade(ctx, current, reason) }, nil
}

func (t *tillerSync) settle(ctx context.Context, current *tiller.Release) error {
	if err := t.markRevision(ctx, current); err != nil {
		return err
	}
	t.succeed(t.in, current.Revision)
	t.memory.settled = settlement{revision: current.Revision, attempt: t.attemptOf(t.in), chart: t.in.Chart.ContentDigest}
	return nil
}

func (t *tillerSync) markRevision(ctx context.Context, release *tiller.Release) error {
	t.markRelease(release.Status)
	objects, err := t.objectsOf(ctx, release)
	if err == nil {
		t.markObjects(ctx, fmt.Sprint(release.Name, "/", release.Revision), objects)
	}
	return err
}
