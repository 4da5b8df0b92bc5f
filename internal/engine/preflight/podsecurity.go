package preflight

import (
	"context"
	"fmt"
	"regexp"

	"k8s.io/apimachinery/pkg/util/version"
	psa "k8s.io/pod-security-admission/api"
	psapolicy "k8s.io/pod-security-admission/policy"

	"github.com/skeg-dev/skeg/internal/finding"
)

// standards evaluates the Pod Security Standards as a given version of Kubernetes does.
type standards struct{ psapolicy.Evaluator }

func newStandards(server string) (standards, error) {
	var emulated *psa.Version
	if parsed, err := version.ParseGeneric(server); err == nil && parsed.Major() == 1 {
		emulated = new(psa.MajorMinorVersion(1, int(parsed.Minor()))) //nolint:gosec // A minor version is small.
	}
	evaluator, err := psapolicy.NewEvaluator(psapolicy.DefaultChecks(), emulated)
	return standards{evaluator}, err
}

func (s standards) judge(level psa.LevelVersion, pods *podSet) psapolicy.AggregateCheckResult {
	return psapolicy.AggregateCheckResults(s.EvaluatePod(level, &pods.pod.ObjectMeta, &pods.pod.Spec))
}

func (p *podCheck) checkSecurity(ctx context.Context) error {
	standards, err := newStandards(p.APIs.Server.GitVersion)
	if err != nil {
		return err
	}
	fallback, err := p.defaultLevel(ctx, standards)
	if err != nil {
		return err
	}
	for _, w := range p.workloads {
		// The server takes a label that it cannot parse for the strictest level, and so does this.
		levels, _ := psa.PolicyToEvaluate(p.at(w.Stage).namespace.Labels, psa.Policy{Enforce: fallback})
		result := standards.judge(levels.Enforce, w.podSet)
		if !w.starts() || result.Allowed {
			continue
		}
		answer, err := p.probe(ctx, w)
		if err != nil {
			return err
		}
		if answer.passed(finding.PodSecurityViolated) {
			continue
		}
		// An SCC fills in much of what the standards ask for.
		w.podSet = new(*w.podSet)
		w.uncertain = w.uncertain || (isOpenShift(p.APIs) && answer.code != finding.PodSecurityViolated)
		p.refuse(w, finding.PodSecurityViolated,
			fmt.Sprintf("its pods violate the Pod Security level %q of namespace %s: %s", levels.Enforce.String(), p.name, result.ForbiddenDetail()),
			"Set these fields through the chart's values or spec.patches, or lower the namespace's label "+psa.EnforceLevelLabel+".")
	}
	return nil
}

var enforcedLevel = regexp.MustCompile(`violates PodSecurity "(\w+):([\w.]+)"`)

// defaultLevel finds the level of a namespace that shows no label. A cluster's default is in no API,
// so it takes a dry run, of the pod that the lowest level would refuse.
func (p *podCheck) defaultLevel(ctx context.Context, standards standards) (psa.LevelVersion, error) {
	level := psa.LevelVersion{Level: psa.LevelPrivileged, Version: psa.LatestVersion()}
	worst, found := p.leastSecure(standards)
	if !found || p.isNew || p.at(worst.Stage).namespace.Labels[psa.EnforceLevelLabel] != "" {
		return level, nil
	}
	answer, err := p.probe(ctx, worst)
	if match := enforcedLevel.FindStringSubmatch(answer.message); match != nil {
		level.Level, _ = psa.ParseLevel(match[1])
		level.Version, _ = psa.ParseVersion(match[2])
		return level, nil
	}
	switch {
	case answer.passed(finding.PodSecurityViolated):
	case p.labelled:
		p.doubt("it has no Pod Security label, and no dry run of a pod could show whether the cluster has a default level")
	default:
		p.doubt("pods were not checked against its Pod Security level, because the namespace could not be read")
	}
	return level, err
}

func (p *podCheck) leastSecure(standards standards) (workload, bool) {
	for _, level := range []psa.Level{psa.LevelBaseline, psa.LevelRestricted} {
		for _, w := range p.workloads {
			if w.starts() && !standards.judge(psa.LevelVersion{Level: level, Version: psa.LatestVersion()}, w.podSet).Allowed {
				return w, true
			}
		}
	}
	return workload{}, false
}
