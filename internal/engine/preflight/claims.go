package preflight

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// checkClaims judges the claims that a controller will make from a workload's templates, which no dry run shows.
func (p *podCheck) checkClaims(ctx context.Context, w workload) error {
	limits := p.at(w.Stage).limits
	var faults []string
	for _, volume := range w.pod.Spec.Volumes {
		if volume.Ephemeral != nil && volume.Ephemeral.VolumeClaimTemplate != nil {
			faults = append(faults, claimFaults(volume.Name, volume.Ephemeral.VolumeClaimTemplate.Spec, limits)...)
		}
	}
	sure := len(faults) > 0
	for _, claim := range w.claims {
		own := claimFaults(claim.Name, claim.Spec, limits)
		if len(own) == 0 || (w.old != nil && w.count <= w.old.count) {
			continue
		}
		// Claims that are left from earlier pods are used again. The last pod's is the least likely to be there.
		first, _, _ := unstructured.NestedInt64(w.Object.Object, "spec", "ordinals", "start")
		name := fmt.Sprintf("%s-%s-%d", claim.Name, w.GetName(), first+max(w.count, 1)-1)
		state, err := p.presenceFor(ctx, w.Step, manifest.ID{Kind: "PersistentVolumeClaim", Namespace: p.name, Name: name})
		if err != nil {
			return err
		}
		if state != present {
			faults = append(faults, own...)
			sure = sure || state == absent
		}
	}
	if len(faults) > 0 {
		w.podSet = new(*w.podSet)
		w.uncertain = w.uncertain || !sure
		p.refuse(w, finding.LimitRangeViolated, "its claims will be refused: "+strings.Join(faults, "; "),
			"Set the claims' size through the chart's values or spec.patches, or change the LimitRange.")
	}
	return nil
}

func claimFaults(name string, claim corev1.PersistentVolumeClaimSpec, ranges []corev1.LimitRange) []string {
	var faults []string
	size := claim.Resources.Requests.Storage()
	for _, limits := range ranges {
		for _, item := range limits.Spec.Limits {
			if item.Type != corev1.LimitTypePersistentVolumeClaim {
				continue
			}
			if least := item.Min.Storage(); size.Cmp(*least) < 0 {
				faults = append(faults, fmt.Sprintf("claim %s requests %s, below the minimum of %s (LimitRange %s)", name, size, least, limits.Name))
			}
			if most, set := item.Max[corev1.ResourceStorage]; set && size.Cmp(most) > 0 {
				faults = append(faults, fmt.Sprintf("claim %s requests %s, above the maximum of %s (LimitRange %s)", name, size, &most, limits.Name))
			}
		}
	}
	return faults
}
