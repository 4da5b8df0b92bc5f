package health

import (
	"cmp"
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

const (
	// Pods that wait nearly always wait for the same reason, so only a few are asked about.
	pendingSample = 5
	// A pod that is younger has had no time to fail at mounting its volumes.
	mountTime = 10 * time.Second
)

// scene is what was read about one object. The rules go by it alone and read nothing.
type scene struct {
	Examiner

	now  time.Time
	live *unstructured.Unstructured
	// pods are the object's own, oldest first, less those that are being deleted.
	pods []corev1.Pod
	// newest is the ReplicaSet of a Deployment's current template, where that was needed and is known.
	newest *unstructured.Unstructured
	// events are oldest first. An object that was not asked about has no entry.
	events map[types.UID][]corev1.Event
	// claims are by name. One that could not be read has no entry.
	claims map[string]claim
}

func (e Examiner) newScene(live *unstructured.Unstructured) *scene {
	return &scene{Examiner: e, now: time.Now(), live: live, events: map[types.UID][]corev1.Event{}, claims: map[string]claim{}}
}

// look reads what may explain a workload or pod.
func (e Examiner) look(ctx context.Context, live *unstructured.Unstructured) *scene {
	s := e.newScene(live)
	s.pods = e.readPods(ctx, live)
	if isApps(live, "Deployment") && (!s.allUpdated() || Condition(live, "ReplicaFailure") != nil) {
		s.newest = e.readNewest(ctx, live)
	}
	if s.lacksPods() {
		s.events[live.GetUID()] = e.readEvents(ctx, live)
	}
	asked := 0
	for _, pod := range slices.Backward(s.pods) {
		stuck := unschedulable(&pod) != nil || s.now.Sub(pod.CreationTimestamp.Time) > mountTime
		if pod.Status.Phase == corev1.PodPending && stuck && asked < pendingSample {
			asked++
			s.events[pod.UID] = e.readEvents(ctx, &pod)
			s.readClaims(ctx, &pod)
		}
	}
	return s
}

func selectorOf(live *unstructured.Unstructured) (string, bool) {
	fields, found, _ := unstructured.NestedMap(live.Object, "spec", "selector")
	selector, err := metav1.LabelSelectorAsSelector(typed[metav1.LabelSelector](fields))
	if !found || err != nil {
		return "", false
	}
	return selector.String(), true
}

func (e Examiner) readPods(ctx context.Context, live *unstructured.Unstructured) (pods []corev1.Pod) {
	if manifest.IDOf(live).IsCore("Pod") {
		if pod := typed[corev1.Pod](live.Object); pod != nil {
			pods = append(pods, *pod)
		}
		return pods
	}
	selector, ok := selectorOf(live)
	if !ok {
		return nil
	}
	for list, err := range cluster.Pages(ctx, e.Client.Core.Pods(live.GetNamespace()).List, selector) {
		if err != nil {
			break
		}
		pods = append(pods, slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return !belongs(&pod, live) })...)
	}
	slices.SortFunc(pods, func(a, b corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return pods
}

// belongs is needed because selectors can overlap, as when a chart's hook pods carry its workload's labels.
func belongs(pod *corev1.Pod, live *unstructured.Unstructured) bool {
	owner := metav1.GetControllerOf(pod)
	// An evicted pod stays behind after its controller has replaced it.
	replaced := pod.Status.Phase == corev1.PodFailed && !manifest.IDOf(live).IsJob()
	switch {
	case owner == nil, pod.DeletionTimestamp != nil, replaced:
		return false
	case isApps(live, "Deployment"):
		// A ReplicaSet's name is its Deployment's, shortened if need be, and the hash.
		suffix := "-" + pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
		name := live.GetName()
		return owner.Kind == "ReplicaSet" && owner.Name == name[:min(len(name), 253-len(suffix))]+suffix
	}
	return owner.UID == live.GetUID()
}

func (e Examiner) readNewest(ctx context.Context, deployment *unstructured.Unstructured) *unstructured.Unstructured {
	selector, ok := selectorOf(deployment)
	if !ok {
		return nil
	}
	replicaSets := cluster.Resource{GroupVersionResource: appsv1.SchemeGroupVersion.WithResource("replicasets"), Namespaced: true}
	sets, _ := e.Client.List(ctx, replicaSets, deployment.GetNamespace(), selector)
	for i := range sets {
		if set := &sets[i]; metav1.IsControlledBy(set, deployment) && sameTemplate(set, deployment) {
			return set
		}
	}
	return nil
}

func (e Examiner) readEvents(ctx context.Context, about metav1.Object) []corev1.Event {
	list, err := e.Client.Core.Events(about.GetNamespace()).List(ctx,
		metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(about.GetUID())})
	if err != nil {
		return nil
	}
	slices.SortStableFunc(list.Items, func(a, b corev1.Event) int { return lastSeen(&a).Compare(lastSeen(&b)) })
	return list.Items
}

func lastSeen(event *corev1.Event) time.Time {
	if event.Series != nil {
		return event.Series.LastObservedTime.Time
	}
	return cmp.Or(event.LastTimestamp.Time, event.EventTime.Time, event.CreationTimestamp.Time)
}

// latest returns the last Event with one of the reasons, or nil.
func latest(events []corev1.Event, reasons ...string) *corev1.Event {
	for _, event := range slices.Backward(events) {
		if slices.Contains(reasons, event.Reason) {
			return &event
		}
	}
	return nil
}

func (s *scene) readClaims(ctx context.Context, pod *corev1.Pod) {
	for _, name := range claimsOf(pod) {
		if _, known := s.claims[name]; known {
			continue
		}
		if live, _, err := s.Client.Find(ctx, claimID(pod, name), "v1"); err == nil {
			s.claims[name] = s.readClaim(ctx, live)
		}
	}
}

func (e Examiner) readClaim(ctx context.Context, live *unstructured.Unstructured) claim {
	found := claim{live: live}
	if live == nil || text(live, "status", "phase") == string(corev1.ClaimBound) {
		return found
	}
	found.events = e.readEvents(ctx, live)
	if name := text(live, "spec", "storageClassName"); name != "" {
		class, _, _ := e.Client.Find(ctx, manifest.ID{Group: storagev1.GroupName, Kind: "StorageClass", Name: name}, "v1")
		found.bindsLate = class != nil && text(class, "volumeBindingMode") == string(storagev1.VolumeBindingWaitForFirstConsumer)
	}
	return found
}
