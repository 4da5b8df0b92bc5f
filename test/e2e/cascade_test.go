package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/plan"
)

const (
	pvc              = "PersistentVolumeClaim"
	deletedWithOwner = "persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}"
)

// ledgerYAML is a StatefulSet with one claim template. Each of spec is one more field.
func ledgerYAML(name, template string, spec ...string) string {
	return workloadYAML("StatefulSet", name, sandbox.Succeed) + fmt.Sprintf(`          volumeMounts: [{name: %[1]s, mountPath: /ledger}]
  volumeClaimTemplates: [{metadata: {name: %[1]s}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
  %[2]s
`, template, strings.Join(spec, "\n  "))
}

// losing returns the rollout with consent for objects given as Kind/name, or as a claim's name.
func (r rollout) losing(objects ...string) rollout {
	entries := make([]string, len(objects))
	for i, object := range objects {
		kind, name, hasKind := strings.Cut(object, "/")
		if !hasKind {
			kind, name = pvc, object
		}
		entries[i] = fmt.Sprintf("{kind: %s, name: %s}", kind, name)
	}
	r.spec = append(r.spec[:len(r.spec):len(r.spec)], "allowDataLoss: ["+strings.Join(entries, ", ")+"]")
	return r
}

// giveOwners does what a controller does to the objects that it makes.
func (h *harness) giveOwners(kind, name string, owners ...*unstructured.Unstructured) {
	h.t.Helper()
	references := make([]string, len(owners))
	for i, owner := range owners {
		references[i] = fmt.Sprintf("{apiVersion: %s, kind: %s, name: %s, uid: %s}", owner.GetAPIVersion(), owner.GetKind(), owner.GetName(), owner.GetUID())
	}
	h.patch(kind, name, "metadata: {ownerReferences: ["+strings.Join(references, ", ")+"]}")
}

func (h *harness) ownedClaim(name string, owners ...*unstructured.Unstructured) {
	h.t.Helper()
	h.apply(claimYAML(name))
	h.giveOwners(pvc, name, owners...)
}

func TestDroppedStatefulSetTakesItsClaimsOnlyWithConsent(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	skeg, first := h.tool("skeg"), h.rolloutOf("1.0.0", settingsYAML(), ledgerYAML("books", "pages", "replicas: 2", deletedWithOwner))
	skeg.deploy(first).ok()
	dropped := h.rolloutOf("2.0.0", settingsYAML())
	skeg.deploy(dropped).fails("DataKept", "whenDeleted: Retain",
		"list {kind: PersistentVolumeClaim, name: pages-books-0}, {kind: PersistentVolumeClaim, name: pages-books-1} in spec.allowDataLoss")
	skeg.deploy(dropped.losing("pages-books-0")).fails("list {kind: PersistentVolumeClaim, name: pages-books-1} in")
	assert.True(t, h.survives("StatefulSet", "books"))
	assert.Contains(t, skeg.deploy(dropped.losing("pages-books-0", "pages-books-1")).ok().stdout, "it takes PersistentVolumeClaim/")
	h.waitUntilGone(pvc, "pages-books-0")
	h.waitUntilGone(pvc, "pages-books-1")

	skeg.deploy(first).ok()
	assert.Contains(t, h.skeg("rollback", releaseName).ok().stdout, "it is kept, because PersistentVolumeClaim/")
	assert.True(t, h.survives("StatefulSet", "books"))

	skeg.deploy(first).ok()
	assert.Contains(t, skeg.uninstall(first).ok().stdout, "pages-books-1 with it", "an uninstall is consent, and says what goes")
	h.waitUntilGone(pvc, "pages-books-0")
}

