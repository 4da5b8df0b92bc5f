package ownership

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// ArgoAnnotations reports what an object of a chart asks of Argo CD, and will not get from skeg.
func ArgoAnnotations(object manifest.Object) (findings []plan.Finding) {
	warn := func(message, remedy string) {
		findings = append(findings, finding.Warning(finding.AnnotationIgnored, object.ID().String(), message, remedy))
	}
	switch hooks, withheld := argoHooks(object); {
	case len(hooks) > 0:
		warn("it is Argo CD's "+strings.Join(hooks, " and ")+
			" hook, and becomes an ordinary object: it keeps no order, and does not run again at each upgrade",
			"Give it helm.sh/hook in the chart, or turn it off in the values.")
	case len(withheld) > 0:
		// Such a hook often cleans up after the application, so running it may delete data.
		findings = append(findings, finding.Error(finding.AnnotationIgnored, object.ID().String(),
			"Argo CD holds it back as a "+strings.Join(withheld, " and ")+" hook, but skeg applies it with the other objects, so a Job runs at once",
			"Turn it off in the values, or give it helm.sh/hook in the chart. If it may be applied, add AnnotationIgnored to spec.preflight.allow."))
	}
	return findings
}

// ArgoHook reports a Helm hook that is about to run, although Argo CD holds it back.
func ArgoHook(hook manifest.Object) []plan.Finding {
	run, withheld := argoHooks(hook)
	if len(run) > 0 || len(withheld) == 0 {
		return nil
	}
	return []plan.Finding{finding.Error(finding.AnnotationIgnored, hook.ID().String(),
		"Argo CD holds it back as a "+strings.Join(withheld, " and ")+" hook, but skeg goes by its helm.sh/hook and runs it now",
		"Turn it off in the values, or set spec.hooks to Skip. If it may run, add AnnotationIgnored to spec.preflight.allow.")}
}

// argoHooks returns the hooks of Argo CD as which an ordinary sync runs an object, and those as which it does not.
func argoHooks(object manifest.Object) (run, withheld []string) {
	return argoWords(object.Unstructured, "hook", "PreSync", "Sync", "PostSync"),
		argoWords(object.Unstructured, "hook", "SyncFail", "PreDelete", "PostDelete", "Skip")
}

// argoWords returns those words of one of Argo CD's annotations that are among the given.
func argoWords(object *unstructured.Unstructured, annotation string, among ...string) []string {
	var found []string
	for word := range strings.SplitSeq(object.GetAnnotations()["argocd.argoproj.io/"+annotation], ",") {
		if word = strings.TrimSpace(word); slices.Contains(among, word) && !slices.Contains(found, word) {
			found = append(found, word)
		}
	}
	return found
}
