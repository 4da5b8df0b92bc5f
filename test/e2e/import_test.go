package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/source/sourcetest"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/internal/helmrelease/fluxv1"
	"github.com/skeg-dev/skeg/plan"
)

func fluxLabels(namespace, name string) string {
	return fmt.Sprintf("helm.toolkit.fluxcd.io/name: %s, helm.toolkit.fluxcd.io/namespace: %s", name, namespace)
}

func TestImportFromFluxAndBack(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.defineFlux()
	repo := h.shopRepository()
	h.apply(joinYAML(
		metadataYAML("source.toolkit.fluxcd.io/v1", "HelmRepository", "charts", nil)+"spec: {interval: 1h, url: "+repo.URL+"}",
		configMapYAML("common", `values.yaml: "colour: blue\nshape: round", count: "2", motto: "as it is"`),
		metadataYAML("helm.toolkit.fluxcd.io/v2", "HelmRelease", "web", nil)+`spec:
  interval: 10m
  targetNamespace: `+h.namespace+`
  chart: {spec: {chart: shop, version: 1.x, sourceRef: {kind: HelmRepository, name: charts}}}
  valuesFrom:
    - {kind: ConfigMap, name: common}
    - {kind: ConfigMap, name: common, valuesKey: count, targetPath: replicas}
    - {kind: ConfigMap, name: common, valuesKey: motto, targetPath: motto}
  values: {colour: green, auth: {token: `+shopToken+`}}`))
	release := h.namespace + "-web"
	asFlux := shopChart("1.0.0", fluxLabels(h.namespace, "web"))
	h.installAs("helm-controller", h.helm, release, asFlux, "--set", "colour=green,shape=round,replicas=2,motto=as it is")
	before, started := h.shopState(), time.Now()

	file, run := h.imported("flux", "--create-secrets")
	assert.Contains(t, run.stdout, "not carried over: spec.valuesFrom[1]: Flux does not take the entry as plain text")
	first := h.planRelease(file)
	assert.Equal(t, []any{plan.ActionUpgrade, release}, []any{first.Action, first.ReleaseName})
	assert.Empty(t, changesOf(first))
	h.assertOnlyBlocker(first, "flux suspend helmrelease web -n "+h.namespace)
	h.skeg("apply", "-f", file).fails("still manages the release")
	h.skeg("delete", release).fails("still manages the release")
	h.skeg("rollback", release, "1").fails("still manages the release")
	assert.Len(t, h.writes("skeg", started), 1, "the Secret of values, and nothing else")

	h.startOperator()
	h.apply(run.stdout)
	stalled := h.waitForCondition("web", skegv1.ConditionStalled, metav1.ConditionTrue, skegv1.ReasonReleaseConflict)
	assert.Contains(t, stalled.Message, "the Flux HelmRelease "+h.namespace+"/web still manages the release; suspend it")
	h.patch(fluxKind, "web", "spec: {suspend: true}")
	h.waitForReady("web", 2)
	assert.Equal(t, before, h.shopState())

	h.patch(fluxKind, "web", "spec: {suspend: false}")
	h.patch("Deployment", "shop", "spec: {replicas: 3}")
	h.waitForCondition("web", skegv1.ConditionStalled, metav1.ConditionTrue, skegv1.ReasonReleaseConflict)

	h.remove(shr, "web")
	h.waitUntilGone(shr, "web")
	assert.Equal(t, []string{"superseded", "deployed"}, h.statuses(release), "the way back leaves the release for Flux")
	assert.Equal(t, shopToken, h.secretValue("shop", "token"))
}