func TestOwnershipIsFollowedToAnyDepth(t *testing.T) {
	t.Parallel()
	h, elsewhere := newHarness(t), newHarness(t)
	h.apply(h.widgetCRDYAML("size"))
	h.removeAtEnd("ClusterRole", h.id)
	scratch := deploymentYAML("scratch", sandbox.Succeed) +
		"      volumes: [{name: tmp, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]\n"
	h.tool("skeg").deploy(h.rolloutOf("1.0.0", settingsYAML(), h.widgetYAML("cluster", ""), roleYAML("ClusterRole", h.id), scratch,
		configMapYAML("left", ""), configMapYAML("right", ""), configMapYAML("helper", ""), configMapYAML("holder", ""), claimYAML("dropped"))).ok()

	h.apply(joinYAML(configMapYAML("between", ""), ledgerYAML("made", "pages", deletedWithOwner)))
	h.giveOwners("ConfigMap", "between", h.get(h.widgetCRD(), "cluster"))
	h.giveOwners("StatefulSet", "made", h.get("ConfigMap", "between"))
	h.waitForObject(pvc, "pages-made-0", func(claim *unstructured.Unstructured) bool { return len(claim.GetOwnerReferences()) > 0 })
	elsewhere.ownedClaim("afar", h.get("ClusterRole", h.id))
	h.ownedClaim("of-both", h.get("ConfigMap", "left"), h.get("ConfigMap", "right"))
	h.ownedClaim("still-held", h.get("ConfigMap", "helper"), h.get("ConfigMap", "settings"))
	h.giveOwners(pvc, "dropped", h.get("ConfigMap", "holder"))

	second := h.rolloutOf("2.0.0", settingsYAML())
	assert.ElementsMatch(t, []string{
		"DataKept Widget/cluster", "DataKept ClusterRole/" + h.id, "DataKept ConfigMap/left", "DataKept ConfigMap/right", "DataKept ConfigMap/holder",
	}, h.verdicts(h.planRelease(h.declare(second)), plan.SeverityError))
	assert.Empty(t, h.planRelease(h.declare(second.losing("pages-made-0", "afar", "of-both", "dropped"))).Findings)
}

func TestContainersGuardWhatTheirContentsOwn(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	skeg, inner := h.tool("skeg"), h.in(h.newNamespace())
	h.removeAtEnd("ClusterRole", h.id)
	first := h.rolloutOf("1.0.0", settingsYAML(), h.widgetCRDYAML("size"), roleYAML("ClusterRole", h.id), configMapYAML("holder", ""))
	skeg.deploy(first).ok()
	h.apply(h.widgetYAML("theirs", ""))
	h.ownedClaim("theirs", h.get(h.widgetCRD(), "theirs"))
	inner.apply(configMapYAML("theirs", ""))
	h.giveOwners("Namespace", inner.namespace, h.get("ClusterRole", h.id))
	h.ownedClaim("marked", h.get("ConfigMap", "holder"))
	h.patch(pvc, "marked", "metadata: {annotations: {helm.sh/resource-policy: keep}}")

	output := skeg.uninstall(first.losing("CustomResourceDefinition/" + h.widgetCRD())).ok().stdout
	assert.Contains(t, output, "{kind: PersistentVolumeClaim, name: theirs}")
	assert.Contains(t, output, "{kind: Namespace, name: "+inner.namespace+"}")
	assert.True(t, h.survives("CustomResourceDefinition", h.widgetCRD()))
	assert.True(t, h.survives("ClusterRole", h.id))
	assert.True(t, h.survives("ConfigMap", "holder"))
	assert.False(t, h.exists("ConfigMap", "settings"))
}

func TestRecreateAndHooksTakeNoClaims(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	version := func(number string) rollout {
		r := h.rolloutOf(number, configMapYAML("frozen", "version: {{ .Chart.Version }}")+"immutable: true",
			configMapYAML("setup", "", hook("pre-install,pre-upgrade", "")...))
		r.spec = []string{"recreate: [{kind: ConfigMap}]"}
		return r
	}
	h.tool("skeg").deploy(version("1.0.0")).ok()
	h.ownedClaim("of-frozen", h.get("ConfigMap", "frozen"))
	h.ownedClaim("of-setup", h.get("ConfigMap", "setup"))
	h.tool("skeg").deploy(version("2.0.0")).fails("it is not recreated because", "name: of-frozen", "it is a hook whose delete policy", "name: of-setup")
	h.tool("skeg").deploy(version("2.0.0").losing("of-frozen", "of-setup")).ok()
	h.waitUntilGone(pvc, "of-frozen")
	h.waitUntilGone(pvc, "of-setup")
}

