package helmoperator

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/skeg-dev/skeg/internal/helmrelease/fluxv1"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
)

// crdRecheck covers a CRD whose coming woke nobody.
const crdRecheck = 10 * time.Second

func (c *controller) newInformer(api fluxv1.API) (cache.SharedIndexInformer, error) {
	resource := c.client.Resource(api.Resource()).Namespace(c.host.Options.AllowNamespace)
	informer := cache.NewSharedIndexInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return resource.List(ctx, options)
		},
		WatchFuncWithContext: resource.Watch,
	}, &unstructured.Unstructured{}, 0, cache.Indexers{})
	keyOf := func(object *unstructured.Unstructured) key { return key{api, client.ObjectKeyFromObject(object)} }
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(added any) {
			if object, ok := added.(*unstructured.Unstructured); ok {
				c.wake(keyOf(object))
			}
		},
		UpdateFunc: func(before, after any) {
			old, _ := before.(*unstructured.Unstructured)
			now, _ := after.(*unstructured.Unstructured)
			if old.GetUID() != now.GetUID() || old.GetGeneration() != now.GetGeneration() ||
				!maps.Equal(old.GetAnnotations(), now.GetAnnotations()) {
				c.wake(keyOf(now))
			}
		},
		DeleteFunc: func(gone any) {
			if object, ok := gone.(*unstructured.Unstructured); ok {
				c.noteDeletion(keyOf(object), object)
			} else if name, err := cache.DeletionHandlingObjectToName(gone); err == nil {
				// Its last annotations are unknown, and one of them may have said to leave the release.
				c.host.Options.Log.Warn("the resource was deleted while the watch was down, so its release stays",
					"release", name.String(), "api", api)
				c.wake(key{api, name.AsNamespacedName()})
			}
		},
	})
	return informer, errors.Join(err, informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
		if apierrors.IsForbidden(err) {
			c.host.Options.Log.Warn("cannot watch; give the operator get, list and watch on "+api.Resource().GroupResource().String(),
				"error", err)
		}
	}))
}

func (c *controller) noteDeletion(k key, object *unstructured.Unstructured) {
	c.mu.Lock()
	c.deleted[k] = object
	c.mu.Unlock()
	c.wake(k)
}

// startWatches starts each watch once its CRD is there.
func (c *controller) startWatches(ctx context.Context) {
	for missing := fluxv1.APIs(); len(missing) > 0 && ctx.Err() == nil; {
		served, err := c.host.Engine.Reader().Discovery.APIs(ctx)
		missing = slices.DeleteFunc(missing, func(api fluxv1.API) bool {
			if err != nil || !slices.Contains(served.Versions, string(api)+"/"+api.Kind().Kind) {
				return false
			}
			c.watches.Go(func() { c.informers[api].RunWithContext(ctx) })
			c.watches.Go(func() {
				if cache.WaitForCacheSync(ctx.Done(), c.informers[api].HasSynced) {
					c.host.Options.Log.Info("serving " + string(api))
				}
			})
			return true
		})
		select {
		case <-ctx.Done():
		case <-c.apisChanged:
		case <-time.After(crdRecheck):
		}
	}
}

// current returns the resource as the cache has it, or nil.
func (c *controller) current(k key) *unstructured.Unstructured {
	item, _, _ := c.informers[k.api].GetStore().GetByKey(k.String())
	object, _ := item.(*unstructured.Unstructured)
	return object
}

// all returns an API's resources, from the server while the cache is not filled. One that is not served or not readable has none.
func (c *controller) all(ctx context.Context, api fluxv1.API) (objects []*unstructured.Unstructured, err error) {
	if informer := c.informers[api]; informer.HasSynced() {
		for _, item := range informer.GetStore().List() {
			if object, ok := item.(*unstructured.Unstructured); ok {
				objects = append(objects, object)
			}
		}
		return objects, nil
	}
	for page, err := range cluster.Pages(ctx, c.client.Resource(api.Resource()).Namespace(c.host.Options.AllowNamespace).List, "") {
		switch {
		case apierrors.IsNotFound(err) || apierrors.IsForbidden(err):
			return nil, nil
		case err != nil:
			return nil, fmt.Errorf("list %s: %w", api.Resource().GroupResource(), err)
		}
		for i := range page.Items {
			objects = append(objects, &page.Items[i])
		}
	}
	return objects, nil
}