func TestImportFromFluxKeepsAStampedVersion(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.defineFlux()
	sources := h.in(h.newNamespace())
	registry := sourcetest.NewRegistry(t, sourcetest.RegistryOptions{Options: sourcetest.Options{Username: "ci", Password: shopToken}})
	digest := registry.Push(shopChart("1.0.0", ""))
	sources.apply(joinYAML(
		sources.entriesYAML("Secret", "login", map[string][]byte{".dockerconfigjson": registry.DockerConfig()}),
		metadataYAML("source.toolkit.fluxcd.io/v1", "OCIRepository", "shop", nil)+
			"spec: {url: '"+registry.Repository+"/shop', insecure: true, ref: {tag: 1.0.0}, secretRef: {name: login}}"))
	h.apply(metadataYAML("helm.toolkit.fluxcd.io/v2", "HelmRelease", "web", nil) + `spec:
  chartRef: {kind: OCIRepository, name: shop, namespace: ` + sources.namespace + `}
  values: {auth: {token: ` + shopToken + `}}`)
	h.installAs("helm-controller", h.helm3, "web", shopChart("1.0.0+"+digest[len("sha256:"):][:12], fluxLabels(h.namespace, "web")))
	before := h.shopState()

	file, run := h.imported("flux", "web", "--create-secrets")
	assert.Contains(t, run.stderr, "1 carried over whole")
	require.NoError(t, h.tryApply(run.stdout), "the CRD accepts it")
	assert.Empty(t, changesOf(h.planRelease(file)))

	// A release with a copy of the labels is not the one that Flux manages.
	other := h.in(h.newNamespace())
	copied := other.writeRelease("copy", h.shopRepository().chart("shop", ""), "values: {auth: {token: x}}", "commonMetadata: {labels: {"+fluxLabels(h.namespace, "web")+"}}")
	other.skeg("apply", "-f", copied).ok()
	assert.Empty(t, other.planRelease(copied).Findings)

	h.patch(fluxKind, "web", "spec: {suspend: true}")
	h.skeg("apply", "-f", file).ok()
	assert.Equal(t, before, h.shopState())
	h.assertDroppedFieldGoes(run.stdout)
}

// syncAsArgo applies a render as Argo CD does: server-side with its annotation, or client-side with only its old label.
func (h *harness) syncAsArgo(application string, serverSide bool, args ...string) {
	h.t.Helper()
	args = append([]string{"template", application, shopChart("1.0.0", "").Write(h.t, h.t.TempDir()), "--set", "auth.token=" + shopToken}, args...)
	objects, err := parseObjects(h.helm(args...).ok().stdout)
	require.NoError(h.t, err)
	for _, object := range objects {
		resource := h.resource(object.GetKind())
		if serverSide {
			id := fmt.Sprintf("%s:%s/%s:%s/shop", application, object.GroupVersionKind().Group, object.GetKind(), h.namespace)
			object.SetAnnotations(map[string]string{"argocd.argoproj.io/tracking-id": id})
			_, err = resource.Apply(h.t.Context(), "shop", object, metav1.ApplyOptions{FieldManager: "argocd-controller", Force: true})
		} else {
			applied, _ := object.MarshalJSON()
			object.SetAnnotations(map[string]string{"kubectl.kubernetes.io/last-applied-configuration": string(applied)})
			_, err = resource.Create(h.t.Context(), object, metav1.CreateOptions{FieldManager: "argocd-controller"})
		}
		require.NoError(h.t, err)
	}
}

func TestImportFromArgoCD(t *testing.T) {
	t.Parallel()
	for name, serverSide := range map[string]bool{"annotation": true, "label": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			importFromArgo(newHarness(t), serverSide)
		})
	}
}