func TestHookClaimDoesNotTurnIntoScratchSpace(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.tool("skeg").deploy(h.rolloutOf("1.0.0", claimYAML("early", hook("pre-install,pre-upgrade", "")...))).ok()
	h.tool("skeg").deploy(h.rolloutOf("2.0.0", claimYAML("early", hook("pre-upgrade", "hook-succeeded")...))).fails("DataKept", "name: early")
}

func TestAutomaticRollbackKeepsTheOwnerOfNewClaims(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.startOperator()
	chart := h.noteChart("1.0.0", `{{ if eq .Values.note "two" }}`, ledgerYAML("books", "pages", deletedWithOwner),
		podYAML("check", sandbox.Fail, hook("post-upgrade", "")...), "{{ end }}")
	h.applyRelease("app", h.servedChart(chart), "failurePolicy: Rollback")
	h.waitForReady("app", 1)
	h.patch(shr, "app", "spec: {values: {note: two}}")
	h.waitForCondition("app", skegv1.ConditionStalled, metav1.ConditionTrue, skegv1.ReasonRetriesExhausted)
	assert.Equal(t, "one", field(h.get("ConfigMap", "app"), "data", "note"))
	assert.True(t, h.survives("StatefulSet", "books"))
	assert.True(t, h.survives(pvc, "pages-books-0"))
}

func TestVolumeGoesOnlyWithItsClaim(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	pair := func(name string, annotations ...string) string {
		volume := h.id + "-" + name
		h.removeAtEnd("PersistentVolume", volume)
		const common = `accessModes: [ReadWriteOnce], storageClassName: ""`
		return joinYAML(
			metadataYAML("v1", "PersistentVolume", volume, nil)+"spec: {"+common+", capacity: {storage: 1Gi}, csi: {driver: example.com, volumeHandle: "+name+"}}",
			metadataYAML("v1", pvc, name, annotations)+"spec: {"+common+", volumeName: "+volume+", resources: {requests: {storage: 1Gi}}}")
	}
	staying := []string{pair("marked", "helm.sh/resource-policy: keep"), pair("plain")}
	h.tool("skeg").deploy(h.rolloutOf("1.0.0", append(staying, pair("kept"), pair("given-up"))...)).ok()

	second := h.rolloutOf("2.0.0", staying...).losing("given-up")
	assert.Contains(t, h.tool("skeg").deploy(second).ok().stdout, "{kind: PersistentVolume, name: "+h.id+"-kept}")
	h.tool("skeg").uninstall(second).ok()
	for name, stays := range map[string]bool{"kept": true, "marked": true, "given-up": false, "plain": false} {
		assert.Equal(t, stays, h.survives("PersistentVolume", h.id+"-"+name), name)
		assert.Equal(t, stays, h.survives(pvc, name), name)
	}
}

func TestScalingDownDeletesClaimsOnlyWithConsent(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	sized := func(replicas string) rollout {
		return h.rolloutOf(replicas+".0.0", ledgerYAML("books", "pages", "replicas: "+replicas, "persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}"))
	}
	skeg := h.tool("skeg")
	skeg.deploy(sized("2")).ok()
	skeg.deploy(sized("1")).fails("it is scaled down", "list {kind: PersistentVolumeClaim, name: pages-books-1} in")

	h.editAs("kubectl-edit", "StatefulSet", "books", "spec: {replicas: 3}")
	h.waitForField("StatefulSet", "books", "3", "status", "readyReplicas")
	assert.Contains(t, skeg.deploy(sized("2")).ok().stdout, "it cannot be repaired: it is scaled down")
	skeg.deploy(sized("1").losing("pages-books-1", "pages-books-2")).ok()
	h.waitUntilGone(pvc, "pages-books-1")
}

