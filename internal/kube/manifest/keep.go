package manifest

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	argoSyncOptions = "argocd.argoproj.io/sync-options"
	// fluxPrune is a label or an annotation.
	fluxPrune = "kustomize.toolkit.fluxcd.io/prune"
)

// KeepReason says which mark keeps an object that an upgrade drops or an uninstall would delete, or returns "".
// Other tools' marks mean what they mean to those tools: someone relied on them before skeg came.
func KeepReason(object *unstructured.Unstructured, uninstall bool) string {
	if Kept(object) {
		return "its helm.sh/resource-policy is keep"
	}
	option := "Prune"
	if uninstall {
		option = "Delete"
	}
	annotations := object.GetAnnotations()
	for word := range strings.SplitSeq(annotations[argoSyncOptions], ",") {
		// Argo CD would wait for a person to confirm. Here that person deletes the object.
		if word = strings.TrimSpace(word); word == option+"=false" || word == option+"=confirm" {
			return "its " + argoSyncOptions + " has " + word
		}
	}
	if strings.EqualFold(annotations[fluxPrune], "disabled") || strings.EqualFold(object.GetLabels()[fluxPrune], "disabled") {
		return "its " + fluxPrune + " is disabled"
	}
	return ""
}
