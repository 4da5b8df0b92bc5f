package health

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

const (
	// The kubelet's pauses between this many restarts add up to five minutes, which is helm's default timeout.
	hopelessRestarts = 6
	// The kubelet forgives the crashes of a container that has run for this long.
	forgiveness = 10 * time.Minute
	// An autoscaler has had time to say that it adds a node once a pod has waited this long.
	autoscalerTime = 30 * time.Second
)

// schedulerAfterword is what the scheduler says of remedies that it tried.
var schedulerAfterword = regexp.MustCompile(`\.? *(no new claims to deallocate|preemption:).*`)

// podCause words a pod's health to follow its name.
func (s *scene) podCause(pod *corev1.Pod) cause {
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
		return cause{state: Ready, text: "has completed"}
	case isReady(pod) && !runsToEnd(pod):
		return cause{state: Ready}
	}
	var found cause
	for _, container := range containersOf(pod) {
		found = graver(found, s.containerCause(pod, container))
	}
	switch {
	case found.state != "":
		return found
	case pod.Status.Phase == corev1.PodFailed:
		return cause{state: Broken, text: "has failed: " + cmp.Or(pod.Status.Reason, "no reason is given")}
	case pod.Status.Phase == corev1.PodPending:
		found = s.pendingCause(pod)
	case runsToEnd(pod):
		return cause{state: Progressing, text: "is running", log: runningLog(pod)}
	case s.wasReady(pod):
		return cause{state: Broken, text: "is no longer ready", log: runningLog(pod)}
	default:
		found = cause{state: Progressing, text: "is not ready", log: runningLog(pod)}
	}
	// The init containers of a Job may take as long as its others.
	patient := ReadyIgnoringPods(s.live) || runsToEnd(pod) && found.log.Container != ""
	if found.state == Progressing && !patient && s.overdue(unreadySince(pod)) {
		found.state = Broken
		found.text = found.text + " (for over " + s.deadline().String() + ")"
	}
	return found
}

func runsToEnd(pod *corev1.Pod) bool {
	return pod.Spec.RestartPolicy == corev1.RestartPolicyNever || pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure
}

// wasReady tells a pod that has stopped working from one that is still starting.
func (s *scene) wasReady(pod *corev1.Pod) bool {
	if !s.isCurrent(pod) && !ReadyIgnoringPods(s.live) {
		// It is about to be replaced.
		return false
	}
	// The kubelet gives a new pod its start time and its Ready condition together, so a later change was from True.
	ready := podCondition(pod, corev1.PodReady)
	started := pod.Status.StartTime
	if ready != nil && started != nil && ready.LastTransitionTime.Sub(started.Time) > time.Second {
		return true
	}
	// All pods that a Deployment had when its rollout ended were ready then, and scaling does not move that time.
	rollout := Condition(s.live, "Progressing")
	return rollout["reason"] == "NewReplicaSetAvailable" && !pod.CreationTimestamp.After(timeOf(rollout, "lastUpdateTime"))
}

// containerCause leaves out termination messages, which can be the container's log.
func (s *scene) containerCause(pod *corev1.Pod, container corev1.ContainerStatus) cause {
	var reason string
	if container.State.Waiting != nil {
		reason = container.State.Waiting.Reason
	}
	subject := "has container " + container.Name
	ended := container.State.Terminated
	found := cause{state: Broken}
	switch {
	case reason == "InvalidImageName":
		found.text = subject + " whose image name " + s.quote(container.Image) + " is invalid"
		// OpenShift fills in the image of a workload with a trigger.
		if s.isCurrent(pod) && s.live.GetAnnotations()["image.openshift.io/triggers"] == "" {
			found.state = Failed
		}
	case reason == "ErrImagePull", reason == "ImagePullBackOff":
		// Pulls alternate between two reasons and messages, which would change the status each time.
		found.text = subject + " whose image " + s.quote(container.Image) + " cannot be pulled"
	case s.loops(pod, container):
		last := cmp.Or(ended, container.LastTerminationState.Terminated)
		found.text = subject + " in CrashLoopBackOff after " + exit(last)
		// While a container waits, its log is that of its last run.
		found.log = Log{Pod: pod.Name, Container: container.Name, previous: container.State.Running != nil}
		if container.RestartCount >= hopelessRestarts && s.blamesRollout(pod) {
			found.state = Failed
			found.crashLoop = true
		}
	case ended != nil && ended.ExitCode != 0:
		found.text = subject + " that ended with " + exit(ended)
		found.log = Log{Pod: pod.Name, Container: container.Name}
	case reason == "", reason == "ContainerCreating", reason == "PodInitializing":
		return cause{}
	default:
		found.text = subject + " in " + reason + ": " + s.quote(container.State.Waiting.Message)
	}
	return found
}

