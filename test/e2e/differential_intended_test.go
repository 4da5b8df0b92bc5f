package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/internal/dev/testenv"
)

// intendedDifferences has one test for each row of docs/helm-compatibility.md. Each runs with helm and with skeg,
// so it fails too when helm changes and the row is no longer a difference.
var intendedDifferences = map[string]func(tool){
	"Generated values":                 generatedValuesAreHeld,
	"Objects in `crds/`":               crdsAreUpgraded,
	"State":                            stateIsOneSecret,
	"No change":                        noChangeMakesNoRevision,
	"Empty values":                     emptyValuesMeanDefaults,
	"Field conflicts":                  conflictsAreForced,
	"Jobs":                             waitIncludesJobs,
	"Hook Job with a TTL":              hookTTLIsSetLast,
	"Leftover hook Job or Pod":         leftoverHooksAreReplaced,
	"Hook that outlasts the timeout":   overdueHookIsAwaitedAgain,
	"Hook that holds data":             hookThatHoldsDataStays,
	"Deleted volume claim":             deletedClaimIsNotReplaced,
	"Object that becomes a hook":       newHookIsNotPruned,
	"Object that moves to `crds/`":     movedCRDIsNotPruned,
	"Object of another release":        foreignObjectIsNotDeleted,
	"Retried install":                  retriedInstallIsAnInstall,
	"Objects of a failed revision":     failedRevisionIsPruned,
	"Duplicate list keys":              duplicateKeysAreDropped,
	"Custom resource beside its CRD":   resourceMaySitBesideCRD,
	"`generateName`":                   generateNameIsRefused,
	"Dropped volume claim":             droppedClaimIsKept,
	"Dropped owner of claims":          ownerOfClaimsIsNotDropped,
	"Renamed workload or claim":        renamedWorkloadDoesNotStartEmpty,
	"Argo CD's and Flux's marks":       otherToolsMarksKeepObjects,
	"CRD or Namespace in use":          containersInUseAreKept,
	"CRD that drops a field":           crdMayNotDropData,
	"Uninstall after a failed install": borrowedObjectsStay,
	"`resource-policy: keep`":          keepCountsInEitherPlace,
	"Hook that names an event twice":   hookRunsOnceForAnEvent,
	"Hook logs":                        hookLogsAreCutAndRedacted,
	"History of one":                   historyOfOneKeepsOne,
	"Unfinished uninstall":             unfinishedUninstallIsNoObstacle,
	"Rollback with no revision":        rollbackSkipsFailedRevisions,
	"Failed rollback hook":             failedRollbackIsFailed,
	"Schema `$ref`":                    schemaMayNotLeaveChart,
}

func TestIntendedDifferences(t *testing.T) {
	t.Parallel()
	for name, test := range intendedDifferences {
		for _, program := range []string{"helm", "skeg"} {
			t.Run(strings.NewReplacer("`", "", "/", "").Replace(name)+"/"+program, func(t *testing.T) {
				t.Parallel()
				test(newHarness(t).tool(program))
			})
		}
	}
}

func TestIntendedDifferencesAreDocumented(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "helm-compatibility.md"))
	require.NoError(t, err)
	var rows []string
	for _, row := range regexp.MustCompile(`(?m)^\| \*\*(.+?)\*\* \|`).FindAllStringSubmatch(string(page), -1) {
		rows = append(rows, row[1])
	}
	assert.ElementsMatch(t, slices.Collect(maps.Keys(intendedDifferences)), rows)
}

// expect asserts what helm or skeg does, whichever t is.
func expect[T any](t tool, got, withHelm, withSkeg T) {
	t.t.Helper()
	if t.name == "skeg" {
		assert.Equal(t.t, withSkeg, got)
	} else {
		assert.Equal(t.t, withHelm, got)
	}
}

// survives reports whether an object exists and is not being deleted.
func (h *harness) survives(kind, name string) bool {
	h.t.Helper()
	object := h.find(kind, name)
	return object != nil && object.GetDeletionTimestamp() == nil
}

