package preflight

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/skeg-dev/skeg/internal/finding"
)

// checkResources judges each pod's requests and limits on their own.
func (p *podCheck) checkResources(ctx context.Context) error {
	for _, w := range p.workloads {
		if !w.starts() {
			continue
		}
		if err := p.checkClaims(ctx, w); err != nil {
			return err
		}
		policy := p.at(w.Stage)
		pod := withDefaults(w.pod, policy.limits)
		outside := outsideLimits(pod, policy.limits)
		unset := unsetForQuotas(pod, policy.quotas)
		if len(outside)+len(unset) == 0 {
			continue
		}
		answer, err := p.probe(ctx, w)
		if err != nil {
			return err
		}
		const remedy = "Set the containers' resources through the chart's values or spec.patches, or change the "
		if len(outside) > 0 && !answer.passed(finding.LimitRangeViolated) {
			p.refuse(w, finding.LimitRangeViolated, "its pods will be refused: "+strings.Join(outside, "; "), remedy+"LimitRange.")
		}
		if len(unset) > 0 && !answer.passed(finding.QuotaExceeded) && !strings.Contains(answer.message, "exceeded quota:") {
			p.refuse(w, finding.QuotaExceeded, "its pods will be refused: "+strings.Join(unset, "; "), remedy+"ResourceQuota.")
		}
	}
	return nil
}

// withDefaults returns the pod with the requests and limits that the server would fill in.
func withDefaults(template corev1.Pod, ranges []corev1.LimitRange) *corev1.Pod {
	pod := template.DeepCopy()
	for _, container := range containersOf(&pod.Spec) {
		resources := &container.Resources
		resources.Requests = filled(resources.Requests, resources.Limits)
		for _, limits := range ranges {
			for _, item := range limits.Spec.Limits {
				if item.Type == corev1.LimitTypeContainer {
					resources.Limits = filled(resources.Limits, item.Default, item.Max)
					resources.Requests = filled(resources.Requests, item.DefaultRequest, item.Default, item.Max, item.Min)
				}
			}
		}
	}
	return pod
}

// filled merges lists. The first that has a resource wins.
func filled(lists ...corev1.ResourceList) corev1.ResourceList {
	merged := corev1.ResourceList{}
	for _, list := range slices.Backward(lists) {
		maps.Copy(merged, list)
	}
	return merged
}

func outsideLimits(pod *corev1.Pod, ranges []corev1.LimitRange) []string {
	var faults []string
	for _, limits := range ranges {
		for _, item := range limits.Spec.Limits {
			note := func(subject string, resources corev1.ResourceRequirements) {
				for _, fault := range breaches(item, resources) {
					faults = append(faults, fmt.Sprintf("%s %s (LimitRange %s)", subject, fault, limits.Name))
				}
			}
			switch item.Type {
			case corev1.LimitTypeContainer:
				for _, container := range containersOf(&pod.Spec) {
					note("container "+container.Name, container.Resources)
				}
			case corev1.LimitTypePod:
				note("the pod", totalOf(pod))
			default:
			}
		}
	}
	return distinct(faults)
}

func totalOf(pod *corev1.Pod) corev1.ResourceRequirements {
	options := resourcehelper.PodResourcesOptions{}
	return corev1.ResourceRequirements{Requests: resourcehelper.PodRequests(pod, options), Limits: resourcehelper.PodLimits(pod, options)}
}

func breaches(item corev1.LimitRangeItem, resources corev1.ResourceRequirements) []string {
	var faults []string
	for name, least := range item.Min {
		if request := resources.Requests[name]; request.Cmp(least) < 0 {
			faults = append(faults, fmt.Sprintf("requests %s %s, below the minimum of %s", &request, name, &least))
		}
	}
	for name, most := range item.Max {
		if limit, set := resources.Limits[name]; !set {
			faults = append(faults, fmt.Sprintf("has no %s limit, and the maximum is %s", name, &most))
		} else if limit.Cmp(most) > 0 {
			faults = append(faults, fmt.Sprintf("has a %s limit of %s, above the maximum of %s", name, &limit, &most))
		}
	}
	for name, ratio := range item.MaxLimitRequestRatio {
		request := resources.Requests[name]
		limit := resources.Limits[name]
		const rounding = 1e-9
		if request.IsZero() || limit.IsZero() || limit.AsApproximateFloat64()/request.AsApproximateFloat64() > ratio.AsApproximateFloat64()+rounding {
			faults = append(faults, fmt.Sprintf("needs a %s request, and a limit of at most %s times that", name, &ratio))
		}
	}
	for name := range filled(item.Default, item.Max) {
		if request, limit := resources.Requests[name], resources.Limits[name]; item.Type == corev1.LimitTypeContainer && request.Cmp(limit) > 0 {
			faults = append(faults, fmt.Sprintf("requests %s %s, above its limit of %s", &request, name, &limit))
		}
	}
	return faults
}
