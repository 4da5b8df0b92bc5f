package fluxv1

import "fmt"

// Gap is a field that does not have its effect.
type Gap struct {
	// Field is a path such as spec.rollback.recreate.
	Field string
	// Message says what happens instead, and what to do about it. It quotes no value and no URL.
	Message string
}

func (g Gap) String() string { return g.Field + ": " + g.Message }

type gapList []Gap

func (g *gapList) add(applies bool, field, message string) {
	if applies {
		*g = append(*g, Gap{field, message})
	}
}

// Unhonoured lists the fields that have no effect when the operator serves the resource with a version of Helm.
func (r *HelmRelease) Unhonoured(helm string) []Gap {
	var gaps gapList
	spec := r.Spec
	chart := r.Spec.Chart
	for _, field := range r.unknown {
		gaps.add(true, field, r.APIVersion+" has no such field, so it has no effect; correct it or remove it")
	}
	gaps.add(chart.ChartPullSecret != nil, "spec.chart.chartPullSecret",
		"it has no effect, and had none in the old operator; give the login in the operator's repositories.yaml, or in spec.chart.secretRef of skeg.dev/v1")
	gaps.add(chart.SecretRef != nil && r.Login() == nil, "spec.chart.secretRef",
		"it has no effect, because it is only for git over HTTPS; remove it")
	gaps.add(chart.FromGit() && chart.Repository != "", "spec.chart.repository",
		"it has no effect, because spec.chart.git wins; remove one of them")
	gaps.add(!chart.FromGit() && chart.Git != "", "spec.chart.git", "it has no effect without spec.chart.path; remove it")
	for i, from := range spec.ValuesFrom {
		field := fmt.Sprintf("spec.valuesFrom[%d]", i)
		sources := 0
		for _, set := range []bool{from.ConfigMapKeyRef != nil, from.SecretKeyRef != nil, from.ExternalSourceRef != nil,
			from.ChartFileRef != nil} {
			if set {
				sources++
			}
		}
		gaps.add(sources == 0, field, "it names no source; remove it")
		gaps.add(sources > 1, field, "only one of its sources is read; give each an entry of its own")
		gaps.add(from.ChartFileRef != nil && from.ChartFileRef.Optional && !chart.FromGit(), field+".chartFileRef",
			"an optional file is skipped unless the chart is in git, as by the old operator; remove optional to have it read")
	}
	if helm == Helm2 {
		_, migrates := r.Annotations[MigrateAnnotation]
		gaps.add(migrates, "metadata.annotations", MigrateAnnotation+
			" has no effect while Tiller serves the resource; use helm.fluxcd.io/v1 with spec.helmVersion v3")
		gaps.add(spec.MaxHistory != nil, "spec.maxHistory", "it has no effect on Helm 2; set Tiller's --history-max")
		gaps.add(spec.SkipCRDs, "spec.skipCRDs", "it has no effect on Helm 2, which has no crds/ folder")
		gaps.add(spec.DisableOpenAPIValidation, "spec.disableOpenAPIValidation", "it has no effect on Helm 2")
		return gaps
	}
	const forced = "skeg takes over conflicting fields, but replaces no whole object; spec.recreate of skeg.dev/v1 allows that"
	gaps.add(spec.ForceUpgrade && !r.meansHelm2(), "spec.forceUpgrade", forced)
	gaps.add(spec.Rollback.Force && !r.meansHelm2(), "spec.rollback.force", forced)
	gaps.add(spec.Rollback.Recreate, "spec.rollback.recreate",
		"a rollback restarts only the pods whose template it changes; put a checksum of their configuration in the template")
	gaps.add(spec.DisableOpenAPIValidation, "spec.disableOpenAPIValidation",
		"the API server still refuses unknown fields; remove them from the chart")
	gaps.add(spec.Test.Cleanup != nil, "spec.test.cleanup", "it is only for Helm 2; give the tests a helm.sh/hook-delete-policy")
	return gaps
}

// servedOnly lists the fields that the operator honours, but that skeg.dev/v1 cannot say.
func (r *HelmRelease) servedOnly() []Gap {
	var gaps gapList
	spec := r.Spec
	rollback := r.Spec.Rollback
	if login := r.Login(); login != nil {
		gaps.add(login.Namespace != r.Namespace, "spec.chart.secretRef", r.copyAdvice(login.Namespace, login.Name))
	}
	gaps.add(r.ReusesValues(), "spec.resetValues",
		"skeg.dev/v1 keeps no values from earlier revisions; declare all that `helm get values` shows")
	gaps.add(spec.Test.Enable && spec.Test.Timeout > 0 && Timeout(spec.Test.Timeout) != Timeout(spec.Timeout), "spec.test.timeout",
		"spec.timeout holds for tests too")
	if rollback.Enable {
		gaps.add(rollback.Timeout > 0 && Timeout(rollback.Timeout) != Timeout(spec.Timeout), "spec.rollback.timeout",
			"spec.timeout holds for rollbacks too")
		gaps.add(rollback.Wait && !r.Waits(false), "spec.rollback.wait", "spec.wait holds for rollbacks too")
		gaps.add(rollback.DisableHooks, "spec.rollback.disableHooks", "spec.hooks holds for rollbacks too, so their hooks run")
		gaps.add(rollback.Force && r.meansHelm2() && !spec.ForceUpgrade, "spec.rollback.force",
			"spec.recreate holds for rollbacks too; list there what may be recreated")
	}
	return gaps
}
