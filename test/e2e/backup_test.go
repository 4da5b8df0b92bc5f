package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/internal/engine/backup"
	"github.com/skeg-dev/skeg/internal/finding"
)

const allowBackupFailed = "preflight: {allow: [BackupFailed]}"

// widgetCRDWithStatus is widgetCRDYAML with a status subresource.
func (h *harness) widgetCRDWithStatus(fields ...string) string {
	return h.widgetCRDYAML(fields...) + "            status: {type: object, properties: {phase: {type: string}}}\n      subresources: {status: {}}\n"
}

func (h *harness) widgetDataLoss() string {
	return "allowDataLoss: [{kind: CustomResourceDefinition, name: " + h.widgetCRD() + "}]"
}

func (h *harness) listBackups(args ...string) []backup.Info {
	h.t.Helper()
	var listed struct{ Backups []backup.Info }
	require.NoError(h.t, json.Unmarshal([]byte(h.skeg(append([]string{"backup", "--list", "-o", "json"}, args...)...).ok().stdout), &listed))
	return listed.Backups
}

func (h *harness) ownWidget(name, apiVersion, kind, ownerKind, owner string) {
	h.t.Helper()
	h.patch(h.widgetCRD(), name, fmt.Sprintf("metadata: {ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s}]}",
		apiVersion, kind, owner, h.get(ownerKind, owner).GetUID()))
}

func TestBackupBeforeDeletionAndRestore(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	widgets, skeg := h.widgetCRD(), h.tool("skeg")
	r := h.rolloutOf("1.0.0", h.widgetCRDWithStatus("colour"), configMapYAML("of-the-release", "a: b"))
	skeg.deploy(r).ok()
	assert.Empty(t, h.listBackups(), "a new CRD needs no backup")
	h.apply(joinYAML(configMapYAML("stays", "a: b"), h.widgetYAML("z-parent", "colour: MARKER"), h.widgetYAML("child", "colour: MARKER"),
		h.widgetYAML("bereft", "colour: MARKER"), h.widgetYAML("owned", "colour: MARKER")))
	h.patch(widgets, "z-parent", "status: {phase: MARKER-running}", "status")
	h.ownWidget("child", h.widgetGroup()+"/v1", "Widget", widgets, "z-parent")
	h.ownWidget("bereft", "v1", "ConfigMap", "ConfigMap", "of-the-release")
	h.ownWidget("owned", "v1", "ConfigMap", "ConfigMap", "stays")

	r.spec = []string{h.widgetDataLoss()}
	deleted := skeg.uninstall(r).ok()
	assert.Contains(t, deleted.stdout, "backed up first")
	require.False(t, h.exists("CustomResourceDefinition", widgets))
	saved := h.listBackups()
	require.Len(t, saved, 1)
	assert.Equal(t, 4, saved[0].Objects)
	assert.Contains(t, deleted.stderr, saved[0].Location)
	file, err := os.Stat(saved[0].Location)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), file.Mode().Perm())

	planned := h.skeg("restore", saved[0].Name, "--dry-run", "-o", "json").ok()
	require.False(t, h.exists("CustomResourceDefinition", widgets), "a dry run writes nothing")
	restored := h.skeg("restore", saved[0].Name).ok()
	assert.Contains(t, restored.stdout, "without its reference to ConfigMap/of-the-release")
	assert.NotContains(t, deleted.output()+planned.output()+restored.output(), "MARKER")
	parent := h.get(widgets, "z-parent")
	assert.Equal(t, "MARKER-running", field(parent, "status", "phase"))
	assert.Equal(t, parent.GetUID(), h.get(widgets, "child").GetOwnerReferences()[0].UID)
	assert.Equal(t, h.get("ConfigMap", "stays").GetUID(), h.get(widgets, "owned").GetOwnerReferences()[0].UID)
	assert.Empty(t, h.get(widgets, "bereft").GetOwnerReferences())
	for _, manager := range parent.GetManagedFields() {
		assert.Equal(t, testManager, manager.Manager, "the fields have their old managers")
	}
	assert.Contains(t, h.skeg("restore", saved[0].Location).ok().stdout, "5 unchanged")

	h.patch(widgets, "child", "spec: {colour: newer}")
	h.patch(widgets, "z-parent", "status: null", "status")
	assert.Contains(t, h.skeg("restore", saved[0].Name).ok().stdout, "1 to get their status, 1 kept")
	assert.Equal(t, "newer", field(h.get(widgets, "child"), "spec", "colour"))
	assert.Equal(t, "MARKER-running", field(h.get(widgets, "z-parent"), "status", "phase"))
	h.skeg("restore", saved[0].Name, "--overwrite").ok()
	assert.Equal(t, "MARKER", field(h.get(widgets, "child"), "spec", "colour"))
}

