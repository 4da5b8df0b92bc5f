package preflight

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// usage is an amount of resources, under the names that quotas give them.
type usage corev1.ResourceList

func (u usage) add(other usage, times int64) {
	for name, amount := range other {
		sum := u[name].DeepCopy()
		part := amount.DeepCopy()
		part.Mul(times)
		sum.Add(part)
		u[name] = sum
	}
}

func one() resource.Quantity { return *resource.NewQuantity(1, resource.DecimalSI) }

func podUsage(pod *corev1.Pod) usage {
	used := usage{corev1.ResourcePods: one(), "count/pods": one()}
	total := totalOf(pod)
	for name, amount := range total.Requests {
		used[name] = amount
		used["requests."+name] = amount
	}
	for name, amount := range total.Limits {
		used["limits."+name] = amount
	}
	return used
}

func claimUsage(claim corev1.PersistentVolumeClaim) usage {
	size := claim.Spec.Resources.Requests[corev1.ResourceStorage]
	used := usage{corev1.ResourcePersistentVolumeClaims: one(), "count/persistentvolumeclaims": one(), corev1.ResourceRequestsStorage: size}
	if class := claim.Spec.StorageClassName; class != nil {
		prefix := corev1.ResourceName(*class + ".storageclass.storage.k8s.io/")
		used[prefix+corev1.ResourcePersistentVolumeClaims] = one()
		used[prefix+corev1.ResourceRequestsStorage] = size
	}
	return used
}

func countUsage(resource string) usage {
	return usage{corev1.ResourceName(resource): one(), corev1.ResourceName("count/" + resource): one()}
}

// objectUsage is what a new object other than a pod uses.
func objectUsage(step Step) usage {
	object := step.outcome().Object
	used := countUsage(step.Resource.String())
	switch id := step.ID(); {
	case id.IsCore("Pod"):
		return nil
	case id.IsCore("PersistentVolumeClaim"):
		claim, _ := decode[corev1.PersistentVolumeClaim](object)
		return claimUsage(claim)
	case id.IsCore("Service") && text(object, "spec", "type") == string(corev1.ServiceTypeLoadBalancer):
		used[corev1.ResourceServicesLoadBalancers] = one()
	}
	return used
}

// counts reports whether a quota's scopes take in a pod. A scope that is not known here takes in none.
func counts(quota corev1.ResourceQuota, pod *corev1.Pod) bool {
	var scopes []corev1.ScopedResourceSelectorRequirement
	for _, scope := range quota.Spec.Scopes {
		scopes = append(scopes, corev1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: corev1.ScopeSelectorOpExists})
	}
	if quota.Spec.ScopeSelector != nil {
		scopes = append(scopes, quota.Spec.ScopeSelector.MatchExpressions...)
	}
	return !slices.ContainsFunc(scopes, func(scope corev1.ScopedResourceSelectorRequirement) bool { return !inScope(scope, pod) })
}

func inScope(scope corev1.ScopedResourceSelectorRequirement, pod *corev1.Pod) bool {
	switch scope.ScopeName {
	case corev1.ResourceQuotaScopeTerminating, corev1.ResourceQuotaScopeNotTerminating:
		return (pod.Spec.ActiveDeadlineSeconds != nil) == (scope.ScopeName == corev1.ResourceQuotaScopeTerminating)
	case corev1.ResourceQuotaScopeBestEffort, corev1.ResourceQuotaScopeNotBestEffort:
		requests := totalOf(pod).Requests
		return (requests.Cpu().IsZero() && requests.Memory().IsZero()) == (scope.ScopeName == corev1.ResourceQuotaScopeBestEffort)
	case corev1.ResourceQuotaScopePriorityClass:
		class := pod.Spec.PriorityClassName
		return map[corev1.ScopeSelectorOperator]bool{
			corev1.ScopeSelectorOpExists: class != "", corev1.ScopeSelectorOpDoesNotExist: class == "",
			corev1.ScopeSelectorOpIn: slices.Contains(scope.Values, class), corev1.ScopeSelectorOpNotIn: !slices.Contains(scope.Values, class),
		}[scope.Operator]
	default:
		return false
	}
}