func TestWorkloadDoesNotStartBesideItsData(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	site := func(claim string) string {
		return joinYAML(claimYAML(claim), strings.Replace(deploymentYAML("site", sandbox.Succeed), "app:1", "site:1", 1)+
			"          volumeMounts: [{name: files, mountPath: /srv}]\n      volumes: [{name: files, persistentVolumeClaim: {claimName: "+claim+"}}]")
	}
	skeg, first := h.tool("skeg"), h.rolloutOf("1.0.0", ledgerYAML("books", "pages"), site("uploads"))
	skeg.deploy(first).ok()
	before := h.uid(pvc, "pages-books-0")

	renamed := h.rolloutOf("2.0.0", ledgerYAML("accounts", "pages"), site("media"))
	planned := h.planRelease(h.declare(renamed))
	require.ElementsMatch(t, []string{"VolumeReplaced StatefulSet/accounts", "VolumeReplaced Deployment/site"}, h.verdicts(planned, plan.SeverityError))
	h.skeg("apply", "-f", h.declare(renamed), "--force").fails("list {kind: PersistentVolumeClaim, name: pages-books-0} in", "name: uploads")

	retemplated := h.rolloutOf("3.0.0", ledgerYAML("books", "leaves"), site("uploads"))
	retemplated.spec = []string{"recreate: [{kind: StatefulSet}]"}
	skeg.deploy(retemplated).fails("VolumeReplaced", "name: pages-books-0")

	grown := h.rolloutOf("4.0.0", ledgerYAML("books", "pages", "replicas: 2"), ledgerYAML("index", "pages"), site("uploads"))
	assert.Empty(t, h.planRelease(h.declare(grown)).Findings)

	skeg.deploy(h.rolloutOf("5.0.0", ledgerYAML("accounts", "pages"), site("uploads")).losing("pages-books-0")).ok()
	skeg.deploy(first).ok()
	assert.Equal(t, before, h.uid(pvc, "pages-books-0"), "going back to claims that exist needs no consent")

	skeg.deploy(h.rolloutOf("6.0.0", site("uploads"))).ok()
	skeg.deploy(h.rolloutOf("7.0.0", ledgerYAML("journal", "pages"), site("uploads"))).fails("VolumeReplaced", "name: pages-books-0")
}

func TestStartingEmptyCanKeepTheOldClaimAndBeRolledBack(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	site := func(claim string) string {
		return joinYAML(claimYAML(claim), deploymentYAML("site", sandbox.Succeed)+
			"          volumeMounts: [{name: files, mountPath: /srv}]\n      volumes: [{name: files, persistentVolumeClaim: {claimName: "+claim+"}}]")
	}
	skeg := h.tool("skeg")
	skeg.deploy(h.rolloutOf("1.0.0", site("old"))).ok()
	h.patch(pvc, "old", "metadata: {annotations: {helm.sh/resource-policy: keep}}")
	second := h.rolloutOf("2.0.0", site("new"))
	skeg.deploy(second.losing("old")).ok()
	assert.True(t, h.survives(pvc, "old"))

	h.remove(pvc, "old")
	h.waitUntilGone(pvc, "old")
	h.skeg("rollback", releaseName).fails("VolumeReplaced", "name: new}", "`skeg rollback` with -f")
	h.skeg("rollback", "-f", h.declare(second.losing("new"))).ok()
}

func TestReinstallSaysThatItStartsBesideTheOldClaims(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	named := func(version, name string, more ...string) rollout {
		return h.rolloutOf(version, append(more, passwordYAML, ledgerYAML(name, "pages"))...)
	}
	first := named("1.0.0", "books")
	h.tool("skeg").deploy(first).ok()
	h.tool("skeg").uninstall(first).ok()
	warnings := func(r rollout) []string { return h.verdicts(h.planRelease(h.declare(r)), plan.SeverityWarning) }

	const alarm = "VolumeReplaced StatefulSet/accounts"
	assert.NotContains(t, warnings(named("2.0.0", "books", ledgerYAML("accounts", "pages"))), alarm)
	renamed := named("3.0.0", "accounts")
	assert.Contains(t, warnings(renamed), alarm)
	assert.NotContains(t, warnings(renamed.losing("pages-books-0")), alarm)
	assert.Contains(t, h.tool("skeg").deploy(renamed).ok().stdout, "pages-books-0, which an uninstall left")
}