func (h *harness) uid(kind, name string) string {
	h.t.Helper()
	return string(h.get(kind, name).GetUID())
}

const passwordYAML = "{apiVersion: v1, kind: Secret, metadata: {name: login}, data: {password: {{ randAlphaNum 20 | b64enc }} }}"

func settingsYAML() string {
	return configMapYAML("settings", "version: {{ .Chart.Version }}")
}

func generatedValuesAreHeld(t tool) {
	t.deploy(t.rolloutOf("1.0.0", passwordYAML)).ok()
	first := t.secretValue("login", "password")
	t.deploy(t.rolloutOf("2.0.0", passwordYAML, settingsYAML())).ok()
	expect(t, t.secretValue("login", "password") == first, false, true)
}

func crdsAreUpgraded(t tool) {
	for i, fields := range [][]string{{"colour"}, {"colour", "size"}} {
		content := files{"crds/widget.yaml": t.widgetCRDYAML(fields...), "templates/settings.yaml": settingsYAML()}
		t.deploy(rollout{chart: t.writeChart("widgets", fmt.Sprintf("%d.0.0", i+1), content)}).ok()
	}
	crd := t.get("CustomResourceDefinition", t.widgetCRD())
	expect(t, field(crd, "spec.versions.0.schema.openAPIV3Schema.properties.spec.properties.size.type"), "", "string")
	expect(t, len(crd.GetAnnotations()) > 0, false, true)
	if t.name == "skeg" {
		assert.Empty(t.t, withoutSkegKeys(crd.GetAnnotations()))
		for _, writer := range []string{releaseName, "widgets", "2.0.0"} {
			assert.Contains(t.t, strings.Join(slices.Collect(maps.Values(crd.GetAnnotations())), " "), writer)
		}
	}
}

func stateIsOneSecret(t tool) {
	t.deploy(t.rolloutOf("1.0.0", settingsYAML())).ok()
	second := t.rolloutOf("2.0.0", settingsYAML())
	t.deploy(second).ok()
	var names []string
	for _, secret := range t.list("Secret", "") {
		names = append(names, secret.GetName())
	}
	records := []string{recordPrefix + releaseName + ".v1", recordPrefix + releaseName + ".v2"}
	expect(t, names, records, append(records, stateSecret))
	t.uninstall(second).ok()
	assert.Empty(t.t, t.list("Secret", ""))
}

func noChangeMakesNoRevision(t tool) {
	chart := t.rolloutOf("1.0.0", settingsYAML(), passwordYAML)
	t.deploy(chart).ok()
	t.deploy(chart).ok()
	expect(t, t.statuses(releaseName), []string{"superseded", "deployed"}, []string{"deployed"})
}

func emptyValuesMeanDefaults(t tool) {
	chart := t.writeChart("app", "1.0.0", files{"values.yaml": "colour: red", "templates/a.yaml": configMapYAML("settings", "colour: {{ .Values.colour }}")})
	t.deploy(rollout{chart: chart, values: "colour: blue"}).ok()
	t.deploy(rollout{chart: chart}).ok()
	expect(t, field(t.get("ConfigMap", "settings"), "data", "colour"), "blue", "red")
}

func conflictsAreForced(t tool) {
	t.deploy(t.rolloutOf("1.0.0", settingsYAML())).ok()
	t.patch("ConfigMap", "settings", "data: {version: by-hand}")
	run := t.deploy(t.rolloutOf("2.0.0", settingsYAML()))
	expect(t, run.code, 1, 0)
	expect(t, field(t.get("ConfigMap", "settings"), "data", "version"), "by-hand", "2.0.0")
}

func waitIncludesJobs(t tool) {
	chart := t.rolloutOf("1.0.0", jobYAML("endless", sandbox.Hang))
	if t.name == "skeg" {
		chart.timeout = "2s"
		t.deploy(chart).fails("endless")
	} else {
		t.deploy(chart).ok()
	}
	expect(t, t.statuses(releaseName), []string{"deployed"}, []string{"failed"})
}

