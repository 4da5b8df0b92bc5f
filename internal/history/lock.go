package history

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skeg-dev/skeg/internal/cluster"
)

// The lock is a pair of annotations on the state's Secret. Every write names the resource version,
// so storing progress also proves that the lock is still held.
const (
	stateType         = "skeg.dev/state.v1"
	stateKey          = "state"
	holderAnnotation  = "skeg.dev/lock-holder"
	renewedAnnotation = "skeg.dev/lock-renewed"

	lockLife   = 15 * time.Second
	renewEvery = 3 * time.Second
	// A holder that cannot renew stops writing well before anyone may take over.
	giveUpAfter = 11 * time.Second
)

// Errors of the lock.
var (
	ErrLocked   = errors.New("another skeg process is working on the release")
	ErrLockLost = errors.New("lost the release's lock; run again to finish the operation")
)

func (s Store) stateName() string { return "skeg.state.v1." + s.Release }

func liveHolder(meta metav1.ObjectMeta) string {
	renewed, err := time.Parse(time.RFC3339Nano, meta.Annotations[renewedAnnotation])
	if err != nil || time.Since(renewed) > lockLife {
		return ""
	}
	return meta.Annotations[holderAnnotation]
}

// Lock is the right to change a release.
type Lock struct {
	store  Store
	holder string
	stop   context.CancelFunc

	mu       sync.Mutex
	secret   *corev1.Secret
	watchdog *time.Timer
	ended    bool
}

// Lock takes the lock and stores state in one write, provided that nothing changed since base.
// holder must be unique. lost is called if the lock can no longer be relied on.
func (s Store) Lock(ctx context.Context, base Snapshot, state State, holder string, lost func(error)) (*Lock, error) {
	if base.Holder != "" {
		return nil, fmt.Errorf("%w: %s", ErrLocked, base.Holder)
	}
	if err := s.Unmoved(ctx, base); err != nil {
		return nil, err
	}
	lock := &Lock{store: s, holder: holder, secret: &corev1.Secret{ObjectMeta: *base.stateMeta.DeepCopy(), Type: stateType}}
	lock.secret.Name = s.stateName()
	metav1.SetMetaDataLabel(&lock.secret.ObjectMeta, "owner", "skeg")
	metav1.SetMetaDataLabel(&lock.secret.ObjectMeta, NameLabel, s.Release)
	began := time.Now()
	if err := lock.Save(ctx, state); errors.Is(err, ErrLockLost) {
		return nil, ErrStale
	} else if err != nil {
		return nil, err
	}
	lock.watchdog = time.AfterFunc(giveUpAfter-time.Since(began), func() { lost(ErrLockLost) })
	renewal, stop := context.WithCancel(context.WithoutCancel(ctx))
	lock.stop = stop
	go lock.renew(renewal, lost)
	return lock, nil
}

// Unmoved returns [ErrStale] if the records differ from those of base.
func (s Store) Unmoved(ctx context.Context, base Snapshot) error {
	// Where there were none, creating the first record is itself the check that no watch could be too late for.
	if headers, known := s.recallHeaders(cluster.Recalling(ctx)); known && len(headers)+len(base.Headers) == 0 {
		return nil
	}
	headers, err := s.list(ctx)
	if err != nil {
		return err
	}
	if !slices.EqualFunc(headers, base.Headers, func(a, b Header) bool { return a.UID == b.UID && a.Status == b.Status }) {
		return ErrStale
	}
	return nil
}

func (l *Lock) renew(ctx context.Context, lost func(error)) {
	ticker := time.NewTicker(renewEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		l.mu.Lock()
		var err error
		if !l.ended {
			err = l.write(ctx, l.secret.Data[stateKey], true)
		}
		l.mu.Unlock()
		if errors.Is(err, ErrLockLost) {
			lost(err)
			return
		}
	}
}

// Save stores the state and keeps the lock.
func (l *Lock) Save(ctx context.Context, state State) error { return l.save(ctx, state, true) }

// Unlock stores the state and gives up the lock. If that fails, the lock expires by itself.
func (l *Lock) Unlock(ctx context.Context, state State) error {
	defer l.end()
	return l.save(ctx, state, false)
}

// Remove deletes the state, and the lock with it.
func (l *Lock) Remove(ctx context.Context) error {
	l.end()
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.store.secrets().Delete(ctx, l.secret.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &l.secret.UID}})
	l.store.written(ctx, l.secret.Name, nil, err, time.Now())
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete the state of release %s: %w", l.store.Release, err)
	}
	return nil
}

func (l *Lock) end() {
	l.stop()
	l.watchdog.Stop()
}

func (l *Lock) save(ctx context.Context, state State, hold bool) error {
	state.Version = stateVersion
	packed, err := pack(&state)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if hold && bytes.Equal(packed, l.secret.Data[stateKey]) {
		return nil
	}
	l.ended = !hold
	return l.write(ctx, packed, hold)
}

func (l *Lock) write(ctx context.Context, packed []byte, hold bool) error {
	began := time.Now()
	next := &corev1.Secret{ObjectMeta: *l.secret.ObjectMeta.DeepCopy(), Type: stateType, Data: map[string][]byte{stateKey: packed}}
	delete(next.Annotations, holderAnnotation)
	delete(next.Annotations, renewedAnnotation)
	if hold {
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, holderAnnotation, l.holder)
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, renewedAnnotation, began.UTC().Format(time.RFC3339Nano))
	}
	written, err := l.put(ctx, next)
	l.store.written(ctx, next.Name, written, err, began)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || (next.UID != "" && apierrors.IsNotFound(err)) {
		return ErrLockLost
	}
	if err != nil {
		return fmt.Errorf("store the state of release %s in namespace %s: %w", l.store.Release, l.store.Namespace, err)
	}
	l.secret = written
	if hold && l.watchdog != nil {
		l.watchdog.Reset(giveUpAfter - time.Since(began))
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
