package shard

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"
)

const (
	// Others take a Lease that they have seen unchanged for this long. Its holder has stopped writing well before.
	leaseLife, writeLife = 15 * time.Second, 10 * time.Second
	renewEvery           = 3 * time.Second
	listEvery            = time.Second
	// Work that has not wound up by then is fenced off, so that a hand-over takes under two seconds.
	windUpTime = 700 * time.Millisecond
	// RequestTimeout is for the client of the Leases. A slower answer could not keep one alive anyway.
	RequestTimeout = 5 * time.Second
)

// Election wins, keeps and gives up the Leases behind a table.
type Election struct {
	table  *Table
	leases coordinationv1client.LeaseInterface
	scope  string
	log    *slog.Logger
	// holder is this replica's name in Leases, and suffix the part that makes it unique.
	holder, suffix string
	seen           map[string]observation
	// waitsFor is the number of shards of the replicas that hold this one up.
	waitsFor string
	trouble  atomic.Pointer[error]
}

// NewElection prepares an election among the replicas that serve the same namespace, or all if scope is empty.
func NewElection(table *Table, leases coordinationv1client.LeaseInterface, scope string, log *slog.Logger) *Election {
	host, _ := os.Hostname()
	suffix := strings.ToLower(rand.Text()[:10])
	e := &Election{table: table, leases: leases, scope: scope, log: log, holder: host + "_" + suffix, suffix: suffix}
	e.trouble.Store(new(errors.New("the Leases have not been read yet")))
	return e
}

// Trouble says why this replica cannot take part, or returns nil.
func (e *Election) Trouble() error { return *e.trouble.Load() }

// Run takes part until ctx ends, and then hands everything over.
func (e *Election) Run(ctx context.Context) {
	// A write that is cut off may still land, and then nobody would know to undo it.
	steady := context.WithoutCancel(ctx)
	for failing := false; ctx.Err() == nil; {
		claimed, err := e.round(steady)
		e.trouble.Store(&err)
		if err != nil && !failing {
			e.log.Warn("cannot use the Leases, so this replica stops working when those it holds run out", "error", err)
		}
		if failing = err != nil; claimed && !failing {
			continue
		}
		select {
		case <-ctx.Done():
		case <-time.After(listEvery):
		}
	}
	e.leave(steady)
}

// round lists the Leases once. A claim only begins a term in the next round, whose list shows whether
// a replica with another number of shards claimed one at the same moment.
func (e *Election) round(ctx context.Context) (claimed bool, err error) {
	v, err := e.list(ctx)
	if err != nil {
		return false, err
	}
	errs := []error{e.attend(ctx, v)}
	room := v.share(e.holder, e.table.count)
	if v.otherCount != "" {
		room = 0
	}
	if v.otherCount != e.waitsFor && v.otherCount != "" {
		e.log.Info("waiting until the replicas with --shards " + v.otherCount + " have stopped")
	}
	e.waitsFor = v.otherCount
	for index := range e.table.count {
		lease := v.shards[e.shardName(index)]
		if holderOf(lease) != e.holder {
			if existed, _ := e.table.end(index); existed {
				e.reportLoss(index, "it no longer names this replica")
			}
			continue
		}
		kept, err := e.tend(ctx, index, lease, room > 0, v.otherCount != "")
		if errs = append(errs, err); kept {
			room--
		}
	}
	for index := 0; index < e.table.count && room > 0; index++ {
		if name := e.shardName(index); holderOf(v.shards[name]) != e.holder && !v.live[name] {
			err := e.write(ctx, name, v.shards[name], e.holder)
			if errs = append(errs, unlessRace(err)); err == nil {
				room = room - 1
				claimed = true
			}
		}
	}
	return claimed, errors.Join(errs...)
}