// loops holds all through a crash loop, in which a container waits, runs and ends by turns.
func (s *scene) loops(pod *corev1.Pod, container corev1.ContainerStatus) bool {
	state := container.State
	switch {
	case container.Ready, container.LastTerminationState.Terminated == nil, pod.Status.Phase == corev1.PodFailed:
		return false
	case state.Waiting != nil:
		return state.Waiting.Reason == "CrashLoopBackOff"
	case state.Terminated != nil:
		return state.Terminated.ExitCode != 0 || !runsToEnd(pod)
	}
	return container.RestartCount > 1 && state.Running != nil && s.now.Sub(state.Running.StartedAt.Time) < forgiveness
}

// blamesRollout reports whether a pod's crashes show that what the operation rolled out does not work.
func (s *scene) blamesRollout(pod *corev1.Pod) bool {
	// A Job has its own limit on attempts.
	if s.Since.IsZero() || manifest.IDOf(s.live).IsJob() {
		return false
	}
	// A container that runs may be in the attempt that succeeds.
	trying := slices.ContainsFunc(containersOf(pod), func(container corev1.ContainerStatus) bool {
		return container.State.Running != nil && !container.Ready && container.RestartCount > 0
	})
	worksElsewhere := slices.ContainsFunc(s.pods, func(other corev1.Pod) bool { return isReady(&other) && s.isCurrent(&other) })
	return !trying && !worksElsewhere && s.isCurrent(pod) && s.isNew(pod.CreationTimestamp.Time)
}

func exit(ended *corev1.ContainerStateTerminated) string {
	if ended.Reason == "" || ended.Reason == "Error" || ended.Reason == "Completed" {
		return fmt.Sprintf("exit code %d", ended.ExitCode)
	}
	return fmt.Sprintf("exit code %d (%s)", ended.ExitCode, ended.Reason)
}

func (s *scene) pendingCause(pod *corev1.Pod) cause {
	var volumes cause
	for _, name := range claimsOf(pod) {
		if of, known := s.claims[name]; known {
			volumes = graver(volumes, s.claimCause(of).after("needs claim "+name+", which is"))
		}
	}
	if volumes.state.Unhealthy() {
		return cause{state: Broken, text: volumes.text}
	}
	if volumes.state == Progressing {
		return volumes
	}
	if refusal := unschedulable(pod); refusal != nil {
		return s.schedulingCause(pod, refusal)
	}
	if event := latest(s.events[pod.UID], "FailedMount", "FailedAttachVolume"); event != nil && runningLog(pod).Container == "" {
		return cause{state: Progressing, text: "waits for a volume: " + s.quote(event.Message)}
	}
	return cause{state: Progressing, text: "is starting", log: runningLog(pod)}
}

func (s *scene) schedulingCause(pod *corev1.Pod, refusal *corev1.PodCondition) cause {
	found := cause{state: Progressing, text: "cannot be scheduled: " + s.quote(schedulerAfterword.ReplaceAllString(refusal.Message, ""))}
	events, asked := s.events[pod.UID]
	// The cluster autoscaler gives the first two reasons, and Karpenter the third.
	word := latest(events, "TriggeredScaleUp", "NotTriggerScaleUp", "Nominated")
	switch {
	case pod.Status.NominatedNodeName != "", word != nil && word.Reason != "NotTriggerScaleUp":
		found.text += "; a node is being made ready for it"
	case word != nil, asked && s.now.Sub(cmp.Or(refusal.LastTransitionTime.Time, pod.CreationTimestamp.Time)) > autoscalerTime:
		found.state = Broken
	}
	return found
}

// runningLog names a container that runs, and of those one that is not ready if there is any.
func runningLog(pod *corev1.Pod) (log Log) {
	for _, container := range containersOf(pod) {
		if container.State.Running != nil && (log.Container == "" || !container.Ready) {
			log = Log{Pod: pod.Name, Container: container.Name}
		}
	}
	return log
}

func containersOf(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

func podCondition(pod *corev1.Pod, kind corev1.PodConditionType) *corev1.PodCondition {
	if at := slices.IndexFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool { return condition.Type == kind }); at >= 0 {
		return &pod.Status.Conditions[at]
	}
	return nil
}

func isReady(pod *corev1.Pod) bool {
	ready := podCondition(pod, corev1.PodReady)
	return ready != nil && ready.Status == corev1.ConditionTrue
}

func unreadySince(pod *corev1.Pod) time.Time {
	if ready := podCondition(pod, corev1.PodReady); ready != nil && !ready.LastTransitionTime.IsZero() {
		return ready.LastTransitionTime.Time
	}
	return pod.CreationTimestamp.Time
}

func unschedulable(pod *corev1.Pod) *corev1.PodCondition {
	if scheduled := podCondition(pod, corev1.PodScheduled); scheduled != nil && scheduled.Reason == corev1.PodReasonUnschedulable {
		return scheduled
	}
	return nil
}