func importFromArgo(h *harness, serverSide bool) {
	t, argo, name := h.t, h.in(h.newNamespace()), h.namespace
	h.defineForeign("argoproj.io", "v1alpha1", "Application", "applications")
	argo.apply(metadataYAML("argoproj.io/v1alpha1", "Application", name, nil) + `  finalizers: [resources-finalizer.argocd.argoproj.io]
spec:
  project: default
  destination: {server: "https://kubernetes.default.svc", namespace: ` + h.namespace + `}
  syncPolicy: {automated: {prune: true, selfHeal: true}}
  sources:
    - repoURL: ` + h.shopRepository().URL + `
      chart: shop
      targetRevision: 1.0.0
      helm:
        valueFiles: [values-prod.yaml, $values/envs/prod.yaml]
        values: "shape: round\nsize: small"
        parameters: [{name: replicas, value: "2"}, {name: hosts, value: "a,b"}, {name: auth.token, value: ` + shopToken + `}]
    - {repoURL: "https://git.example.com/deploy.git", ref: values}`)
	checkout := filepath.Dir(filepath.Dir(h.writeFile("deploy/envs/prod.yaml", "colour: green\nshape: square\n")))
	h.syncAsArgo(name, serverSide, "--set", `colour=green,size=small,shape=round,replicas=2,hosts=a\,b`)
	before := h.shopState()

	file, run := h.imported("argocd", "-n", argo.namespace, "--checkout", "git@git.example.com:deploy="+checkout, "--create-secrets")
	assert.Contains(t, run.stderr, "1 carried over whole")
	require.NoError(t, h.tryApply(run.stdout), "the CRD accepts it")
	first := h.planRelease(file)
	assert.ElementsMatch(t, []string{"adopt Secret/shop", "adopt Service/shop", "adopt Deployment/shop"}, changesOf(first))
	assert.Empty(t, changedBeyondMarks(first))
	h.assertOnlyBlocker(first, "the Argo CD Application "+argo.namespace+"/"+name, "turn its automated sync off")
	h.assertNoShopToken(h.skeg("plan", "-f", file).fails().output())

	argo.patch(argoKind, name, "spec: {syncPolicy: {automated: null}}\noperation: {sync: {}}")
	h.assertOnlyBlocker(h.planRelease(file), "is syncing these objects now")
	argo.patch(argoKind, name, "operation: null")
	assert.Contains(t, h.skeg("apply", "-f", file).ok().output(), "Remove its finalizers")
	assert.Equal(t, before, h.shopState())
	assert.NotContains(t, h.get("Deployment", "shop").GetAnnotations(), "argocd.argoproj.io/tracking-id")
	h.assertDroppedFieldGoes(run.stdout)

	// If Argo CD syncs again, skeg repairs nothing that it wrote.
	argo.patch(argoKind, name, "spec: {syncPolicy: {automated: {}}}")
	h.syncAsArgo(name, true)
	h.skeg("apply", "-f", filepath.Join(h.dir, "dropped.json")).fails("still syncs these objects")
	assert.Equal(t, "1", field(h.get("Deployment", "shop"), "spec.replicas"))
}

func TestATenantLearnsOnlyOfItsOwnRivals(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	other, name := h.in(h.newNamespace()), h.uniqueName()
	h.defineForeign("argoproj.io", "v1alpha1", "Application", "applications")
	other.apply(metadataYAML("argoproj.io/v1alpha1", "Application", name, nil) + "spec: {syncPolicy: {automated: {}}, destination: {name: in-cluster, namespace: " + other.namespace + "}}")
	const rbac = "apiVersion: rbac.authorization.k8s.io/v1\nmetadata: {name: tenant}\n"
	own := "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: marked, namespace: " + h.namespace + ", labels: {argocd.argoproj.io/instance: " + name + "}}\n"
	h.apply(joinYAML(own, rbac+"kind: Role\nrules: [{apiGroups: [''], resources: [secrets, configmaps], verbs: ['*']}]",
		rbac+"kind: RoleBinding\nroleRef: {kind: Role, name: tenant}\nsubjects: [{kind: ServiceAccount, name: default, namespace: "+h.namespace+"}]"))
	file := h.writeRelease("web", localChart(h.writeChart("app", "1.0.0", templates(own))),
		"adopt: Any", "targetNamespace: "+other.namespace, "storageNamespace: "+h.namespace)
	planned := func() string {
		return h.skeg("plan", "-f", file, "--operator-namespace", name, "--default-service-account", "default").output()
	}
	h.waitFor("the tenant's rights", func() bool { return strings.Contains(planned(), "adopt") })
	assert.NotContains(t, planned(), "still syncs")

	other.patch(argoKind, name, "spec: {destination: {namespace: "+h.namespace+"}}")
	h.waitFor("the Application that deploys to the tenant to be named", func() bool { return strings.Contains(planned(), "still syncs") })
}

