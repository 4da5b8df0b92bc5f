package preflight

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// Succession is a release's objects before and after a new revision.
type Succession struct {
	// Settled are those of the latest revision that succeeded, and Unfinished those of a later one.
	Settled, Unfinished []*unstructured.Unstructured
	// Former are those of the revisions before Settled. A rename may take two upgrades, with no workload in between.
	Former         []*unstructured.Unstructured
	Planned, Hooks []*unstructured.Unstructured
}

// AddsClaims reports whether a workload gets a claim that it did not have. Only then does Former matter.
func (s Succession) AddsClaims() bool {
	before := groupMounts(allMounts(s.Settled))
	return slices.ContainsFunc(allMounts(s.Planned), func(m mount) bool { return !m.isScratch() && !before.has(m) })
}

// earlierMounts leaves out the former ones that already have a successor, since that change was judged when it was made.
func (s Succession) earlierMounts() []mount {
	standing := allMounts(s.Settled, s.Unfinished)
	mounts := slices.Clone(standing)
	for _, old := range allMounts(s.Former) {
		old.former = true
		if !slices.ContainsFunc(standing, func(m mount) bool { return m.sharesClaim(old) || m.likeness(old) > 0 }) {
			mounts = append(mounts, old)
		}
	}
	return mounts
}

// replacement is a claim that a workload gives up, with the new mounts that may take its place, the likeliest first.
type replacement struct {
	old        mount
	successors []mount
}

// ReplacedVolumes blocks a revision that starts a workload on an empty volume while its data stays in another claim.
// It reads nothing unless the manifests show such a change.
func (g DataGuard) ReplacedVolumes(ctx context.Context, readers func(namespace string) Readers, s Succession) ([]plan.Finding, error) {
	replacements := s.replacements()
	claims := map[string]liveClaims{}
	for _, r := range replacements {
		for _, m := range append([]mount{r.old}, r.successors...) {
			namespace := m.workload.Namespace
			if _, known := claims[namespace]; known {
				continue
			}
			var err error
			if claims[namespace], err = readClaims(ctx, readers(namespace), namespace); err != nil {
				return nil, err
			}
		}
	}
	return g.judgeReplacements(replacements, s.emptyClaims(), claims), nil
}

func allMounts(objects ...[]*unstructured.Unstructured) (mounts []mount) {
	for _, object := range slices.Concat(objects...) {
		mounts = append(mounts, mountsOf(object)...)
	}
	return mounts
}

// sharesClaim reports whether two mounts have a claim in common.
func (m mount) sharesClaim(other mount) bool {
	switch a, b := m.claim, other.claim; {
	case m.isScratch() || other.isScratch():
		return false
	case a.PerPod && b.PerPod:
		return a == b && m.pods.first < other.pods.end && other.pods.first < m.pods.end
	case b.PerPod:
		return b.Matches(a.Namespace, a.Name)
	default:
		return a.Matches(b.Namespace, b.Name)
	}
}

// byWorkload groups mounts.
type byWorkload map[manifest.ID][]mount

func groupMounts(mounts []mount) byWorkload {
	groups := byWorkload{}
	for _, m := range mounts {
		groups[m.workload] = append(groups[m.workload], m)
	}
	return groups
}

// has reports whether the mount's workload has its claim, or its scratch volume.
func (w byWorkload) has(m mount) bool {
	return slices.ContainsFunc(w[m.workload], func(other mount) bool {
		return m.sharesClaim(other) || (m.isScratch() && other.isScratch() && m.volume == other.volume && slices.Equal(m.paths, other.paths))
	})
}