// unsetForQuotas finds containers that leave out a CPU or memory figure that a quota counts.
func unsetForQuotas(pod *corev1.Pod, quotas []corev1.ResourceQuota) []string {
	var faults []string
	for _, quota := range quotas {
		if !counts(quota, pod) || resourcehelper.IsPodLevelResourcesSet(pod) {
			continue
		}
		for _, container := range containersOf(&pod.Spec) {
			used := podUsage(&corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{*container}}})
			var unset []string
			for _, name := range []corev1.ResourceName{"cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory"} {
				_, counted := quota.Spec.Hard[name]
				if _, set := used[name]; counted && !set {
					unset = append(unset, string(name))
				}
			}
			if len(unset) > 0 {
				faults = append(faults, fmt.Sprintf("container %s must set %s (ResourceQuota %s)", container.Name, strings.Join(unset, ", "),
					quota.Name))
			}
		}
	}
	return faults
}

// demand is what an operation adds to one quota's use.
type demand struct {
	quota  corev1.ResourceQuota
	limits []corev1.LimitRange
}

func (d demand) of(pods *podSet) usage {
	if pod := withDefaults(pods.pod, d.limits); counts(d.quota, pod) {
		return podUsage(pod)
	}
	return nil
}

// excess describes each of the wanted resources that would go over the quota once more is added.
func (d demand) excess(more, wanted usage) []string {
	var faults []string
	for _, name := range slices.Sorted(maps.Keys(d.quota.Spec.Hard)) {
		hard := d.quota.Spec.Hard[name]
		used := d.quota.Status.Used[name]
		added := more[name]
		asked := wanted[name]
		total := used.DeepCopy()
		total.Add(added)
		if asked.Sign() > 0 && total.Cmp(hard) > 0 {
			faults = append(faults, fmt.Sprintf("%s would be %s of %s (%s in use now)", name, &total, &hard, &used))
		}
	}
	return faults
}

const quotaRemedy = "Raise the quota, or ask for less through the chart's values."

// checkQuotas sums what the operation adds. A dry run weighs each object alone, and pods not at all.
func (p *podCheck) checkQuotas() {
	policy := p.at(StageObjects)
	lasting := map[string]usage{}
	for _, quota := range policy.quotas {
		d := demand{quota: quota, limits: policy.limits}
		sure, likely := p.tally(d)
		lasting[quota.Name] = sure
		object := "ResourceQuota/" + p.name + "/" + quota.Name
		if faults := d.excess(sure, sure); len(faults) > 0 {
			p.findings = append(p.findings, finding.Error(finding.QuotaExceeded, object, "the release does not fit: "+strings.Join(faults, "; "),
				quotaRemedy))
		} else if faults := d.excess(likely, likely); len(faults) > 0 {
			p.findings = append(p.findings, finding.Warning(finding.QuotaExceeded, object,
				"the release may not fit, counting also what is uncertain, such as a rollout's extra pod or a StatefulSet's claims: "+
					strings.Join(faults, "; "), quotaRemedy))
		}
	}
	for _, w := range p.workloads {
		if w.starts() && w.passes() {
			p.checkPassing(w, lasting)
		}
	}
}

// passes reports whether the pods end, and so give their share back.
func (w workload) passes() bool {
	return w.ID().IsJob() || w.GetKind() == "CronJob" || (w.Hook != nil && w.ID().Runs())
}