func TestBackupBeforeASchemaChange(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	widgets := h.widgetCRD()
	version := func(number, crd string, spec ...string) string {
		return h.declare(rollout{chart: h.writeChart("app", number, files{"crds/widgets.yaml": crd}), spec: spec})
	}
	h.skeg("apply", "-f", version("1.0.0", h.widgetCRDYAML("colour", "size"))).ok()
	h.apply(joinYAML(h.widgetYAML("one", "colour: red, size: large"), h.widgetYAML("two", "colour: MARKER")))
	h.skeg("apply", "-f", version("1.1.0", strings.Replace(h.widgetCRDYAML("colour", "size"), "plural: widgets", "plural: widgets, categories: [toys]", 1))).ok()
	assert.Empty(t, h.listBackups(), "a change that leaves the objects alone needs no backup")

	narrower := strings.Replace(h.widgetCRDYAML("colour"), "colour: {type: string}", "colour: {type: string, enum: [red]}", 1)
	file := version("2.0.0", narrower, h.widgetDataLoss())
	generation := h.get("CustomResourceDefinition", widgets).GetGeneration()
	notAFolder := h.writeFile("taken", "")
	h.skeg("apply", "-f", file, "--backup-dir", notAFolder).fails("back up CustomResourceDefinition/"+widgets, "nothing was changed")
	assert.Equal(t, generation, h.get("CustomResourceDefinition", widgets).GetGeneration())
	assert.Len(t, h.records(releaseName), 2)

	h.skeg("apply", "-f", file, "--backup-dir", "saved").ok()
	saved := h.listBackups("--backup-dir", "saved")
	require.Len(t, saved, 1)
	h.remove(widgets, "one")
	h.remove(widgets, "two")
	restored := h.skeg("restore", saved[0].Location).fails("without spec.size", "spec.colour: FieldValueNotSupported", "1 of 2 objects were not restored")
	assert.NotContains(t, restored.output(), "MARKER")
	assert.Equal(t, "red", field(h.get(widgets, "one"), "spec", "colour"))

	data, err := os.ReadFile(filepath.Join(h.dir, saved[0].Location))
	require.NoError(t, err)
	h.skeg("restore", h.writeFile("saved/cut.jsonl.gz", string(data[:len(data)-4]))).fails("damaged")
	assert.Contains(t, h.skeg("backup", "--list", "--backup-dir", "saved").ok().stdout, "damaged")
	h.skeg("restore", "unknown").fails("is no file, and no backup")
	h.skeg("backup", "widgets").fails("there is no CRD widgets")
}

func TestBackupBehindADeadConversionWebhook(t *testing.T) {
	t.Parallel()
	// A kind that cannot be listed would trouble every test that looks through a namespace.
	h := newHarnessWithOwnSandbox(t, sandbox.Options{})
	skeg := h.tool("skeg")
	// The objects are stored as v1, and the webhook's Service does not exist.
	twoVersions := func(field string) string {
		return strings.Replace(h.widgetCRDYAML("colour", field), "storage: true", "storage: false", 1) +
			"    - {name: v2, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}\n"
	}
	skeg.deploy(h.rolloutOf("1.0.0", h.widgetCRDYAML("colour"))).ok()
	h.apply(h.widgetYAML("one", "colour: red"))
	skeg.deploy(h.rolloutOf("2.0.0", twoVersions("size")+"  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], "+
		"clientConfig: {service: {name: absent, namespace: "+h.namespace+"}}}}\n")).ok()

	cure := h.rolloutOf("3.0.0", twoVersions("shape")+"  conversion: {strategy: None}\n")
	cure.spec = []string{h.widgetDataLoss()}
	skeg.deploy(cure).fails(finding.BackupFailed)
	cure.spec = append(cure.spec, allowBackupFailed)
	assert.Contains(t, skeg.deploy(cure).ok().stderr, "not backed up")
	assert.Len(t, h.listBackups(), 1, "only the first upgrade could save the objects")
}