func hookTTLIsSetLast(t tool) {
	job := jobYAML("migrate", sandbox.Hang, hook("pre-install", "")...) + "  ttlSecondsAfterFinished: 3600\n"
	install := t.startDeploy(t.rolloutOf("1.0.0", job, settingsYAML()))
	running := t.waitForField("Job", "migrate", "1", "status", "active")
	expect(t, field(running, "spec", "ttlSecondsAfterFinished"), "3600", "")
	t.releasePods(sandbox.Succeed)
	install.wait().ok()
	assert.Equal(t.t, "3600", field(t.get("Job", "migrate"), "spec", "ttlSecondsAfterFinished"))
}

func leftoverHooksAreReplaced(t tool) {
	annotations := hook("pre-install,pre-upgrade", "hook-failed")
	documents := []string{jobYAML("migrate", sandbox.Succeed, annotations...), podYAML("check", sandbox.Succeed, annotations...), settingsYAML()}
	t.deploy(t.rolloutOf("1.0.0", documents...)).ok()
	job, pod := t.uid("Job", "migrate"), t.uid("Pod", "check")
	t.deploy(t.rolloutOf("2.0.0", documents...))
	expect(t, t.uid("Job", "migrate") != job, false, true)
	expect(t, t.uid("Pod", "check") != pod, false, true)
	if t.name == "skeg" {
		assert.Equal(t.t, []string{"superseded", "deployed"}, t.statuses(releaseName))
	}
}

func newHookIsNotPruned(t tool) {
	t.deploy(t.rolloutOf("1.0.0", settingsYAML(), configMapYAML("moves", "a: b"))).ok()
	t.deploy(t.rolloutOf("2.0.0", settingsYAML(), configMapYAML("moves", "a: b", hook("pre-upgrade", "")...))).ok()
	expect(t, t.survives("ConfigMap", "moves"), false, true)
}

func movedCRDIsNotPruned(t tool) {
	crd := t.widgetCRDYAML("colour")
	t.deploy(t.rolloutOf("1.0.0", settingsYAML(), crd)).ok()
	t.deploy(rollout{chart: t.writeChart("app", "2.0.0", files{"crds/widget.yaml": crd, "templates/a.yaml": settingsYAML()})}).ok()
	expect(t, t.survives("CustomResourceDefinition", t.widgetCRD()), false, true)
}

func foreignObjectIsNotDeleted(t tool) {
	t.deploy(t.rolloutOf("1.0.0", configMapYAML("dropped", "a: b"), configMapYAML("listed", "a: b"))).ok()
	const taken = "metadata: {annotations: {meta.helm.sh/release-name: other}}"
	t.patch("ConfigMap", "dropped", taken)
	second := t.rolloutOf("2.0.0", configMapYAML("listed", "a: b"))
	t.deploy(second).ok()
	t.patch("ConfigMap", "listed", taken)
	t.uninstall(second).ok()
	expect(t, t.survives("ConfigMap", "dropped"), false, true)
	assert.True(t.t, t.survives("ConfigMap", "listed"), "helm 4 checks the owner when it uninstalls, but not when it prunes")
}

func retriedInstallIsAnInstall(t tool) {
	chart := t.rolloutOf("1.0.0", jobYAML("prepare", sandbox.Hang, hook("pre-install", "")...), configMapYAML("settings", `install: "{{ .Release.IsInstall }}"`))
	t.releasePods(sandbox.Fail)
	t.deploy(chart).fails()
	t.releasePods(sandbox.Succeed)
	t.deploy(chart).ok()
	expect(t, field(t.get("ConfigMap", "settings"), "data", "install"), "false", "true")
	expect(t, conditionStatus(t.get("Job", "prepare"), "Complete"), "", "True")
}

func failedRevisionIsPruned(t tool) {
	t.deploy(t.rolloutOf("1.0.0", settingsYAML())).ok()
	t.deploy(t.rolloutOf("2.0.0", settingsYAML(), configMapYAML("extra", "a: b"), podYAML("check", sandbox.Fail, hook("post-upgrade", "")...))).fails()
	require.True(t.t, t.survives("ConfigMap", "extra"))
	t.deploy(t.rolloutOf("3.0.0", settingsYAML())).ok()
	expect(t, t.survives("ConfigMap", "extra"), true, false)
}