// checkPassing finds room for one pod. A Job's other pods, and other Jobs, can take turns.
func (p *podCheck) checkPassing(w workload, lasting map[string]usage) {
	policy := p.at(w.Stage)
	for _, quota := range policy.quotas {
		d := demand{quota: quota, limits: policy.limits}
		own := d.of(w.podSet)
		more := usage{}
		more.add(own, 1)
		for name, amount := range lasting[quota.Name] {
			// An ordinary Job may be done before the other pods start.
			if w.Stage >= StagePostHooks || (w.Stage == StageObjects && amount.Sign() < 0) {
				more.add(usage{name: amount}, 1)
			}
		}
		if faults := d.excess(more, own); len(faults) > 0 {
			p.refuse(w, finding.QuotaExceeded, fmt.Sprintf("its pod does not fit in ResourceQuota %s: %s", quota.Name, strings.Join(faults, "; ")),
				quotaRemedy)
			// Post-delete hooks follow deletions whose share is known only roughly.
			if len(p.Declared) == 0 && w.Stage == StagePostHooks {
				p.findings[len(p.findings)-1].Severity = plan.SeverityWarning
			}
		}
	}
}

// tally returns the least that the operation adds for good, and what it is likely to need on the way.
func (p *podCheck) tally(d demand) (sure, likely usage) {
	sure = usage{}
	likely = usage{}
	surge := usage{}
	for _, w := range p.workloads {
		if w.passes() || (w.uncertain && w.count > 0) {
			continue
		}
		sure.add(d.of(w.podSet), w.count)
		likely.add(d.of(w.podSet), w.count)
		grown := w.count
		if w.old != nil {
			sure.add(d.mostHeldBy(w), -1)
			likely.add(d.of(w.old), -w.running)
			grown -= w.old.count
		}
		if w.old != nil && w.rolls && w.surges && w.count > 0 {
			surge = usage(largest(corev1.ResourceList(surge), corev1.ResourceList(d.of(w.podSet))))
		}
		for _, claim := range w.claims {
			// They may be left from an earlier install.
			if d.unscoped() {
				likely.add(claimUsage(claim), max(grown, 0))
			}
		}
	}
	likely.add(surge, 1)
	p.tallyPruned(d, sure, likely)
	if d.unscoped() {
		likely.add(p.newObjects(), 1)
		// A quota that the plan writes comes too late for some of the objects, and refuses none that exist.
		if id := (manifest.ID{Kind: "ResourceQuota", Namespace: p.name, Name: d.quota.Name}); !p.writes(id) {
			sure.add(p.newObjects(), 1)
		}
	}
	return sure, likely
}

// mostHeldBy returns the most that a workload's present pods can be using.
// In the middle of a rollout their sizes are not known, so that may be all that is in use.
func (d demand) mostHeldBy(w workload) usage {
	held := usage{}
	held.add(d.of(w.old), max(w.old.count, w.running))
	if w.mixed {
		for name := range d.of(w.podSet) {
			if name != corev1.ResourcePods && name != "count/pods" {
				held[name] = d.quota.Status.Used[name]
			}
		}
	}
	return held
}

// tallyPruned takes off the pods of deleted workloads. Where the manifest does not say how many there are, they may be all.
func (p *podCheck) tallyPruned(d demand, sure, likely usage) {
	for _, object := range p.Pruned {
		pods := podsOf(object.Unstructured)
		if pods == nil || object.GetNamespace() != p.name {
			continue
		}
		each := d.of(pods)
		likely.add(each, -pods.count)
		if object.ID().Runs() || mapping(object.Object, "spec")["replicas"] != nil {
			sure.add(each, -pods.count)
			continue
		}
		for name := range each {
			sure.add(usage{name: d.quota.Status.Used[name]}, -1)
		}
	}
}

func (d demand) unscoped() bool {
	return len(d.quota.Spec.Scopes) == 0 && d.quota.Spec.ScopeSelector == nil
}

func (p *podCheck) newObjects() usage {
	used := usage{}
	for _, step := range p.Steps {
		if step.Creates && !step.recreates() && step.Hook == nil && step.GetNamespace() == p.name {
			used.add(objectUsage(step), 1)
		}
	}
	if p.StorageNamespace == p.name {
		used.add(countUsage("secrets"), int64(p.NewRecords-p.FreedRecords))
	}
	return used
}

func largest(a, b corev1.ResourceList) corev1.ResourceList {
	merged := filled(a, b)
	for name, amount := range b {
		if amount.Cmp(merged[name]) > 0 {
			merged[name] = amount
		}
	}
	return merged
}
