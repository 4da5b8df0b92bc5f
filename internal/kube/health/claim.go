package health

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

const claimKind = "PersistentVolumeClaim"

// claim is what was read about a PersistentVolumeClaim.
type claim struct {
	// live is nil for one that does not exist.
	live   *unstructured.Unstructured
	events []corev1.Event
	// bindsLate says that its class makes no volume until a pod needs one.
	bindsLate bool
}

// claimsOf names the claims that a pod mounts.
func claimsOf(pod *corev1.Pod) (names []string) {
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil && !slices.Contains(names, volume.PersistentVolumeClaim.ClaimName) {
			names = append(names, volume.PersistentVolumeClaim.ClaimName)
		}
	}
	return names
}

func claimID(pod *corev1.Pod, name string) manifest.ID {
	return manifest.ID{Kind: claimKind, Namespace: pod.Namespace, Name: name}
}

// claimCause words a claim's health to follow "is".
func (s *scene) claimCause(of claim) cause {
	if of.live == nil {
		return cause{state: Missing, text: "missing"}
	}
	phase := corev1.PersistentVolumeClaimPhase(text(of.live, "status", "phase"))
	wanted := of.live.GetAnnotations()["volume.kubernetes.io/selected-node"] != ""
	// The class may be unreadable, and then the binder's Events tell the same.
	late := of.bindsLate || latest(of.events, "WaitForFirstConsumer", "WaitForPodScheduled") != nil
	// A provisioner that fails keeps announcing new attempts, so only a success takes a failure back.
	failure := latest(of.events, "ProvisioningFailed", "FailedBinding", "VolumeMismatch", "ProvisioningSucceeded")
	switch {
	case of.live.GetDeletionTimestamp() != nil:
		return cause{state: Broken, text: Terminating(of.live)}
	case phase == corev1.ClaimBound:
		return cause{state: Ready}
	case phase == corev1.ClaimLost:
		return cause{state: Broken, text: "without its volume " + text(of.live, "spec", "volumeName")}
	case late && !wanted && text(of.live, "spec", "volumeName") == "":
		return cause{state: Ready, text: "waiting for its first consumer"}
	case failure != nil && failure.Reason != "ProvisioningSucceeded":
		return cause{state: Broken, text: "not bound: " + s.quote(strings.TrimPrefix(failure.Message, "(combined from similar events): "))}
	}
	found := cause{state: Progressing, text: "not bound"}
	if provisioner := of.live.GetAnnotations()["volume.kubernetes.io/storage-provisioner"]; provisioner != "" {
		found.text += ": " + s.quote(provisioner) + " has made no volume for it yet"
	}
	// A claim that waited for a consumer may be far older than the request for its volume.
	if !wanted && s.overdue(of.live.GetCreationTimestamp().Time) {
		found.state = Broken
	}
	return found
}