func TestRenamedCustomResourceDoesNotStartEmpty(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.apply(h.widgetCRDYAML("size"))
	h.tool("skeg").deploy(h.rolloutOf("1.0.0", h.widgetYAML("old", ""))).ok()
	h.apply(ledgerYAML("widget-old", "pages"))
	h.giveOwners("StatefulSet", "widget-old", h.get(h.widgetCRD(), "old"))
	h.waitForField(pvc, "pages-widget-old-0", "Bound", "status", "phase")
	renamed := h.rolloutOf("2.0.0", h.widgetYAML("new", ""))
	h.tool("skeg").deploy(renamed).fails("VolumeReplaced", "name: pages-widget-old-0")
	h.tool("skeg").deploy(renamed.losing("pages-widget-old-0")).ok()
}

func TestClaimsThatMayNotBeListedAreTakenToExist(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.apply(h.widgetCRDYAML("size"))
	h.tool("skeg").deploy(h.rolloutOf("1.0.0", settingsYAML(), configMapYAML("holder", ""), h.widgetYAML("one", ""),
		ledgerYAML("books", "pages", deletedWithOwner))).ok()
	h.ownedClaim("held", h.get("ConfigMap", "holder"))
	h.grant(h.deployer(), `{apiGroups: ["", apps, `+h.widgetGroup()+`], resources: [secrets, configmaps, statefulsets, widgets], verbs: ["*"]}`)
	second := h.rolloutOf("2.0.0", settingsYAML(), ledgerYAML("accounts", "pages"))

	alone := h.as(h.deployer()).planAsTenant(h.declare(second))
	assert.ElementsMatch(t, []string{"DataKept Widget/one", "DataKept StatefulSet/books", "VolumeReplaced StatefulSet/accounts"},
		h.verdicts(alone, plan.SeverityError))
	assert.Contains(t, h.verdicts(alone, plan.SeverityUnchecked), "DataKept ")

	second.spec = []string{"serviceAccountName: deployer"}
	assert.Equal(t, []string{"DataKept ConfigMap/holder"}, h.verdicts(h.planRelease(h.declare(second.losing("pages-books-0"))), plan.SeverityError),
		"the caller looks where the account may not")
}

func ownerOfClaimsIsNotDropped(t tool) {
	t.deploy(t.rolloutOf("1.0.0", settingsYAML(), ledgerYAML("books", "pages", deletedWithOwner))).ok()
	t.deploy(t.rolloutOf("2.0.0", settingsYAML()))
	expect(t, t.survives("StatefulSet", "books"), false, true)
}

func renamedWorkloadDoesNotStartEmpty(t tool) {
	t.deploy(t.rolloutOf("1.0.0", ledgerYAML("books", "pages"))).ok()
	t.deploy(t.rolloutOf("2.0.0", ledgerYAML("accounts", "pages")))
	expect(t, t.exists(pvc, "pages-accounts-0"), true, false)
}

func otherToolsMarksKeepObjects(t tool) {
	const argo = "argocd.argoproj.io/sync-options: "
	marks := map[string]string{
		"prune": argo + "Replace=true, Prune=false", "delete": argo + "Delete=confirm", "flux": "kustomize.toolkit.fluxcd.io/prune: disabled",
	}
	var dropped, last []string
	for name, mark := range marks {
		dropped, last = append(dropped, configMapYAML("dropped-"+name, "", mark)), append(last, configMapYAML("last-"+name, "", mark))
	}
	t.deploy(t.rolloutOf("1.0.0", append(dropped, joinYAML(last...), configMapYAML("by-hand", ""))...)).ok()
	t.patch("ConfigMap", "by-hand", "metadata: {annotations: {"+argo+"Prune=confirm}}")
	second := t.rolloutOf("2.0.0", last...)
	t.deploy(second).ok()
	t.uninstall(second).ok()
	for name, stays := range map[string]bool{
		"dropped-prune": true, "dropped-delete": false, "dropped-flux": true, "by-hand": true, "last-prune": false, "last-delete": true, "last-flux": true,
	} {
		expect(t, t.exists("ConfigMap", name), false, stays)
	}
}