func TestImportFromTheFluxHelmOperator(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.defineForGood(string(fluxv1.V1.CRD()))
	h.apply(joinYAML(configMapYAML("common", `values.yaml: "colour: blue\nshape: round"`),
		metadataYAML(string(fluxv1.V1), "HelmRelease", "web", nil)+"spec:\n  "+h.shopRepository().chart("shop", "1.0.0")+`
  valuesFrom: [{configMapKeyRef: {name: common}}]
  values: {colour: green, auth: {token: `+shopToken+`}}`))
	h.installAs("helm-operator", h.helm3, h.namespace+"-web", shopChart("1.0.0", ""), "--set", "colour=green,shape=round")
	for _, kind := range shopKinds() {
		h.editAs("kubectl-annotate", kind, "shop", "metadata: {annotations: {helm.fluxcd.io/antecedent: '"+h.namespace+":helmrelease/web'}}")
	}
	before := h.shopState()

	file, run := h.imported("legacy", "--create-secrets")
	assert.Contains(t, run.stderr, "1 carried over whole")
	assert.NotContains(t, run.stdout, "suspend", "the release has Helm 3's records")
	require.NoError(t, h.tryApply(run.stdout), "the CRD accepts it")
	first := h.planRelease(file)
	assert.Equal(t, plan.ActionUpgrade, first.Action)
	assert.Empty(t, changesOf(first))
	h.assertOnlyBlocker(first, "Stop the Flux Helm Operator", fluxv1.HandOverAnnotation+"=true")

	user := h.uniqueName()
	h.apply(joinYAML(
		metadataYAML("rbac.authorization.k8s.io/v1", "Role", user, nil)+"rules: [{apiGroups: ['', apps, autoscaling], resources: ['*'], verbs: ['*']}]",
		metadataYAML("rbac.authorization.k8s.io/v1", "RoleBinding", user, nil)+"roleRef: {kind: Role, name: "+user+"}\nsubjects: [{kind: User, name: "+user+"}]"))
	h.patch("helmreleases.helm.fluxcd.io", "web", "metadata: {annotations: {"+fluxv1.HandOverAnnotation+": 'true'}}")
	h.waitFor("one who cannot see the hand-over to be stopped", func() bool {
		return strings.Contains(h.as(user).skeg("plan", "-f", file, "--no-global-values").fails().output(), "still manages these objects: access denied")
	})

	h.skeg("apply", "-f", file).ok()
	assert.Equal(t, before, h.shopState())
	h.as(user).skeg("plan", "-f", file, "--no-global-values").ok()
	h.assertDroppedFieldGoes(run.stdout)
}

func TestImportFromHelm(t *testing.T) {
	withEachHelm(t, func(t *testing.T, helm, _ tool) {
		h := helm.harness
		h.defineFlux()
		repo := h.shopRepository()
		helm.runHelm("repo", "add", "mine", repo.URL).ok()
		helm.runHelm("install", "web", "mine/shop", "--set", "replicas=2,unsuspected=hidden-too,auth.token="+shopToken).ok()
		before, started := h.shopState(), time.Now()

		file, run := h.imported("helm", "--secrets-file", "secrets.yaml")
		assert.NotContains(t, run.output(), "hidden-too")
		assert.Contains(t, run.stderr, "1 carried over whole")
		info, err := os.Stat(filepath.Join(h.dir, "secrets.yaml"))
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o600), info.Mode().Perm())
		h.skeg("import", "helm", "--secrets-file", "secrets.yaml").fails("secrets.yaml exists, and is left as it is")
		h.skeg("plan", "-f", file).fails("web-imported-values not found")
		first := h.plan("-f", file, "-f", "secrets.yaml").Releases[0]
		assert.Equal(t, plan.ActionUpgrade, first.Action)
		assert.Empty(t, changesOf(first))
		assert.Empty(t, first.Findings)
		assert.Empty(t, h.writes("skeg", started))

		records, err := yaml.Marshal(&unstructured.UnstructuredList{Object: map[string]any{"apiVersion": "v1", "kind": "List"}, Items: h.list("Secret", "owner=helm")})
		require.NoError(t, err)
		file, run = h.withStdin(string(records)).imported("helm", "-f", "-", "--repository", "shop="+repo.URL, "--inline-values", "--create-secrets")
		assert.Contains(t, run.stdout, "replicas: 2")
		require.NoError(t, h.tryApply(run.stdout), "the CRD accepts it")
		assert.Empty(t, changesOf(h.planRelease(file)))
		h.skeg("apply", "-f", file).ok()
		assert.Equal(t, before, h.shopState())

		h.patchAs("test", types.MergePatchType, "Secret", "web-imported-values", "stringData: {values.yaml: 'edited: since'}")
		h.skeg("import", "helm").fails("skeg has deployed it")
		h.skeg("import", "helm", "web", "--create-secrets").fails("it exists with other content, and is left as it is")
		assert.Equal(t, "edited: since", h.secretValue("web-imported-values", "values.yaml"))
		assert.False(t, slices.ContainsFunc(h.audit(sandbox.Query{User: h.user("skeg")}), func(request sandbox.Request) bool {
			return strings.Contains(request.Group, "fluxcd.io") || request.Group == "argoproj.io"
		}), "a release without marks costs no request for another tool's resources")
	})
}
