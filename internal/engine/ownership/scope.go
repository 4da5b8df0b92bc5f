package ownership

import (
	"cmp"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// Scope says which resources a mark can mean. The zero value is for marks in the resources' own cluster.
type Scope struct {
	// FromAfar says that the marked objects are in another cluster than the resources.
	FromAfar bool
	// Namespace, if set, leaves out the resources that neither lie in it nor deploy to it.
	Namespace string
}

var inCluster = regexp.MustCompile(`^https://kubernetes\.default(\.svc(\.cluster\.local)?)?(:443)?/?$`)

// IsArgoHome reports whether an Application's destination is surely the cluster that Argo CD runs in.
func IsArgoHome(server, name string) bool {
	return inCluster.MatchString(server) || (server == "" && name == "in-cluster")
}

func specText(object *unstructured.Unstructured, path ...string) string {
	text, _, _ := unstructured.NestedString(object.Object, append([]string{"spec"}, path...)...)
	return text
}

func (s Scope) hasRelease(release *unstructured.Unstructured) bool {
	kubeConfig, _, _ := unstructured.NestedFieldNoCopy(release.Object, "spec", "kubeConfig")
	target := cmp.Or(specText(release, "targetNamespace"), release.GetNamespace())
	// A kubeconfig may also lead back to the resource's own cluster.
	return (!s.FromAfar || kubeConfig != nil) && slices.Contains([]string{"", target, release.GetNamespace()}, s.Namespace)
}

func (s Scope) hasApplication(application *unstructured.Unstructured) bool {
	if s.FromAfar && IsArgoHome(specText(application, "destination", "server"), specText(application, "destination", "name")) {
		return false
	}
	return slices.Contains([]string{"", specText(application, "destination", "namespace"), application.GetNamespace()}, s.Namespace) ||
		slices.ContainsFunc(manifest.Items(application.Object, "status", "resources"), func(resource map[string]any) bool {
			return resource["namespace"] == s.Namespace
		})
}