// tend renews a Lease that names this replica, or moves towards giving it up.
func (e *Election) tend(ctx context.Context, index int, lease *coordinationv1.Lease, wanted, contested bool) (kept bool, err error) {
	working, draining := e.table.state(index)
	// A term that has begun is safe from replicas with another count: they saw its Lease.
	if kept = (working && (wanted || contested)) || (wanted && !draining); !kept {
		e.table.retire(index)
		if _, draining = e.table.state(index); !draining {
			return false, e.giveUp(ctx, index, lease)
		}
	}
	if working && time.Since(e.seen[lease.Name].since) < renewEvery-listEvery {
		return kept, nil
	}
	if kept && !working {
		e.endTerm(index)
	}
	began := time.Now()
	if err := e.write(ctx, lease.Name, lease, e.holder); err != nil {
		return kept, unlessRace(err)
	}
	if e.table.extend(index, began.Add(writeLife)) {
		e.log.Info("took the Lease", "lease", lease.Name)
	}
	return kept, nil
}

// endTerm ends the term of a Lease that named this replica in the last list, and reports whether it was still good.
// That list may be old, so a term that ran out is a loss even if no other holder has been seen.
func (e *Election) endTerm(index int) (wasGood bool) {
	existed, lapsed := e.table.end(index)
	if lapsed {
		e.reportLoss(index, "it was not renewed in time")
	}
	return existed && !lapsed
}

func (e *Election) reportLoss(index int, cause string) {
	e.log.Warn("lost the Lease, and stopped writing", "lease", e.shardName(index), "cause", cause)
}

func (e *Election) giveUp(ctx context.Context, index int, lease *coordinationv1.Lease) error {
	if e.endTerm(index) {
		e.log.Info("handed the Lease over", "lease", lease.Name)
	}
	return unlessRace(e.write(ctx, lease.Name, lease, ""))
}

// leave frees this replica's Leases. Should that fail, they run out.
func (e *Election) leave(ctx context.Context) {
	deadline := time.Now().Add(windUpTime)
	for index := range e.table.count {
		e.table.retire(index)
	}
	for index := 0; index < e.table.count && time.Now().Before(deadline); {
		if _, draining := e.table.state(index); draining {
			time.Sleep(10 * time.Millisecond)
		} else {
			index++
		}
	}
	if e.table.count > 1 {
		_ = e.leases.Delete(ctx, e.replicaName(), metav1.DeleteOptions{})
	}
	v, err := e.list(ctx)
	for index := 0; index < e.table.count && err == nil; index++ {
		if lease := v.shards[e.shardName(index)]; holderOf(lease) == e.holder {
			err = e.giveUp(ctx, index, lease)
		}
	}
	if err != nil {
		e.log.Warn("cannot hand the Leases over; others take them once they run out", "error", err)
	}
}

// attend shows the others that this replica wants a share, and clears away the dead.
func (e *Election) attend(ctx context.Context, v view) error {
	for _, dead := range v.departed {
		// Another replica may be quicker.
		_ = e.leases.Delete(ctx, dead.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &dead.ResourceVersion}})
	}
	if e.table.count == 1 || (v.own != nil && time.Since(e.seen[v.own.Name].since) < renewEvery-listEvery) {
		return nil
	}
	return unlessRace(e.write(ctx, e.replicaName(), v.own, e.holder))
}

// write names a holder in a Lease, which is created if it is nil. It fails if the Lease has changed since it was read.
func (e *Election) write(ctx context.Context, name string, lease *coordinationv1.Lease, holder string) (err error) {
	next := lease.DeepCopy()
	if next == nil {
		next = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: e.labels(name)}}
	}
	now := metav1.NowMicro()
	if holder != "" && holder != holderOf(lease) {
		next.Spec.AcquireTime = &now
		next.Spec.LeaseTransitions = new(ptr.Deref(next.Spec.LeaseTransitions, -1) + 1)
	}
	next.Spec.HolderIdentity = &holder
	next.Spec.RenewTime = &now
	next.Spec.LeaseDurationSeconds = new(int32(leaseLife / time.Second))
	if lease == nil {
		_, err = e.leases.Create(ctx, next, metav1.CreateOptions{FieldManager: "skeg"})
	} else {
		_, err = e.leases.Update(ctx, next, metav1.UpdateOptions{FieldManager: "skeg"})
	}
	if err != nil {
		return fmt.Errorf("write the Lease %s: %w", name, err)
	}
	return nil
}

func unlessRace(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}
