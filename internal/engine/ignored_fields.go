package engine

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/skeg-dev/skeg/internal/chart/patch"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/diff"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// ignoredFields lists the fields of an object that keep their live value, in repairs and in upgrades alike.
func (o *objectPlanner) ignoredFields(
	ctx context.Context, object manifest.Object, live *unstructured.Unstructured, owners diff.Owners,
) ([]diff.Path, error) {
	paths := append(injectedBundles(object, owners), o.liveKeys(object, live, owners)...)
	if id := object.ID(); id.Group == "rbac.authorization.k8s.io" && id.Kind == "ClusterRole" && object.Object["aggregationRule"] != nil {
		paths = append(paths, diff.Fields("rules"))
	}
	scaled, err := o.autoscaled(ctx, object, live, owners)
	if err != nil {
		return nil, err
	}
	if scaled {
		paths = append(paths, replicas())
	}
	for _, rule := range helmrelease.Drift(o.release.Spec).Ignore {
		matches, err := patch.Matches(rule.Target, object.Unstructured)
		if err != nil {
			return nil, err
		}
		for _, pointer := range rule.Paths {
			if matches {
				paths = append(paths, owners.Locate(object.Unstructured, pointer))
			}
		}
	}
	for _, conflict := range o.givenUpConflicts(object, owners) {
		paths = append(paths, conflict.Path)
	}
	return paths, nil
}

// injectedBundles finds the caBundle fields in which the chart has no certificate, for an injector to fill.
func injectedBundles(object manifest.Object, owners diff.Owners) []diff.Path {
	var bundles []diff.Path
	switch id := object.ID(); {
	case id.IsCRD():
		bundles = append(bundles, diff.Fields("spec", "conversion", "webhook", "clientConfig", "caBundle"))
	case id.Group == "apiregistration.k8s.io":
		bundles = append(bundles, diff.Fields("spec", "caBundle"))
	case id.Group == "admissionregistration.k8s.io":
		for _, webhook := range manifest.Items(object.Object, "webhooks") {
			name, _ := webhook["name"].(string)
			bundles = append(bundles, diff.Fields("webhooks").Named(name).Field("clientConfig", "caBundle"))
		}
	}
	return slices.DeleteFunc(bundles, func(path diff.Path) bool {
		value, declared := path.Get(object.Object)
		text, _ := value.(string)
		decoded, _ := base64.StdEncoding.DecodeString(text)
		injector := owners.Other(path)
		return !declared || bytes.Contains(decoded, []byte("-----BEGIN CERTIFICATE")) || injector == "" || diff.ByHand(injector)
	})
}

func replicas() diff.Path { return diff.Fields("spec", "replicas") }

func (o *objectPlanner) autoscaled(
	ctx context.Context, object manifest.Object, live *unstructured.Unstructured, owners diff.Owners,
) (bool, error) {
	count := func(of *unstructured.Unstructured) (int64, bool) {
		value, _ := replicas().Get(of.Object)
		number, ok := value.(int64)
		return number, ok
	}
	if _, scales := count(live); !scales {
		return false, nil
	}
	// An autoscaler rests at zero, so a change of the chart's own count to or from zero is meant to take effect.
	// A revision that failed may not have written its count, so the last that succeeded is asked too.
	for _, stored := range []*storage.Revision{o.stored.Live(), o.stored.Deployed} {
		previous, known := stored.Objects().Find(object.ID())
		if !known {
			continue
		}
		before, had := count(previous.Unstructured)
		after, has := count(object.Unstructured)
		if has && (had && before == 0) != (after == 0) {
			return false, nil
		}
	}
	scaled, err := o.autoscalers.scale(ctx, object.ID())
	if apierrors.IsForbidden(err) {
		return owners.Other(replicas()) == "kube-controller-manager", nil
	}
	return scaled, err
}

// autoscalers knows which workloads have one once the plan is applied. It lists each namespace once.
type autoscalers struct {
	client *cluster.Client
	// declared are the target's objects, dropped those of the revision before, and deployed those of the last that succeeded.
	declared, dropped, deployed *manifest.Contents

	mu   sync.Mutex
	live map[string][]unstructured.Unstructured
}

func (a *autoscalers) scale(ctx context.Context, workload manifest.ID) (bool, error) {
	for _, object := range a.declared.Objects {
		if scales(object.Unstructured, workload) {
			return true, nil
		}
	}
	live, err := a.in(ctx, workload.Namespace)
	return slices.ContainsFunc(live, func(autoscaler unstructured.Unstructured) bool {
		_, ours := a.dropped.Find(manifest.IDOf(&autoscaler))
		_, unpruned := a.deployed.Find(manifest.IDOf(&autoscaler))
		return !ours && !unpruned && scales(&autoscaler, workload)
	}), err
}

func scales(autoscaler *unstructured.Unstructured, workload manifest.ID) bool {
	if autoscaler.GetKind() != "HorizontalPodAutoscaler" || autoscaler.GetNamespace() != workload.Namespace {
		return false
	}
	target, _, _ := unstructured.NestedStringMap(autoscaler.Object, "spec", "scaleTargetRef")
	return target["kind"] == workload.Kind && target["name"] == workload.Name
}

func (a *autoscalers) in(ctx context.Context, namespace string) ([]unstructured.Unstructured, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if known, ok := a.live[namespace]; ok || namespace == "" {
		return known, nil
	}
	resource := cluster.Resource{
		GroupVersionResource: schema.GroupVersionResource{Group: "autoscaling", Version: "v2", Resource: "horizontalpodautoscalers"},
		Namespaced:           true,
	}
	items, err := a.client.List(ctx, resource, namespace, "")
	if err != nil {
		return nil, fmt.Errorf("list the autoscalers in namespace %s: %w", namespace, err)
	}
	if a.live == nil {
		a.live = map[string][]unstructured.Unstructured{}
	}
	a.live[namespace] = items
	return items, nil
}
