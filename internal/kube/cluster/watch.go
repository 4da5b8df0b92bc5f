package cluster

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
)

// Scope is what one watch covers.
type Scope struct {
	// Client is the cluster's [Shared.Watcher].
	Client   metadata.Interface
	Resource schema.GroupVersionResource
	// Namespace is empty for all of them.
	Namespace string
	Selector  string
}

// Observer hears of changes in a scope.
type Observer struct {
	// Started is called whenever the watch begins anew. Changes before that moment were not reported.
	Started func()
	// Changed is called for each change, with the object's metadata only. A deleted one has no resource version.
	Changed func(*metav1.PartialObjectMetadata)
	// Forbidden is called once when the watch is refused. It is then tried again only now and then.
	Forbidden func(error)
	// Lost, if set, is called once when the server cannot be reached any more.
	Lost func()
}

// Watch reports the changes in a scope until ctx ends. Unlike an informer it lists nothing and stores nothing,
// so its memory does not depend on how many objects there are.
func Watch(ctx context.Context, scope Scope, observer Observer) {
	watcher := scopeWatcher{objects: scope.Client.Resource(scope.Resource).Namespace(scope.Namespace), scope: scope, observer: observer}
	quickly := wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 0.2, Steps: 8, Cap: 15 * time.Second}
	backoff := quickly
	reported := false
	lost := false
	for ctx.Err() == nil {
		began := time.Now()
		err := watcher.follow(ctx)
		// A version from the future is what remains after etcd was restored from a backup.
		if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) || apierrors.IsNotFound(err) ||
			apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge) {
			watcher.version = ""
		}
		if apierrors.IsForbidden(err) && !reported {
			observer.Forbidden(err)
		}
		unreachable := err != nil && !IsAPIError(err) && ctx.Err() == nil
		if unreachable && !lost && observer.Lost != nil {
			observer.Lost()
		}
		reported = apierrors.IsForbidden(err)
		lost = unreachable
		if time.Since(began) > quickly.Cap {
			backoff = quickly
		}
		pause := backoff.Step()
		if reported && backoff.Steps == 0 {
			pause = time.Minute
		}
		Sleep(ctx, pause)
	}
}

// Sleep waits, and reports whether ctx has outlasted that.
func Sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
	return ctx.Err() == nil
}

type scopeWatcher struct {
	objects  metadata.ResourceInterface
	scope    Scope
	observer Observer
	version  string
}

func (w *scopeWatcher) follow(ctx context.Context) error {
	if w.version == "" {
		// Only the resource version is wanted, so ask for a name that no object can have.
		list, err := w.objects.List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=-", Limit: 1})
		if err != nil {
			return err
		}
		w.version = list.ResourceVersion
		w.observer.Started()
	}
	stream, err := w.objects.Watch(ctx, metav1.ListOptions{
		LabelSelector: w.scope.Selector, ResourceVersion: w.version, AllowWatchBookmarks: true,
	})
	if err != nil {
		return err
	}
	defer stream.Stop()
	for event := range stream.ResultChan() {
		if event.Type == watch.Error {
			return apierrors.FromObject(event.Object)
		}
		object, ok := event.Object.(*metav1.PartialObjectMetadata)
		if !ok {
			return fmt.Errorf("watch %s: unexpected %T", w.scope.Resource, event.Object)
		}
		w.version = object.ResourceVersion
		if event.Type == watch.Deleted {
			object.ResourceVersion = ""
		}
		if event.Type != watch.Bookmark {
			w.observer.Changed(object)
		}
	}
	return nil
}
