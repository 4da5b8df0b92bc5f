package storage

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/release/common"
	"k8s.io/apimachinery/pkg/labels"
)

// Interrupt marks the latest revision as failed if skeg left it pending, since helm refuses to upgrade over a pending one.
// A label says that nothing went wrong, and keeps the operation open. The caller holds the lock.
func (s Store) Interrupt(ctx context.Context) error {
	// A write that was cut off may have landed, so only the server knows the record's status.
	headers, err := s.List(ctx)
	last, _ := Snapshot{Headers: headers}.Last()
	if err != nil || !last.leftPending() {
		return err
	}
	record, err := s.Get(ctx, last.Revision)
	if err != nil || !record.Header.leftPending() {
		return err
	}
	description := "The " + strings.TrimPrefix(record.Header.Status.String(), "pending-") + " was interrupted; skeg can still finish it"
	return s.update(ctx, record, common.StatusFailed, description, labels.Set{interruptedLabel: strconv.Itoa(record.Version)})
}

// InterruptIdle takes the lock for [Store.Interrupt], unless another process has it and so is working on the release.
func (s Store) InterruptIdle(ctx context.Context, holder string) error {
	stored, err := s.Load(ctx)
	if last, _ := stored.Last(); err != nil || stored.Holder != "" || !last.leftPending() {
		return err
	}
	lock, err := s.Lock(ctx, stored, stored.State, holder, func(error) {})
	if err != nil {
		return err
	}
	return errors.Join(s.Interrupt(WithFence(ctx, lock.Hold)), lock.Unlock(ctx, stored.State))
}

func (h Header) leftPending() bool { return h.AttemptID != "" && h.Status.IsPending() }
