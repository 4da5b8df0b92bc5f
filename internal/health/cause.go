package health

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/cluster"
	"github.com/skeg-dev/skeg/internal/manifest"
	"github.com/skeg-dev/skeg/internal/redact"
)

// A cause that one pod has nearly always shows among the first pods.
const podSample = 100

// Examiner finds out why objects are not ready.
type Examiner struct {
	Client  *cluster.Client
	Secrets *redact.Redactor
	// Patience is how long a pod may be unready before that alone counts as a fault.
	Patience time.Duration
	// Checks are the release's own rules.
	Checks []v1.HealthCheck
	// Logs asks for the last log lines of a failed container.
	Logs bool
}

// Examine judges one of a manifest's objects and finds the cause of its trouble. live is nil for a missing one.
func (e Examiner) Examine(ctx context.Context, object manifest.Object, live *unstructured.Unstructured) Verdict {
	return e.Explain(ctx, Judge(object, live), live)
}

// Explain adds the cause to a verdict where the object or its pods show one, and hides secrets in it.
// Diagnosis is a courtesy, so a read that fails only makes the message shorter.
func (e Examiner) Explain(ctx context.Context, verdict Verdict, live *unstructured.Unstructured) Verdict {
	if verdict.State == Ready || live == nil {
		return verdict
	}
	if kind := verdict.Object; kind.Group != "" && kind.Group != "apps" && !kind.IsJob() {
		verdict.Message = e.Secrets.Text(verdict.Message)
		return verdict
	}
	if cause := e.cause(ctx, live); cause != "" {
		verdict.Message += "; " + cause
		if verdict.State == Progressing {
			verdict.State = Broken
		}
	}
	return verdict
}

func (e Examiner) cause(ctx context.Context, live *unstructured.Unstructured) string {
	if refusal := Condition(live, "ReplicaFailure"); refusal["status"] == "True" {
		return e.Secrets.Text(describe(refusal))
	}
	for _, pod := range e.pods(ctx, live) {
		if cause := e.podCause(pod); cause != "" {
			return "pod " + pod.Name + " " + cause
		}
	}
	return ""
}

func (e Examiner) pods(ctx context.Context, live *unstructured.Unstructured) []corev1.Pod {
	id := manifest.IDOf(live)
	if id.IsCore("Pod") {
		var pod corev1.Pod
		if runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &pod) != nil {
			return nil
		}
		return []corev1.Pod{pod}
	}
	fields, found, _ := unstructured.NestedMap(live.Object, "spec", "selector")
	var selector metav1.LabelSelector
	if id.Group == "" || !found || runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &selector) != nil {
		return nil
	}
	list, err := e.Client.Core.Pods(id.Namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(&selector), Limit: podSample})
	if err != nil {
		return nil
	}
	// Selectors can overlap, as when a chart's hook pods carry its workload's labels.
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		owner := metav1.GetControllerOf(&pod)
		through := owner != nil && id.Kind == "Deployment" && owner.Kind == "ReplicaSet" && strings.HasPrefix(owner.Name, id.Name+"-")
		return pod.DeletionTimestamp != nil || owner == nil || (owner.UID != live.GetUID() && !through)
	})
}

func (e Examiner) podCause(pod corev1.Pod) string {
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if cause := e.containerCause(container); cause != "" {
			return "has container " + container.Name + " " + cause
		}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable {
			return "cannot be scheduled: " + e.Secrets.Text(condition.Message)
		}
	}
	since := pod.CreationTimestamp.Time
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			if condition.Status == corev1.ConditionTrue {
				return ""
			}
			since = condition.LastTransitionTime.Time
		}
	}
	if pod.Status.Phase != corev1.PodSucceeded && time.Since(since) > e.Patience {
		return fmt.Sprintf("has not been ready for over %s", e.Patience)
	}
	return ""
}

// containerCause leaves out termination messages, which can be the container's log.
func (e Examiner) containerCause(container corev1.ContainerStatus) string {
	waiting, ended, last := container.State.Waiting, container.State.Terminated, container.LastTerminationState.Terminated
	switch {
	case ended != nil && ended.ExitCode != 0:
		return fmt.Sprintf("that ended with exit code %d (%s)", ended.ExitCode, ended.Reason)
	case waiting == nil, waiting.Reason == "", waiting.Reason == "ContainerCreating", waiting.Reason == "PodInitializing":
		return ""
	case waiting.Reason == "CrashLoopBackOff" && last != nil:
		return fmt.Sprintf("in CrashLoopBackOff after exit code %d", last.ExitCode)
	case strings.Contains(waiting.Reason, "Image"):
		// Pulls alternate between two reasons, which would change the status each time.
		return "whose image " + e.Secrets.Text(container.Image) + " cannot be pulled"
	}
	return "in " + waiting.Reason + ": " + e.Secrets.Text(waiting.Message)
}

// Summary joins the first few verdicts into one line.
func Summary(verdicts []Verdict) string {
	const shown = 3
	var parts []string
	for _, verdict := range verdicts[:min(shown, len(verdicts))] {
		parts = append(parts, verdict.String())
	}
	if len(verdicts) > shown {
		parts = append(parts, fmt.Sprintf("and %d more", len(verdicts)-shown))
	}
	return strings.Join(parts, "; ")
}