func duplicateKeysAreDropped(t tool) {
	env := "          env: [{name: MODE, value: first}, {name: MODE, value: last}]\n"
	run := t.deploy(t.rolloutOf("1.0.0", deploymentYAML("web", sandbox.Succeed)+env))
	assert.Contains(t.t, run.output(), "MODE")
	if t.name == "helm" {
		run.fails("duplicate")
		return
	}
	assert.Contains(t.t, strings.ToLower(run.ok().output()), "warning")
	web := t.get("Deployment", "web")
	assert.Equal(t.t, "last", field(web, "spec.template.spec.containers.0.env.0.value"))
	assert.Empty(t.t, field(web, "spec.template.spec.containers.0.env.1.name"))
}

func resourceMaySitBesideCRD(t tool) {
	run := t.deploy(t.rolloutOf("1.0.0", t.widgetYAML("first", "colour: red"), t.widgetCRDYAML("colour")))
	expect(t, run.code, 1, 0)
	expect(t, t.exists(t.widgetCRD(), "first"), false, true)
}

func generateNameIsRefused(t tool) {
	chart := t.rolloutOf("1.0.0", settingsYAML(), "{apiVersion: v1, kind: ConfigMap, metadata: {generateName: nameless-}}")
	run := t.deploy(chart)
	if t.name == "skeg" {
		run.fails("generateName")
	}
	expect(t, len(t.writes(t.name, time.Time{})) > 0, true, false)
}

func droppedClaimIsKept(t tool) {
	t.deploy(t.rolloutOf("1.0.0", settingsYAML(), claimYAML("precious"), claimYAML("scratch"))).ok()
	second := t.rolloutOf("2.0.0", settingsYAML())
	second.spec = []string{"allowDataLoss: [{kind: PersistentVolumeClaim, name: scratch}]"}
	t.deploy(second).ok()
	expect(t, t.survives("PersistentVolumeClaim", "precious"), false, true)
	assert.False(t.t, t.survives("PersistentVolumeClaim", "scratch"))
}

func containersInUseAreKept(t tool) {
	namespaces, kinds := []string{t.uniqueName(), t.uniqueName()}, []string{"Precious", "Scratch"}
	documents, crds := []string{settingsYAML()}, make([]string, len(kinds))
	for i, kind := range kinds {
		crds[i] = strings.ToLower(kind) + "s." + t.widgetGroup()
		t.removeAtEnd("CustomResourceDefinition", crds[i])
		documents = append(documents, metadataYAML("v1", "Namespace", namespaces[i], nil), crdYAML(t.widgetGroup(), kind, "{type: object}"))
	}
	t.deploy(t.rolloutOf("1.0.0", documents...)).ok()
	for i, kind := range kinds {
		t.apply(metadataYAML(t.widgetGroup()+"/v1", kind, "theirs", nil))
		t.in(namespaces[i]).apply(configMapYAML("theirs", "a: b"))
	}

	second := t.rolloutOf("2.0.0", settingsYAML())
	second.spec = []string{fmt.Sprintf("allowDataLoss: [{kind: Namespace, name: %s}, {kind: CustomResourceDefinition, name: %s}]", namespaces[1], crds[1])}
	t.deploy(second).ok()
	expect(t, t.survives("Namespace", namespaces[0]), false, true)
	expect(t, t.survives("CustomResourceDefinition", crds[0]), false, true)
	assert.False(t.t, t.survives("Namespace", namespaces[1]))
	assert.False(t.t, t.survives("CustomResourceDefinition", crds[1]))
}

func schemaMayNotLeaveChart(t tool) {
	outside := t.writeFile("outside.json", `{"type": "object"}`)
	chart := t.writeChart("app", "1.0.0", files{"values.schema.json": `{"$ref": "file://` + outside + `"}`, "templates/a.yaml": settingsYAML()})
	run := t.deploy(rollout{chart: chart})
	if t.name == "skeg" {
		run.fails("outside.json")
	}
	expect(t, t.exists("ConfigMap", "settings"), true, false)
}