func TestBackupByTheOperator(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	widgets, repo := h.widgetCRD(), h.newRepository()
	repo.add(h.writeChart("app", "1.0.0", templates(h.widgetCRDYAML("colour"))))
	repo.add(h.writeChart("app", "2.0.0", templates(h.widgetCRDYAML("colour", "size"))))
	h.apply(joinYAML(metadataYAML("v1", "ServiceAccount", "deployer", nil),
		metadataYAML("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", h.id, nil)+
			"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}\n"+
			"subjects: [{kind: ServiceAccount, name: deployer, namespace: "+h.namespace+"}]\n"))
	h.startOperator()
	h.applyRelease("app", repo.chart("app", "1.0.0"), "serviceAccountName: deployer")
	h.waitForReady("app", 1)
	// Random text hardly compresses, so these need two Secrets.
	var noise strings.Builder
	for _, name := range []string{"a", "b", "c"} {
		for noise.Reset(); noise.Len() < 600<<10; {
			noise.WriteString(rand.Text())
		}
		h.apply(h.widgetYAML(name, "colour: x"+noise.String()))
	}
	h.applyRelease("app", repo.chart("app", "2.0.0"), "serviceAccountName: deployer")
	h.waitForReady("app", 2)

	saved := h.listBackups()
	require.Len(t, saved, 1)
	assert.Contains(t, h.waitForEvent("app", "BackedUp"), saved[0].Name)
	require.Len(t, h.list("Secret", "skeg.dev/backup"), 2)
	assert.Len(t, h.audit(sandbox.Query{
		User: "system:serviceaccount:" + h.namespace + ":deployer", Verb: "create", Namespace: h.namespace, Name: "skeg.backup.v1." + saved[0].Name,
	}), 1, "the release's account writes it")
	h.remove(widgets, "c")
	h.skeg("restore", saved[0].Name).ok()
	assert.Equal(t, "x"+noise.String(), field(h.get(widgets, "c"), "spec", "colour"))

	h.remove("Secret", "skeg.backup.v1."+saved[0].Name+".1")
	h.skeg("restore", saved[0].Name).fails("part 1 of 2 is missing")
	h.skeg("backup", widgets, "--in-cluster").ok()
	saved = h.listBackups()
	require.Len(t, saved, 2)
	assert.Contains(t, saved[0].Problem, "damaged")
	h.remove("Secret", "skeg.backup.v1."+saved[1].Name)
	assert.Len(t, h.listBackups(), 1, "parts without the last are no backup")
}

func TestBackupRetentionSurvivesRetries(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	repo := h.newRepository()
	repo.add(h.writeChart("app", "1.0.0", templates(h.widgetCRDYAML("colour"))))
	repo.add(h.writeChart("app", "2.0.0", templates(h.widgetCRDYAML("colour", "size"), podYAML("migrate", sandbox.Fail, hook("pre-upgrade", "")...))))
	h.startOperator()
	h.applyRelease("app", repo.chart("app", "1.0.0"))
	h.waitForReady("app", 1)
	h.apply(joinYAML(h.widgetYAML("one", "colour: red"), h.widgetYAML("two", "colour: red")))
	for try := 1; try <= 3; try++ {
		h.applyRelease("app", repo.chart("app", "2.0.0"), fmt.Sprintf("values: {try: %d}", try))
		h.waitFor("the try to fail", func() bool { statuses := h.statuses("app"); return len(statuses) > try && statuses[try] == "failed" })
		if try == 1 {
			h.remove(h.widgetCRD(), "two")
		}
	}
	h.waitUntil(func() (bool, string) {
		saved := h.listBackups()
		return len(saved) == 2 && saved[0].Objects == 2 && saved[1].Objects == 1, fmt.Sprintf("only the first and the last try's backups, in %v", saved)
	})
}

