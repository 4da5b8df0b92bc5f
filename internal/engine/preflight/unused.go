package preflight

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// UnusedClaims warns of an install that starts on empty volumes while claims that an uninstall left are mounted by nothing.
// It does not block: starting afresh is one reason to uninstall, and no manifest says any more whose the claims were.
func (g DataGuard) UnusedClaims(
	ctx context.Context, readers func(namespace string) Readers, left []manifest.ClaimName, planned []*unstructured.Unstructured,
) ([]plan.Finding, error) {
	mounts := allMounts(planned)
	empty := Succession{Planned: planned}.emptyClaims()
	unused := map[string][]manifest.ID{}
	for _, name := range left {
		id := claimID(name.Namespace, name.Name)
		old := mount{claim: name}
		if !g.allows(id) && !slices.ContainsFunc(mounts, old.sharesClaim) && !slices.Contains(unused[id.Namespace], id) {
			unused[id.Namespace] = append(unused[id.Namespace], id)
		}
	}
	var findings []plan.Finding
	read := map[string]liveClaims{}
	for _, m := range mounts {
		namespace := m.workload.Namespace
		if m.isScratch() || len(unused[namespace]) == 0 {
			continue
		}
		claims, known := read[namespace]
		if !known {
			var err error
			if claims, err = readClaims(ctx, readers(namespace), namespace); err != nil {
				return nil, err
			}
			read[namespace] = claims
		}
		bound := slices.DeleteFunc(slices.Clone(unused[namespace]), func(id manifest.ID) bool { return !claims.bound[id.Name] })
		if len(bound) > 0 && m.startsEmpty(empty, claims) {
			findings = append(findings, finding.Warning(finding.VolumeReplaced, m.workload.String(),
				fmt.Sprintf("its volume %s starts empty, and nothing mounts %s, which an uninstall left", m.volume, Describe(bound)),
				"If its data is there, "+m.cure()+"."))
		}
	}
	return findings, nil
}
