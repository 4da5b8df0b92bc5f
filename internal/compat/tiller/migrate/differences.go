package migrate

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/skeg-dev/skeg/internal/compat/tiller"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// warnOfDifferences names what in the deployed revision will not work as it did under Tiller.
func (p *Plan) warnOfDifferences(apis *cluster.APIs, contents *manifest.Contents) {
	for _, object := range contents.Objects {
		id := object.ID()
		if !slices.Contains(apis.Versions, object.GetAPIVersion()+"/"+id.Kind) && !apis.Unavailable(object.GetAPIVersion()) {
			p.warn(finding.APINotServed, id.String(), fmt.Sprintf("it is stored as %s, which the cluster no longer serves", object.GetAPIVersion()),
				"Make the first upgrade with skeg, to a chart that uses a served version. helm cannot read this revision's objects.")
		}
		// Built-in kinds select pods, whose labels stay.
		selected, _, _ := unstructured.NestedString(object.Object, "spec", "selector", "matchLabels", "app.kubernetes.io/managed-by")
		if selected == "Tiller" && id.Group != "extensions" && !scheme.Scheme.IsGroupRegistered(id.Group) {
			p.warn(finding.Drifted, id.String(), "it selects by app.kubernetes.io/managed-by=Tiller, which becomes Helm on all of the release's objects except pods",
				"Unless it selects pods, take that label out of its selector first.")
		}
	}
	for _, hook := range contents.Hooks {
		switch id := hook.ID(); {
		case slices.Contains(hook.Spec.Events, tiller.HookTestFailure):
			p.warn(finding.UnknownHook, id.String(), "Helm has no test-failure hook, so this test no longer runs",
				"Make the pod succeed when the test passes, and mark it test.")
		case slices.Contains(hook.Spec.Events, tiller.HookCRDInstall):
			p.warn(finding.UnknownHook, id.String(), "Helm has no crd-install hook; it stays, but a fresh install of this chart will lack it",
				"Move it to the chart's crds/ folder.")
		}
	}
}
