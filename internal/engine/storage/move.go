package storage

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// MoveTo moves a managed release's records and state to another namespace. Everything is copied before anything
// is deleted, so it can be run again after a crash.
func (s Store) MoveTo(ctx context.Context, to Store, holder string) error {
	here, err := s.Load(ctx)
	if err != nil || (len(here.Headers) == 0 && !here.HasState()) {
		return err
	}
	there, err := to.Load(ctx)
	if err != nil {
		return err
	}
	ours := here.State.Manager
	theirs := there.State.Manager
	if len(there.Headers) > 0 && (ours == nil || theirs == nil || *ours != *theirs) {
		return fmt.Errorf("namespace %s already has the records of another release named %s; choose another spec.storageNamespace",
			to.Namespace, to.Release)
	}
	ctx, lost := context.WithCancelCause(ctx)
	defer lost(nil)
	source, err := s.Lock(ctx, here, here.State, holder, lost)
	if err != nil {
		return err
	}
	ctx = WithFence(ctx, source.Hold)
	destination, err := to.Lock(ctx, there, here.State, holder, lost)
	if err == nil {
		err = errors.Join(s.copyRecords(WithFence(ctx, destination.Hold), here.Headers, to), destination.Unlock(ctx, here.State))
	}
	for _, header := range here.Headers {
		if err == nil {
			err = s.Delete(ctx, header)
		}
	}
	if err != nil {
		return errors.Join(err, source.Unlock(ctx, here.State))
	}
	return source.Remove(ctx)
}

func (s Store) copyRecords(ctx context.Context, headers []Header, to Store) error {
	for _, header := range headers {
		secret, err := s.secrets().Get(ctx, s.recordName(header.Revision), metav1.GetOptions{})
		if err == nil {
			duplicate := &corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{Name: secret.Name, Labels: secret.Labels}, Type: secret.Type, Data: secret.Data,
			}
			if _, err = to.secrets().Create(ctx, duplicate, metav1.CreateOptions{}); apierrors.IsAlreadyExists(err) {
				_, err = to.secrets().Update(ctx, duplicate, metav1.UpdateOptions{})
			}
		}
		if err != nil {
			return fmt.Errorf("copy revision %d of release %s to namespace %s: %w", header.Revision, s.Release, to.Namespace, err)
		}
	}
	return nil
}
