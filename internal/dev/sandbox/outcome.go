package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
)

// Outcome is what becomes of a pod. config/stages.yaml plays it.
type Outcome string

// Outcomes.
const (
	// Succeed is the default: a pod that restarts Always becomes Ready, and any other completes.
	Succeed Outcome = "succeed"
	// Fail ends the containers with FailureExitCode. A pod that would restart them crash-loops instead.
	Fail Outcome = "fail"
	// Hang keeps the pod running, neither Ready nor complete, until ReleasePods.
	Hang Outcome = "hang"
	// CrashLoop puts the containers in CrashLoopBackOff, after 6 restarts.
	CrashLoop Outcome = "crash-loop"
	// ImagePullFailure keeps the pod Pending, with its containers in ImagePullBackOff.
	ImagePullFailure Outcome = "image-pull-failure"
)

const (
	// OutcomeKey is the label or annotation of a pod that chooses its Outcome. The annotation wins.
	OutcomeKey = "sandbox.skeg.dev/outcome"
	// FailureExitCode is the exit code of a failed container.
	FailureExitCode = 42

	// releasedKey is set on a namespace and copied to its hanging pods, since a kwok stage sees only the pod.
	releasedKey = "sandbox.skeg.dev/released"
)

// ReleasePods gives outcome to the namespace's pods that are marked Hang, present and future.
// It may be called again with another outcome; Hang holds them again. Finished pods stay as they are.
func (s *Sandbox) ReleasePods(ctx context.Context, namespace string, outcome Outcome) error {
	patch := annotationPatch(releasedKey, outcome)
	if _, err := s.client.CoreV1().Namespaces().Patch(ctx, namespace, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return fmt.Errorf("release the pods of %s: %w", namespace, err)
	}
	return nil
}

// SetOutcome changes what one unfinished pod does, so that a healthy pod can break and recover.
func (s *Sandbox) SetOutcome(ctx context.Context, namespace, pod string, outcome Outcome) error {
	return s.annotatePod(ctx, namespace, pod, OutcomeKey, outcome)
}

func (s *Sandbox) annotatePod(ctx context.Context, namespace, pod, key string, outcome Outcome) error {
	patch := annotationPatch(key, outcome)
	if _, err := s.client.CoreV1().Pods(namespace).Patch(ctx, pod, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return fmt.Errorf("set the outcome of pod %s/%s: %w", namespace, pod, err)
	}
	return nil
}

func annotationPatch(key string, outcome Outcome) []byte {
	return fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, key, outcome)
}

// startRelay copies releasedKey from namespaces to their hanging pods until Stop.
func (s *Sandbox) startRelay() error {
	ctx, cancel := context.WithCancel(context.Background())
	s.cleanups = append(s.cleanups, func() error { cancel(); return nil })

	// The resync notices a changed namespace, and repeats a failed request.
	pods := coreinformers.NewPodInformer(s.client, metav1.NamespaceAll, time.Second, nil)
	relay := func(object any) { s.relay(ctx, object.(*corev1.Pod)) }
	_, err := pods.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    relay,
		UpdateFunc: func(_, object any) { relay(object) },
	})
	go pods.RunWithContext(ctx)
	return err
}

func (s *Sandbox) relay(ctx context.Context, pod *corev1.Pod) {
	finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	if finished || Outcome(cmp.Or(pod.Annotations[OutcomeKey], pod.Labels[OutcomeKey])) != Hang {
		return
	}
	// A cached namespace could give a new pod the outcome that a test has just replaced.
	namespace, err := s.client.CoreV1().Namespaces().Get(ctx, pod.Namespace, metav1.GetOptions{})
	if err != nil {
		return
	}
	if outcome := namespace.Annotations[releasedKey]; outcome != pod.Annotations[releasedKey] {
		_ = s.annotatePod(ctx, pod.Namespace, pod.Name, releasedKey, Outcome(outcome))
	}
}
