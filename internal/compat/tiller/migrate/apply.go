package migrate

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/release/common"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// ErrBlocked says that a plan has a finding that bars it.
var ErrBlocked = errors.New("the migration is blocked")

// Release plans and converts for an operator, which may ask at every reconcile. Unlike a person, it cannot tell
// that Tiller's records have outlived their release. So it gets [ErrNoRecords] for one whose objects are gone,
// and a plan with nothing to do for one whose name Helm has taken.
func Release(ctx context.Context, request Request) (Plan, error) {
	p, err := NewPlan(ctx, request)
	switch {
	case err != nil:
		return p, err
	case p.gone:
		return Plan{}, fmt.Errorf("%w describe what runs: the objects of release %s are gone", ErrNoRecords, p.Name)
	case p.taken:
		p.Reason = "Helm has a release of this name"
		for i := range p.Findings {
			p.Findings[i].Severity = plan.SeverityWarning
		}
		return p, nil
	case request.DryRun:
		return p, p.refusal()
	}
	return p, p.Apply(ctx)
}

func (p Plan) refusal() error {
	var causes []string
	for _, found := range p.Findings {
		if found.Severity == plan.SeverityError {
			causes = append(causes, finding.Cause(found)+". "+found.Remedy)
		}
	}
	if len(causes) == 0 {
		return nil
	}
	return fmt.Errorf("%w: %s", ErrBlocked, strings.Join(causes, " "))
}

// Apply carries the plan out under the release's lock. If it is cut off, the next plan has the rest.
func (p Plan) Apply(ctx context.Context) error {
	if err := p.refusal(); err != nil || !p.Pending() {
		return err
	}
	if err := p.apply(ctx); err != nil {
		return fmt.Errorf("migrate release %s: %w", p.Name, err)
	}
	return nil
}

func (p Plan) apply(ctx context.Context) error {
	now, err := p.request.Source.history(ctx, p.Name)
	if err != nil {
		return err
	}
	if !slices.Equal(now, p.entries) {
		return storage.ErrStale
	}
	held, lost := context.WithCancelCause(ctx)
	defer lost(nil)
	store := p.store(p.request.Target.Writer)
	lock, err := store.Lock(held, p.stored, p.stored.State, "migrate-"+rand.Text()[:8], lost)
	if err != nil {
		return err
	}
	// The marks come first, so that the latest record says that everything is done.
	if _, err = cluster.Each(held, p.marks, func(m mark) (struct{}, error) { return struct{}{}, p.mark(held, m) }); err == nil {
		err = p.writeRecords(held, store)
	}
	if err != nil && held.Err() != nil {
		err = context.Cause(held)
	}
	// Once the lock is lost, the state may be another's.
	if ctx = context.WithoutCancel(ctx); p.stored.HasState() || errors.Is(err, storage.ErrLockLost) {
		return errors.Join(err, lock.Unlock(ctx, p.stored.State))
	}
	return errors.Join(err, lock.Remove(ctx))
}

// mark changes only metadata. Tiller's ownership of fields ends, so that the defaults it got do not hold on to what the chart drops.
func (p Plan) mark(ctx context.Context, m mark) error {
	client := p.request.Target.Writer
	fields, err := m.fields.ToJSON()
	if err != nil {
		return err
	}
	ours := metav1.ManagedFieldsEntry{
		Manager: cluster.FieldManager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: m.resource.GroupVersion().String(),
		Time: new(metav1.Now()), FieldsType: "FieldsV1", FieldsV1: &metav1.FieldsV1{},
	}
	ours.FieldsV1.SetRawBytes(fields)
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		live, err := client.Get(ctx, m.resource, m.id)
		if err != nil || live == nil {
			return err
		}
		if live.GetUID() != m.uid || (manifest.Owner(live) != "" && !p.owner().Owns(live)) {
			return storage.ErrStale
		}
		marked := live.DeepCopy()
		p.owner().Mark(marked)
		others := slices.DeleteFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
			return isTillers(entry) || isHelms(entry)
		})
		marked.SetManagedFields(append(others, ours))
		// This puts the resource version in the patch.
		live.SetResourceVersion("")
		_, err = client.Edit(ctx, m.resource, live, marked, cluster.ForReal)
		return err
	})
	if err != nil {
		return fmt.Errorf("mark %s: %w", m.id, err)
	}
	return nil
}

func (p Plan) writeRecords(ctx context.Context, store storage.Store) error {
	if err := p.supersede(ctx, store); err != nil {
		return err
	}
	for _, revision := range p.Revisions {
		record, err := p.request.Source.read(ctx, revision.entry)
		if err != nil {
			return err
		}
		if record.Info.Status.IsPending() {
			record.Info.Description = revision.Note + ": " + record.Info.Description
		}
		record.Info.Status = revision.Status
		record.Labels = map[string]string{
			engine.TillerRevisionLabel: strconv.Itoa(revision.Revision),
			engine.TillerTimeLabel:     strconv.FormatInt(max(0, revision.rendered.UnixNano()), 10),
		}
		if _, err := store.Create(ctx, record, ""); err != nil {
			return err
		}
	}
	return nil
}

// supersede updates what an earlier migration wrote, when Tiller has deployed another revision since.
func (p Plan) supersede(ctx context.Context, store storage.Store) error {
	for _, header := range p.stored.Headers {
		if header.Status != common.StatusDeployed || header.Revision == p.deployed() {
			continue
		}
		record, err := store.Get(ctx, header.Revision)
		if err == nil {
			err = store.Update(ctx, record, common.StatusSuperseded, record.Info.Description)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
