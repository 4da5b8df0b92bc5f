package storage

import (
	"context"
	"fmt"
	"strconv"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/skeg-dev/skeg/internal/kube/cluster"
)

const (
	shortestLife, longestLife = 15 * time.Second, 5 * time.Minute
	// A holder that has not renewed stops writing this long before anyone may take over.
	safetyMargin = 4 * time.Second
	renewEvery   = 3 * time.Second
	lookEvery    = 500 * time.Millisecond
	watchedLocks = 4096
)

// lifeFor returns how long a lock must last where one write takes the given time.
func lifeFor(latency time.Duration) time.Duration {
	return min(shortestLife+3*latency.Truncate(time.Second), longestLife)
}

// renewalAfter returns how long after the start of a write that asked for life the next must start, to land before that runs out.
func renewalAfter(life, latency time.Duration) time.Duration {
	return life - (shortestLife - renewEvery) - latency.Truncate(time.Second)*3/2
}

// lease is what the lock's annotations say.
type lease struct {
	holder, renewed string
	life            time.Duration
}

func leaseOf(meta metav1.ObjectMeta) lease {
	seconds, _ := strconv.ParseInt(meta.Annotations[lifeAnnotation], 10, 32)
	return lease{
		holder: meta.Annotations[holderAnnotation], renewed: meta.Annotations[renewedAnnotation],
		life: min(max(time.Duration(seconds)*time.Second, shortestLife), longestLife),
	}
}

// looksAbandoned compares two machines' clocks, so it is no ground for taking the lock.
func (l lease) looksAbandoned(now time.Time) bool {
	renewed, err := time.Parse(time.RFC3339Nano, l.renewed)
	return err != nil || now.Sub(renewed) > l.life
}

type observedLease struct {
	lease lease
	since time.Time
}

// observedLeases has the locks that this process has seen held, by the UID of their Secret. Forgetting one only lengthens a wait.
var observedLeases, _ = lru.New[types.UID, observedLease](watchedLocks)

// liveHolder returns a lock's holder until this process has seen no renewal for the lock's life, as client-go's
// leader election does. The holder's own timestamp only tells one renewal from the next, so no two clocks need agree.
func liveHolder(meta metav1.ObjectMeta, now time.Time) string {
	current := leaseOf(meta)
	if current.holder == "" {
		observedLeases.Remove(meta.UID)
		return ""
	}
	seen, known := observedLeases.Get(meta.UID)
	if !known || seen.lease != current {
		observedLeases.Add(meta.UID, observedLease{current, now})
	} else if now.Sub(seen.since) > current.life {
		return ""
	}
	return current.holder
}

// Outlast returns nil once the lock that base saw has expired, and [ErrLocked] as soon as its holder shows a sign of life.
func (s Store) Outlast(ctx context.Context, base Snapshot) error {
	if base.Holder == "" {
		return nil
	}
	return awaitExpiry(ctx, base.stateMeta.ResourceVersion, s.readLock)
}

func (s Store) readLock(ctx context.Context) (metav1.ObjectMeta, error) {
	secret, err := s.secrets().Get(ctx, s.stateName(), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return metav1.ObjectMeta{}, ErrStale
	case err != nil:
		return metav1.ObjectMeta{}, fmt.Errorf("read the lock of release %s in namespace %s: %w", s.Release, s.Namespace, err)
	}
	return secret.ObjectMeta, nil
}

// awaitExpiry polls a lock until it expires, or until its Secret no longer has the given resource version.
func awaitExpiry(ctx context.Context, resourceVersion string, read func(context.Context) (metav1.ObjectMeta, error)) error {
	for {
		meta, err := read(ctx)
		if err != nil {
			return err
		}
		holder := liveHolder(meta, time.Now())
		moved := meta.ResourceVersion != resourceVersion
		switch {
		case moved && holder != "":
			return fmt.Errorf("%w: %s", ErrLocked, holder)
		case moved:
			return ErrStale
		case holder == "":
			return nil
		case !cluster.Sleep(ctx, lookEvery):
			return context.Cause(ctx)
		}
	}
}