func TestBackupDoesNotHoldUpANamespace(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	repo := h.newRepository()
	repo.add(h.writeChart("app", "1.0.0", templates(h.widgetCRDYAML("colour"))))
	h.startOperator()
	h.applyRelease("app", repo.chart("app", "1.0.0"))
	h.waitForReady("app", 1)
	h.remove("Namespace", h.namespace)
	h.waitUntilGone(shr, "app")
	h.waitUntilGone("CustomResourceDefinition", h.widgetCRD())
}

func TestBackupNeedsTheRightToList(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.tool("skeg").deploy(h.rolloutOf("1.0.0", h.widgetCRDYAML("colour"))).ok()
	user := "deployer-" + h.id
	h.grant(user, `{apiGroups: [""], resources: [secrets], verbs: ["*"]}`)
	h.apply(joinYAML(
		roleYAML("ClusterRole", h.id, "{apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, patch]}",
			`{apiGroups: [""], resources: [configmaps], verbs: [get]}`),
		bindingYAML("ClusterRoleBinding", h.id, "ClusterRole/"+h.id, "{kind: User, name: "+user+"}")))
	h.waitFor("the right to read CRDs", func() bool {
		return h.may(user, "get", "apiextensions.k8s.io", "customresourcedefinitions", h.widgetCRD())
	})
	h.as(user).tool("skeg").deploy(h.rolloutOf("2.0.0", h.widgetCRDYAML("colour", "size"))).fails(finding.BackupFailed, `cannot list resource "widgets"`)
}

func TestRestoreOwnersAcrossCRDs(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	widgets, gadgets, version := h.widgetCRD(), "gadgets."+h.widgetGroup(), h.widgetGroup()+"/v1"
	h.apply(joinYAML(h.widgetCRDYAML("colour"), strings.Replace(crdYAML(h.widgetGroup(), "Gadget", "{type: object}"), "Namespaced", "Cluster", 1),
		metadataYAML(version, "Gadget", "boss", nil), h.widgetYAML("owned", ""), h.widgetYAML("hen", ""), h.widgetYAML("egg", "")))
	h.ownWidget("owned", version, "Gadget", gadgets, "boss")
	h.ownWidget("hen", version, "Widget", widgets, "egg")
	h.ownWidget("egg", version, "Widget", widgets, "hen")
	h.skeg("backup", widgets, gadgets).ok()
	for _, name := range []string{"owned", "hen", "egg"} {
		// The garbage collector may be faster.
		if err := h.resource(widgets).Delete(t.Context(), name, deleteInBackground()); !apierrors.IsNotFound(err) {
			require.NoError(t, err)
		}
	}
	h.remove(gadgets, "boss")

	saved := h.listBackups()
	assert.Contains(t, h.skeg("restore", saved[0].Name, saved[1].Name).ok().stdout, "without its reference to Widget/egg")
	assert.Equal(t, h.get(gadgets, "boss").GetUID(), h.get(widgets, "owned").GetOwnerReferences()[0].UID)
	assert.Equal(t, h.get(widgets, "hen").GetUID(), h.get(widgets, "egg").GetOwnerReferences()[0].UID)
}

func TestBackupReadsEveryPage(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.apply(h.widgetCRDYAML("colour"))
	h.skeg("backup", h.widgetCRD()).ok()
	documents := make([]string, 251)
	for i := range documents {
		documents[i] = h.widgetYAML(fmt.Sprint("w", i), "colour: red")
	}
	h.apply(joinYAML(documents...))
	h.skeg("backup", h.widgetCRD()).ok()
	saved := h.listBackups(h.widgetCRD())
	require.Len(t, saved, 2)
	assert.Equal(t, []int{0, 251}, []int{saved[0].Objects, saved[1].Objects})
	h.as("nobody-"+h.id).skeg("backup", h.widgetCRD()).fails("forbidden")
}
