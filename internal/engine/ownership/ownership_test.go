package ownership

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(text), &object.Object))
	return object
}

func TestMarks(t *testing.T) {
	for metadata, want := range map[string][]ForeignOwner{
		"labels: {app.kubernetes.io/instance: web}":                                                            nil,
		"labels: {app.kubernetes.io/instance: web}, managedFields: [{manager: argocd-application-controller}]": {{Group: ArgoGroup, Name: "web"}},
		"annotations: {argocd.argoproj.io/tracking-id: 'team_web:apps/Deployment:ns/a'}":                       {{Group: ArgoGroup, Namespace: "team", Name: "web"}},
		"annotations: {argocd.argoproj.io/tracking-id: 'web:apps/Deployment:ns/copied-from'}":                  nil,
		"annotations: {flux.weave.works/antecedent: 'ns:helmrelease/web'}":                                     {{Group: "flux.weave.works", Namespace: "ns", Name: "web"}},
		"annotations: {helm.fluxcd.io/antecedent: 'ns:helmrelease/../secrets'}":                                nil,
	} {
		assert.ElementsMatch(t, want, ForeignOwners(parse(t, "{kind: Deployment, metadata: {name: a, "+metadata+"}}")), metadata)
	}
}

func TestScope(t *testing.T) {
	here, afar, tenant := Scope{}, Scope{FromAfar: true}, Scope{Namespace: "shop"}
	for text, want := range map[string][3]bool{
		"spec: {destination: {name: in-cluster, namespace: shop}}":                      {true, false, true},
		"spec: {destination: {server: 'https://prod.example.com', namespace: other}}":   {true, true, false},
		"{spec: {destination: {name: prod}}, status: {resources: [{namespace: shop}]}}": {true, true, true},
	} {
		application := parse(t, text)
		assert.Equal(t, want, [3]bool{here.hasApplication(application), afar.hasApplication(application), tenant.hasApplication(application)}, text)
	}
	for text, want := range map[string][3]bool{
		"metadata: {namespace: shop}": {true, false, true},
		"{metadata: {namespace: shop}, spec: {targetNamespace: other, kubeConfig: {}}}": {true, true, true},
		"{metadata: {namespace: flux}, spec: {targetNamespace: other, kubeConfig: {}}}": {true, true, false},
	} {
		release := parse(t, text)
		assert.Equal(t, want, [3]bool{here.hasRelease(release), afar.hasRelease(release), tenant.hasRelease(release)}, text)
	}
}

func TestWhenAnApplicationIsActive(t *testing.T) {
	for text, want := range map[string]bool{
		"spec: {syncPolicy: {automated: {}}}":               true,
		"spec: {syncPolicy: {automated: {enabled: false}}}": false,
		"{metadata: {annotations: {argocd.argoproj.io/skip-reconcile: 'true'}}, spec: {syncPolicy: {automated: {}}}}":            false,
		"metadata: {deletionTimestamp: '2020-01-01T00:00:00Z', finalizers: [resources-finalizer.argocd.argoproj.io/background]}": true,
	} {
		claims := argoClaims(ForeignOwner{Group: ArgoGroup, Name: "web"}, parse(t, text))
		assert.Equal(t, want, len(claims) == 1 && claims[0].Active, text)
	}
}

func TestAnOldResourceClaimsOnlyTheReleaseThatItMeans(t *testing.T) {
	old := parse(t, "{apiVersion: helm.fluxcd.io/v1, kind: HelmRelease, metadata: {namespace: ns, name: web}, spec: {releaseName: second}}")
	for owner, want := range map[string]int{
		"meta.helm.sh/release-namespace: ns, meta.helm.sh/release-name: second": 1,
		"meta.helm.sh/release-namespace: ns, meta.helm.sh/release-name: first":  0,
		"": 1,
	} {
		marks := ForeignOwners(parse(t, "metadata: {annotations: {helm.fluxcd.io/antecedent: 'ns:helmrelease/web', "+owner+"}}"))
		require.Len(t, marks, 1)
		assert.Len(t, legacyClaims(marks[0], old), want, owner)
	}
}