func overdueHookIsAwaitedAgain(t tool) {
	t.deploy(t.rolloutOf("1.0.0", settingsYAML())).ok()
	slow := t.rolloutOf("2.0.0", settingsYAML(), jobYAML("migrate", sandbox.Hang, hook("pre-upgrade", "")...))
	slow.timeout = "1s"
	t.deploy(slow).fails()
	first := t.uid("Job", "migrate")
	t.releasePods(sandbox.Succeed)
	slow.timeout = ""
	t.deploy(slow).ok()
	expect(t, t.uid("Job", "migrate") == first, false, true)
}

func hookThatHoldsDataStays(t tool) {
	claim := claimYAML("data", hook("pre-install,pre-upgrade", "", "helm.sh/resource-policy: keep")...)
	t.deploy(t.rolloutOf("1.0.0", claim, settingsYAML())).ok()
	first := t.uid("PersistentVolumeClaim", "data")
	t.deploy(t.rolloutOf("2.0.0", claim, settingsYAML())).ok()
	expect(t, t.uid("PersistentVolumeClaim", "data") == first, false, true)
}

func deletedClaimIsNotReplaced(t tool) {
	t.deploy(t.rolloutOf("1.0.0", claimYAML("data"), settingsYAML())).ok()
	t.remove("PersistentVolumeClaim", "data")
	t.waitUntilGone("PersistentVolumeClaim", "data")
	upgrade := t.rolloutOf("2.0.0", claimYAML("data"), settingsYAML())
	expect(t, t.deploy(upgrade).code, 0, 1)
	if t.name == "skeg" {
		t.skeg("apply", "-f", t.declare(upgrade), "--force").ok()
	}
	assert.True(t.t, t.exists("PersistentVolumeClaim", "data"))
}

func crdMayNotDropData(t tool) {
	t.deploy(t.rolloutOf("1.0.0", t.widgetCRDYAML("colour", "size", "unused"))).ok()
	t.apply(t.widgetYAML("theirs", "colour: red, size: s"))
	t.deploy(t.rolloutOf("2.0.0", t.widgetCRDYAML("colour", "size"))).ok()
	lossy := t.rolloutOf("3.0.0", t.widgetCRDYAML("size"))
	run := t.deploy(lossy)
	expect(t, run.code, 0, 1)
	if t.name == "skeg" {
		run.fails("lacks spec.colour", "Widget/"+t.namespace+"/theirs")
		assert.Equal(t.t, "red", field(t.get(t.widgetCRD(), "theirs"), "spec", "colour"))
		inFolder := rollout{chart: t.writeChart("app", "3.1.0", files{"crds/widget.yaml": t.widgetCRDYAML("size")})}
		t.deploy(inFolder).fails("lacks spec.colour")
		lossy.spec = []string{"allowDataLoss: [{kind: CustomResourceDefinition, name: " + t.widgetCRD() + "}]"}
		t.deploy(lossy).ok()
	}
}

func borrowedObjectsStay(t tool) {
	t.apply(configMapYAML("shared", ""))
	failing := t.rolloutOf("1.0.0", configMapYAML("shared", ""), podYAML("check", sandbox.Fail, hook("post-install", "")...))
	if failing.spec = []string{"adopt: Unowned"}; t.name == "skeg" {
		t.deploy(failing).fails("post-install")
	} else {
		t.runHelm("install", releaseName, failing.chart, "--take-ownership", "--force-conflicts").fails("post-install")
	}
	t.uninstall(failing).ok()
	expect(t, t.exists("ConfigMap", "shared"), false, true)
}

