package preflight

import (
	"cmp"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// podSet is the pods that one object asks for.
type podSet struct {
	pod corev1.Pod
	// count is how many run at once, at least.
	count  int64
	claims []corev1.PersistentVolumeClaim
	// uncertain says that the write may start no pod now, so that a refusal would not keep the release from working.
	uncertain bool
	// surges says that a rollout starts a new pod before it stops an old one.
	surges bool
}

// workloadSpec has the fields of all built-in workloads that decide which pods they start.
type workloadSpec struct {
	Template             corev1.PodTemplateSpec         `json:"template"`
	Replicas             *int64                         `json:"replicas"`
	Parallelism          *int64                         `json:"parallelism"`
	Suspend              bool                           `json:"suspend"`
	Paused               bool                           `json:"paused"`
	Strategy             appsv1.DeploymentStrategy      `json:"strategy"`
	VolumeClaimTemplates []corev1.PersistentVolumeClaim `json:"volumeClaimTemplates"`
}

func specOf(object *unstructured.Unstructured) (workloadSpec, bool) {
	fields := mapping(object.Object, "spec")
	switch manifest.IDOf(object).GroupKind() {
	case schema.GroupKind{Kind: "Pod"}:
		fields = map[string]any{"template": object.Object}
	case schema.GroupKind{Group: "batch", Kind: "CronJob"}:
		fields = mapping(fields, "jobTemplate", "spec")
	case schema.GroupKind{Group: "apps", Kind: "Deployment"}, schema.GroupKind{Group: "apps", Kind: "StatefulSet"},
		schema.GroupKind{Group: "apps", Kind: "DaemonSet"}, schema.GroupKind{Group: "apps", Kind: "ReplicaSet"},
		schema.GroupKind{Group: "batch", Kind: "Job"}, schema.GroupKind{Kind: "ReplicationController"},
		schema.GroupKind{Group: "apps.openshift.io", Kind: "DeploymentConfig"}:
	default:
		return workloadSpec{}, false
	}
	spec, ok := decode[workloadSpec](fields)
	return spec, ok && len(spec.Template.Spec.Containers) > 0
}

// podsOf returns nil for an object that starts no pods.
func podsOf(object *unstructured.Unstructured) *podSet {
	if object == nil {
		return nil
	}
	spec, ok := specOf(object)
	if !ok {
		return nil
	}
	set := &podSet{count: *cmp.Or(spec.Replicas, spec.Parallelism, new(int64(1))), claims: spec.VolumeClaimTemplates}
	set.pod.Namespace = object.GetNamespace()
	set.pod.Labels = spec.Template.Labels
	set.pod.Annotations = spec.Template.Annotations
	set.pod.Spec = spec.Template.Spec
	for _, claim := range set.claims {
		set.pod.Spec.Volumes = append(slices.DeleteFunc(set.pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == claim.Name }),
			corev1.Volume{
				Name: claim.Name, VolumeSource: corev1.VolumeSource{
					PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name},
				},
			})
	}
	switch object.GetKind() {
	case "CronJob":
		set.count = 0
	case "DaemonSet":
		scheduled, _, _ := unstructured.NestedInt64(object.Object, "status", "desiredNumberScheduled")
		if set.count = scheduled; scheduled == 0 && !picksNodes(set.pod.Spec) {
			set.count = 1
		}
	case "Deployment":
		set.surges = surges(spec.Strategy, int(set.count))
	}
	set.uncertain = set.count == 0 || spec.Suspend || spec.Paused
	return set
}

// picksNodes reports whether a DaemonSet may well match no node.
func picksNodes(spec corev1.PodSpec) bool {
	selector := maps.Clone(spec.NodeSelector)
	if selector[corev1.LabelOSStable] == "linux" {
		delete(selector, corev1.LabelOSStable)
	}
	if len(selector) > 0 {
		return true
	}
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil ||
		spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return false
	}
	return !slices.ContainsFunc(spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms,
		matchesCommonNodes)
}

func matchesCommonNodes(term corev1.NodeSelectorTerm) bool {
	return len(term.MatchFields) == 0 && !slices.ContainsFunc(term.MatchExpressions, func(rule corev1.NodeSelectorRequirement) bool {
		excludes := rule.Operator == corev1.NodeSelectorOpNotIn || rule.Operator == corev1.NodeSelectorOpDoesNotExist
		common := (rule.Key == corev1.LabelOSStable && slices.Contains(rule.Values, "linux")) ||
			(rule.Key == corev1.LabelArchStable && len(rule.Values) > 1)
		return excludes == common
	})
}

func surges(strategy appsv1.DeploymentStrategy, replicas int) bool {
	unavailable := new(intstr.FromString("25%"))
	if strategy.RollingUpdate != nil {
		unavailable = cmp.Or(strategy.RollingUpdate.MaxUnavailable, unavailable)
	}
	spare, err := intstr.GetScaledValueFromIntOrPercent(unavailable, replicas, false)
	return strategy.Type != appsv1.RecreateDeploymentStrategyType && err == nil && spare == 0
}

func (s *podSet) account() string {
	return cmp.Or(s.pod.Spec.ServiceAccountName, s.pod.Spec.DeprecatedServiceAccount, "default")
}

func containersOf(spec *corev1.PodSpec) []*corev1.Container {
	var all []*corev1.Container
	for _, list := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

// workload is a step that writes a pod template.
type workload struct {
	Step
	*podSet
	// old is what the object asked for before, or nil.
	old *podSet
	// rolls says that the template is new or changed.
	rolls bool
	// running is how many pods it has now, and mixed says that some of them may be of an earlier template than old.
	running int64
	mixed   bool
}

// census reads from the status of the object as it was which pods there are. Without one, they are as asked for.
func (w *workload) census() {
	w.running = w.old.count
	number := func(field string) int64 {
		value, _, _ := unstructured.NestedInt64(w.Before.Object, "status", field)
		return value
	}
	all := "replicas"
	updated := "updatedReplicas"
	switch w.GetKind() {
	case "DaemonSet":
		all = "currentNumberScheduled"
		updated = "updatedNumberScheduled"
	case "ReplicaSet", "ReplicationController":
		updated = all
	}
	if observed := number("observedGeneration"); observed > 0 {
		w.running = number(all)
		w.mixed = w.running > number(updated) || observed < w.Before.GetGeneration()
	}
}

// wantsRoom reports whether the workload will have more pods, or other ones, than it has now.
func (w workload) wantsRoom() bool { return w.starts() || w.count > w.running }

// starts reports whether the write brings new pods. Those that it leaves alone are not its concern.
func (w workload) starts() bool { return w.rolls || w.count > w.old.count }

func (o Operation) workloads() []workload {
	var all []workload
	for _, step := range o.Steps {
		w := workload{Step: step, podSet: podsOf(step.outcome()), rolls: true}
		if w.podSet == nil {
			continue
		}
		if step.Hook == nil {
			w.old = podsOf(step.Before)
		}
		w.uncertain = w.uncertain || step.MayFail
		if w.old != nil {
			w.census()
		}
		// The pods go with a recreated object, except that a StatefulSet's successor adopts them.
		if step.recreates() && step.GetKind() != "StatefulSet" {
			w.surges = false
		} else if w.old != nil {
			// A Pod or Job that exists is not started again.
			w.rolls = !step.ID().Runs() && !equality.Semantic.DeepEqual(w.old.pod, w.pod)
			onDelete := text(step.outcome().Object, "spec", "updateStrategy", "type") == "OnDelete"
			w.uncertain = w.uncertain || (onDelete && w.count <= w.old.count)
		}
		all = append(all, w)
	}
	return all
}
