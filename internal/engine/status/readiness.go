package status

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/kube/health"
)

// CurrentReadyCondition returns the Ready condition if an operator keeps it true to the current spec, and otherwise nil.
func CurrentReadyCondition(resource *v1.HelmRelease) *metav1.Condition {
	ready := meta.FindStatusCondition(resource.Status.Conditions, v1.ConditionReady)
	if ready == nil || ready.Status == metav1.ConditionUnknown || resource.Spec.Suspend ||
		resource.Status.ObservedGeneration != resource.Generation {
		return nil
	}
	return ready
}

// Readiness says whether the release is ready, and why.
// It goes by the Ready condition if that is for the current generation, and otherwise by what is in the cluster.
func (s *Status) Readiness(resource *v1.HelmRelease) (bool, string) {
	ready := CurrentReadyCondition(resource)
	unhealthy := slices.DeleteFunc(slices.Clone(s.Objects), func(verdict health.Result) bool { return !verdict.State.Unhealthy() })
	unready := slices.DeleteFunc(slices.Clone(s.Objects), func(verdict health.Result) bool { return verdict.State == health.Ready })
	switch open := s.Stored.State.Operation; {
	case resource.UID != "" && !resource.Spec.Suspend && resource.Status.ObservedGeneration != resource.Generation:
		return false, "no operator has acted on this spec yet"
	case ready != nil && ready.Status == metav1.ConditionTrue && len(unhealthy) > 0 && resource.Spec.Wait != v1.WaitNone:
		// The operator is behind, or is not running.
		return false, health.Summary(unhealthy)
	case ready != nil:
		return ready.Status == metav1.ConditionTrue, ready.Message
	case s.Latest == nil:
		return false, "not installed"
	case open != nil && (s.Stored.Holder == "" || s.Stored.HolderSilent):
		return false, fmt.Sprintf("the %s was interrupted; run it again to finish it", open.Action)
	case s.Latest.Status != "deployed":
		return false, fmt.Sprintf("revision %d is %s: %s", s.Latest.Revision, s.Latest.Status, s.Latest.Description)
	case len(unready) > 0:
		return false, health.Summary(unready)
	}
	return true, fmt.Sprintf("revision %d is deployed", s.Latest.Revision)
}
