package storage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skeg-dev/skeg/internal/kube/cluster"
)

// The lock is three annotations on the state's Secret. Every write names the resource version,
// so storing progress also proves that the lock is still held.
const (
	stateType         = "skeg.dev/state.v1"
	stateKey          = "state"
	holderAnnotation  = "skeg.dev/lock-holder"
	renewedAnnotation = "skeg.dev/lock-renewed"
	lifeAnnotation    = "skeg.dev/lock-seconds"
)

// Errors of the lock.
var (
	ErrLocked   = errors.New("another skeg process is working on the release")
	ErrLockLost = errors.New("lost the release's lock; run again to finish the operation")
)

func (s Store) stateName() string { return "skeg.state.v1." + s.Release }

// Lock is the right to change a release.
type Lock struct {
	store  Store
	holder string
	lost   func(error)
	stop   context.CancelFunc
	timer  *lockTimer
	// secret is guarded by timer.writing.
	secret *corev1.Secret
}

type lockWriteKey struct{}

// WithFence is [cluster.WithFence] for all writes but those of the lock and state, which the server itself refuses once the lock is lost.
func WithFence(ctx context.Context, check func(context.Context) error) context.Context {
	return cluster.WithFence(ctx, func(ctx context.Context) error {
		if ctx.Value(lockWriteKey{}) != nil {
			return nil
		}
		return check(ctx)
	})
}

func asLockWrite(ctx context.Context) context.Context {
	return context.WithValue(ctx, lockWriteKey{}, true)
}

// Lock takes the lock and stores state in one write, provided that nothing changed since base. A lock in base must have
// expired: see [Store.Outlast]. holder must be unique. lost is called if someone else turns out to have taken the lock.
func (s Store) Lock(ctx context.Context, base Snapshot, state State, holder string, lost func(error)) (*Lock, error) {
	if base.Holder != "" && liveHolder(base.stateMeta, time.Now()) != "" {
		return nil, fmt.Errorf("%w: %s", ErrLocked, base.Holder)
	}
	if err := s.Unmoved(ctx, base); err != nil {
		return nil, err
	}
	lock := &Lock{
		store: s, holder: holder, lost: func(error) {},
		secret: &corev1.Secret{ObjectMeta: *base.stateMeta.DeepCopy(), Type: stateType},
	}
	lock.timer = newLockTimer(lock.renew)
	lock.secret.Name = s.stateName()
	metav1.SetMetaDataLabel(&lock.secret.ObjectMeta, "owner", "skeg")
	metav1.SetMetaDataLabel(&lock.secret.ObjectMeta, NameLabel, s.Release)
	if err := lock.Save(ctx, state); errors.Is(err, ErrLockLost) {
		return nil, ErrStale
	} else if err != nil {
		return nil, err
	}
	renewal, stop := context.WithCancel(context.WithoutCancel(ctx))
	lock.lost = lost
	lock.stop = stop
	go lock.timer.keepAlive(renewal)
	return lock, nil
}

// Unmoved returns [ErrStale] if the records differ from those of base.
func (s Store) Unmoved(ctx context.Context, base Snapshot) error {
	// Where there were none, creating the first record is itself the check that no watch could be too late for.
	if headers, known := s.Watched(ctx); known && len(headers)+len(base.Headers) == 0 {
		return nil
	}
	headers, err := s.List(ctx)
	if err != nil {
		return err
	}
	if !slices.EqualFunc(headers, base.Headers, Header.Same) {
		return ErrStale
	}
	return nil
}

// Hold returns nil only while nobody else can have the lock. If a renewal is overdue, as when the server is slow, it makes or awaits one.
func (l *Lock) Hold(ctx context.Context) error {
	err := l.timer.hold(ctx)
	if errors.Is(err, errSlowRenewal) {
		return fmt.Errorf("a write of Secret %s/%s takes %s, which is too long to keep the release's lock; look for a slow admission webhook",
			l.store.Namespace, l.store.stateName(), l.Latency().Round(time.Second))
	}
	return err
}

// Latency is how long the recent writes of the lock took.
func (l *Lock) Latency() time.Duration { return l.timer.latency() }

func (l *Lock) renew(ctx context.Context) error { return l.write(ctx, l.secret.Data[stateKey], true) }

// Save stores the state and keeps the lock.
func (l *Lock) Save(ctx context.Context, state State) error { return l.save(ctx, state, true) }

// Unlock stores the state and gives up the lock. If that fails, the lock expires by itself.
func (l *Lock) Unlock(ctx context.Context, state State) error {
	l.stop()
	return l.save(ctx, state, false)
}

// Remove deletes the state, and the lock with it.
func (l *Lock) Remove(ctx context.Context) error {
	l.stop()
	if err := l.timer.writing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.timer.writing.Release(1)
	l.timer.end()
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &l.secret.UID}}
	err := l.store.secrets().Delete(asLockWrite(ctx), l.secret.Name, options)
	l.store.written(ctx, l.secret.Name, nil, err, time.Now())
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete the state of release %s: %w", l.store.Release, err)
	}
	return nil
}

func (l *Lock) save(ctx context.Context, state State, hold bool) error {
	state.Version = stateVersion
	packed, err := pack(&state)
	if err != nil {
		return err
	}
	if err := l.timer.writing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.timer.writing.Release(1)
	switch {
	case l.timer.ended:
		return ErrLockLost
	case !hold:
		l.timer.end()
	case bytes.Equal(packed, l.secret.Data[stateKey]):
		return nil
	}
	return l.write(ctx, packed, hold)
}

func (l *Lock) write(ctx context.Context, packed []byte, hold bool) error {
	began := time.Now()
	life := lifeFor(l.Latency())
	next := &corev1.Secret{ObjectMeta: *l.secret.ObjectMeta.DeepCopy(), Type: stateType, Data: map[string][]byte{stateKey: packed}}
	delete(next.Annotations, holderAnnotation)
	delete(next.Annotations, renewedAnnotation)
	delete(next.Annotations, lifeAnnotation)
	if hold {
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, holderAnnotation, l.holder)
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, renewedAnnotation, began.UTC().Format(time.RFC3339Nano))
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, lifeAnnotation, strconv.Itoa(int(life.Seconds())))
	}
	written, err := l.put(asLockWrite(ctx), next)
	l.store.written(ctx, next.Name, written, err, began)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || (next.UID != "" && apierrors.IsNotFound(err)) {
		l.timer.end()
		l.lost(ErrLockLost)
		return ErrLockLost
	}
	if err != nil {
		return fmt.Errorf("store the state of release %s in namespace %s: %w", l.store.Release, l.store.Namespace, err)
	}
	l.secret = written
	if hold {
		l.timer.extend(began, life)
	}
	return nil
}

func (l *Lock) put(ctx context.Context, next *corev1.Secret) (*corev1.Secret, error) {
	secrets := l.store.secrets()
	if next.UID == "" {
		return secrets.Create(ctx, next, metav1.CreateOptions{FieldManager: "skeg"})
	}
	written, err := secrets.Update(ctx, next, metav1.UpdateOptions{FieldManager: "skeg"})
	if !apierrors.IsConflict(err) {
		return written, err
	}
	// An earlier write of ours may have landed although its answer was lost.
	current, getErr := secrets.Get(ctx, next.Name, metav1.GetOptions{})
	if getErr != nil {
		return nil, getErr
	}
	if current.Annotations[holderAnnotation] != l.holder {
		return nil, err
	}
	next.ResourceVersion = current.ResourceVersion
	return secrets.Update(ctx, next, metav1.UpdateOptions{FieldManager: "skeg"})
}
