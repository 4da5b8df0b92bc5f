package health

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// Part is a pod or claim that an object depends on.
type Part struct {
	Result

	Parts []Part
}

// Parts returns a workload's pods with their claims, or a pod's claims. live may be nil.
func (e Examiner) Parts(ctx context.Context, live *unstructured.Unstructured) (parts []Part) {
	if live == nil || !hasPods(live) {
		return nil
	}
	s := e.look(ctx, live)
	for pod := range slices.Values(s.pods) {
		s.readClaims(ctx, &pod)
		if manifest.IDOf(live).IsCore("Pod") {
			return s.claimParts(&pod)
		}
		parts = append(parts, Part{
			Result: s.podCause(&pod).on(manifest.ID{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}), Parts: s.claimParts(&pod),
		})
	}
	return parts
}

func (s *scene) claimParts(pod *corev1.Pod) (parts []Part) {
	for _, name := range claimsOf(pod) {
		if of, known := s.claims[name]; known {
			parts = append(parts, Part{Result: s.claimCause(of).on(claimID(pod, name))})
		}
	}
	return parts
}

func (c cause) on(id manifest.ID) Result {
	return Result{Object: id, State: c.state, Message: c.text}
}
