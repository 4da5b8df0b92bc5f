package health

import (
	"math"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// refusalPreamble ends with the name of the pod, which is another at each attempt.
var refusalPreamble = regexp.MustCompile(`^.*?(?:pods|Pod) "[^"]*" is (?:forbidden|invalid): |^\(combined from similar events\): (?:Error creating: )?|^Error creating: `)

func hasPods(live *unstructured.Unstructured) bool {
	id := manifest.IDOf(live)
	return id.Runs() || id.Group == "apps" && slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"}, id.Kind)
}

// ReadyIgnoringPods reports whether a workload counts as ready, as it does for helm, though some of its pods are not.
func ReadyIgnoringPods(live *unstructured.Unstructured) bool {
	exempt := isApps(live, "StatefulSet") && updatesOnDelete(live) || isApps(live, "Deployment") && flag(live, "spec", "paused")
	return exempt && number(live, "status", "readyReplicas") < number(live, "spec", "replicas")
}

// doubt overturns a verdict of Ready for a plain fault. Being slow is none: such pods may wait for a person.
func (s *scene) doubt(verdict Result) Result {
	found := s.cause()
	if found.state.Unhealthy() {
		verdict.State = Broken
		verdict.Message = found.text
		verdict.Log = found.log
	}
	return verdict
}

// explain adds the gravest cause to the verdict on a workload or pod.
func (s *scene) explain(verdict Result) Result {
	if at := timeOf(Condition(s.live, "Progressing"), "lastUpdateTime"); verdict.State == Failed && !at.IsZero() && !s.isNew(at) {
		// The deadline had passed before the operation began.
		verdict.State = Broken
	}
	verdict.Message = s.quote(verdict.Message)
	return verdict.with(s.cause())
}

func (s *scene) cause() cause {
	found := s.refusal()
	var old cause
	for i := range s.pods {
		// Of a Job's attempts the last says most. Of other pods the first does, and it changes least often.
		pod := &s.pods[i]
		if manifest.IDOf(s.live).IsJob() {
			pod = &s.pods[len(s.pods)-1-i]
		}
		of := s.podCause(pod)
		switch {
		case of.state == Ready:
		case manifest.IDOf(s.live).IsCore("Pod"):
			found = of.after("it")
		case s.isCurrent(pod):
			found = graver(found, of.after("pod "+pod.Name))
		default:
			old = graver(old, of.after("pod "+pod.Name))
		}
	}
	return graver(graver(found, old), s.unavailability())
}

// unavailability stands in for the pods of a Deployment where none can be seen.
func (s *scene) unavailability() cause {
	available := Condition(s.live, "Available")
	if len(s.pods) > 0 || available["status"] != "False" || !s.overdue(timeOf(available, "lastTransitionTime")) {
		return cause{}
	}
	return cause{state: Broken, text: "it has not been available for over " + s.deadline().String()}
}

// refusal finds out whether the workload's controller may not create its pods.
func (s *scene) refusal() cause {
	var message string
	var current bool
	if failure := Condition(s.live, "ReplicaFailure"); failure["status"] == "True" {
		// A Deployment also repeats the failures of its old ReplicaSets.
		if s.newest != nil {
			failure = Condition(s.newest, "ReplicaFailure")
		}
		if failure["reason"] != "FailedCreate" {
			return cause{}
		}
		message, _ = failure["message"].(string)
		current = (s.newest != nil || s.live.GetGeneration() == 1) && s.isNew(timeOf(failure, "lastTransitionTime"))
	} else if event := latest(s.events[s.live.GetUID()], "FailedCreate"); event != nil {
		at := lastSeen(event)
		written := specWritten(s.live)
		if at.Before(written) || len(s.pods) > 0 && at.Before(s.pods[len(s.pods)-1].CreationTimestamp.Time) {
			return cause{}
		}
		// Times are in whole seconds, so an Event from the second of a change may be about the template before it.
		message = event.Message
		current = (s.live.GetGeneration() == 1 || at.After(written)) && s.isNew(at)
	} else {
		return cause{}
	}
	found := cause{state: Broken, text: "its pods are refused: " + s.quote(refusalPreamble.ReplaceAllString(message, ""))}
	if current && strings.Contains(message, "violates PodSecurity") {
		found.state = Failed
	}
	return found
}

// lacksPods reports whether a kind that tells of refusals only in Events has fewer pods than it wants.
func (s *scene) lacksPods() bool {
	switch {
	case isApps(s.live, "StatefulSet"):
		return int64(len(s.pods)) < number(s.live, "spec", "replicas")
	case isApps(s.live, "DaemonSet"):
		return int64(len(s.pods)) < number(s.live, "status", "desiredNumberScheduled") || !Observed(s.live)
	}
	return manifest.IDOf(s.live).IsJob() && number(s.live, "status", "active") == 0
}

func (s *scene) allUpdated() bool {
	return Observed(s.live) && number(s.live, "status", "updatedReplicas") == number(s.live, "status", "replicas")
}

// isCurrent reports whether a pod is known to be made from the current template, so that no rollout will replace it.
func (s *scene) isCurrent(pod *corev1.Pod) bool {
	switch {
	case isApps(s.live, "Deployment") && s.newest != nil:
		return metav1.IsControlledBy(pod, s.newest)
	case isApps(s.live, "Deployment"):
		return s.allUpdated()
	case isApps(s.live, "StatefulSet"):
		return Observed(s.live) && pod.Labels[appsv1.StatefulSetRevisionLabel] == text(s.live, "status", "updateRevision")
	case isApps(s.live, "DaemonSet"):
		return pod.Labels["pod-template-generation"] == s.live.GetAnnotations()[appsv1.DeprecatedTemplateGeneration]
	}
	return true
}

// sameTemplate compares as the Deployment controller does. The revision annotation would not do: it lags behind the spec.
func sameTemplate(replicaSet, deployment *unstructured.Unstructured) bool {
	template := func(of *unstructured.Unstructured) map[string]any {
		fields, _, _ := unstructured.NestedMap(of.Object, "spec", "template")
		unstructured.RemoveNestedField(fields, "metadata", "labels", appsv1.DefaultDeploymentUniqueLabelKey)
		return fields
	}
	return reflect.DeepEqual(template(replicaSet), template(deployment))
}

// isNew reports whether something happened during the operation. The server's times are in whole seconds.
func (s *scene) isNew(at time.Time) bool { return !at.Before(s.Since.Truncate(time.Second)) }

func (s *scene) deadline() time.Duration {
	if seconds := number(s.live, "spec", "progressDeadlineSeconds"); seconds > 0 && seconds < math.MaxInt32 {
		return time.Duration(seconds) * time.Second
	}
	return s.Patience
}

func (s *scene) overdue(since time.Time) bool { return s.now.Sub(since) > s.deadline() }