func keepCountsInEitherPlace(t tool) {
	t.deploy(t.rolloutOf("1.0.0", configMapYAML("in-chart", "", keepPolicy), configMapYAML("by-hand", ""))).ok()
	t.patch("ConfigMap", "in-chart", "metadata: {annotations: {helm.sh/resource-policy: null}}")
	second := t.rolloutOf("2.0.0", configMapYAML("by-hand", ""))
	t.deploy(second).ok()
	t.patch("ConfigMap", "by-hand", "metadata: {annotations: {"+keepPolicy+"}}")
	t.uninstall(second).ok()
	expect(t, t.survives("ConfigMap", "in-chart"), false, true)
	expect(t, t.survives("ConfigMap", "by-hand"), false, true)
}

func hookRunsOnceForAnEvent(t tool) {
	t.deploy(t.rolloutOf("1.0.0", settingsYAML(), configMapYAML("twice", "", hook("pre-install,pre-install", "")...))).ok()
	created := slices.DeleteFunc(t.objectWrites(t.name, "configmaps", "twice", time.Time{}), func(r sandbox.Request) bool { return r.Code != http.StatusCreated })
	expect(t, len(created), 2, 1)
}

func hookLogsAreCutAndRedacted(t tool) {
	const secret = "a-rather-long-password"
	logging := t.withPodLogs(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "first line\n%sdone in %.5s with %s\n", strings.Repeat("more\n", 20), r.PathValue("pod"), secret)
	}).tool(t.name)
	output := logging.deploy(t.rolloutOf("1.0.0",
		metadataYAML("v1", "Secret", "credentials", nil)+"stringData: {password: "+secret+"}",
		jobYAML("asked", sandbox.Succeed, hook("post-install", "hook-succeeded", "helm.sh/hook-output-log-policy: hook-succeeded")...),
		podYAML("quiet", sandbox.Succeed, hook("post-install", "", "helm.sh/hook-output-log-policy: hook-failed")...),
	)).ok().output()
	assert.Contains(t.t, output, "done in asked")
	assert.NotContains(t.t, output, "done in quiet")
	expect(t, strings.Contains(output, "first line"), true, false)
	expect(t, strings.Contains(output, secret), true, false)
}

func historyOfOneKeepsOne(t tool) {
	limited := t.withEnv("HELM_MAX_HISTORY=1").tool(t.name)
	for _, version := range []string{"1.0.0", "2.0.0"} {
		chart := t.rolloutOf(version, settingsYAML())
		chart.spec = []string{"maxHistory: 1"}
		limited.deploy(chart).ok()
	}
	expect(t, t.statuses(releaseName), []string{"superseded", "deployed"}, []string{"deployed"})
}

func unfinishedUninstallIsNoObstacle(t tool) {
	chart := t.rolloutOf("1.0.0", settingsYAML(), podYAML("check", sandbox.Fail, hook("pre-delete", "")...))
	t.deploy(chart).ok()
	t.uninstall(chart).fails()
	expect(t, t.deploy(chart).code, 1, 0)
	expect(t, t.statuses(releaseName), []string{"uninstalling"}, []string{"superseded", "deployed"})
}

// rollBack names no revision.
func (t tool) rollBack() result {
	t.t.Helper()
	if t.name == "skeg" {
		return t.skeg("rollback", releaseName)
	}
	return t.runHelm("rollback", releaseName, "--wait")
}

func rollbackSkipsFailedRevisions(t tool) {
	t.deploy(t.rolloutOf("1.0.0", settingsYAML())).ok()
	t.deploy(t.rolloutOf("2.0.0", settingsYAML(), podYAML("check", sandbox.Fail, hook("pre-upgrade", "")...))).fails()
	t.deploy(t.rolloutOf("3.0.0", settingsYAML())).ok()
	t.rollBack().ok()
	expect(t, field(t.get("ConfigMap", "settings"), "data", "version"), "2.0.0", "1.0.0")
}

func failedRollbackIsFailed(t tool) {
	t.deploy(t.rolloutOf("1.0.0", settingsYAML(), podYAML("check", sandbox.Fail, hook("pre-rollback", "")...))).ok()
	t.deploy(t.rolloutOf("2.0.0", settingsYAML())).ok()
	t.rollBack().fails()
	expect(t, t.statuses(releaseName)[2], "pending-rollback", "failed")
}