func (s Succession) replacements() (found []replacement) {
	earlier := s.earlierMounts()
	planned := allMounts(s.Planned)
	established := s.Settled
	if established == nil {
		established = s.Unfinished
	}
	before := groupMounts(allMounts(established))
	after := groupMounts(planned)
	existing := sets.New[manifest.ID]()
	for _, object := range established {
		existing.Insert(manifest.IDOf(object))
	}
	added := slices.DeleteFunc(slices.Clone(planned), before.has)
	together := groupMounts(allMounts(s.Planned, s.Hooks))
	seen := byWorkload{}
	for _, old := range earlier {
		if old.isScratch() || after.has(old) || seen.has(old) {
			continue
		}
		seen[old.workload] = append(seen[old.workload], old)
		heirs := slices.DeleteFunc(slices.Clone(added), func(m mount) bool { return m.workload != old.workload && existing.Has(m.workload) })
		// A workload that was renamed and still has the claim gives up nothing.
		if _, stays := after[old.workload]; !stays && slices.ContainsFunc(heirs, func(m mount) bool {
			return m.sharesClaim(old) && m.likeness(old) > 0 && !isTask(m.workload)
		}) {
			continue
		}
		heirs = slices.DeleteFunc(heirs, func(m mount) bool { return m.sharesClaim(old) || m.likeness(old) == 0 || together.copies(old, m) })
		slices.SortStableFunc(heirs, func(a, b mount) int { return b.likeness(old) - a.likeness(old) })
		if len(heirs) > 0 {
			found = append(found, replacement{old: old, successors: heirs})
		}
	}
	return found
}

func isTask(id manifest.ID) bool { return id.Runs() || id.Kind == "CronJob" }

// copies reports whether some pod mounts both, as one that migrates the data does.
func (w byWorkload) copies(from, to mount) bool {
	for _, mounts := range w {
		if slices.ContainsFunc(mounts, from.sharesClaim) && slices.ContainsFunc(mounts, to.sharesClaim) {
			return true
		}
	}
	return false
}

// emptyClaims names the claims that the revision would make without data.
func (s Succession) emptyClaims() sets.Set[manifest.ID] {
	empty := sets.New[manifest.ID]()
	for _, object := range slices.Concat(s.Planned, s.Hooks) {
		if id := manifest.IDOf(object); id.GroupKind() == claimKind() {
			if spec, _ := decode[corev1.PersistentVolumeClaimSpec](mapping(object.Object, "spec")); !isSeeded(spec) {
				empty.Insert(id)
			}
		}
	}
	return empty
}

func (g DataGuard) judgeReplacements(replacements []replacement, empty sets.Set[manifest.ID], claims map[string]liveClaims) []plan.Finding {
	var findings []plan.Finding
	for _, r := range replacements {
		here := claims[r.old.workload.Namespace]
		left := slices.DeleteFunc(here.named(r.old.claim, r.old.pods), func(id manifest.ID) bool {
			return g.allows(id) || (!here.bound[id.Name] && (!here.unlisted || r.old.former))
		})
		// Of equally likely successors any may be the true one, so one that starts empty is enough.
		at := slices.IndexFunc(r.successors, func(m mount) bool {
			return m.likeness(r.old) == r.successors[0].likeness(r.old) && m.startsEmpty(empty, claims[m.workload.Namespace])
		})
		if len(left) == 0 || at < 0 {
			continue
		}
		next := r.successors[at]
		findings = append(findings, finding.Error(finding.VolumeReplaced, next.workload.String(),
			fmt.Sprintf("its volume %s would start empty, while the data of %s %s stays in %s",
				next.volume, r.old.workload.Kind, r.old.workload.Name, Describe(left)),
			fmt.Sprintf("To go on with the data, %s. To start empty, %s; a claim that the release drops or owns is then deleted.",
				next.cure(), ListConsent(left))))
	}
	return findings
}

func (m mount) startsEmpty(empty sets.Set[manifest.ID], claims liveClaims) bool {
	switch {
	case m.isScratch():
		return true
	case m.seeded, !m.claim.PerPod && !empty.Has(claimID(m.claim.Namespace, m.claim.Name)):
		// A claim that the revision does not make is someone's choice of data, or is missing and holds the pod up.
		return false
	}
	return claims.unlisted || !slices.ContainsFunc(claims.named(m.claim, m.pods), func(id manifest.ID) bool {
		return !m.claim.PerPod || m.pods.has(id.Name)
	})
}

func (m mount) cure() string {
	switch {
	case m.isScratch():
		return "mount the claim again"
	case m.claim.PerPod:
		return fmt.Sprintf("bring back the old names, or first make claims with a copy of it, from %s-%d on", m.claim.Name, m.pods.first)
	}
	return "bring back the old names, or give the claim " + m.claim.Name + " a dataSource"
}
