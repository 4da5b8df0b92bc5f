package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
)

func TestPatchesReachObjectsAndHooks(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	repo := h.newRepository()
	repo.add(h.writeChart("app", "1.0.0", templates(
		deploymentYAML("web", sandbox.Succeed), jobYAML("migrate", sandbox.Succeed, hook("pre-install", "")...))))
	spec := []string{repo.chart("app", "1.0.0"), `images: [{name: example.com/app, newName: mirror.example.com/app, newTag: "2"}]`, `patches:
  - target: {kind: Deployment, name: web}
    patch: |
      spec: {template: {spec: {containers: [{name: main, securityContext: {readOnlyRootFilesystem: true}}]}}}
  - target: {kind: Job, annotationSelector: helm.sh/hook}
    patch: |
      - {op: add, path: /spec/ttlSecondsAfterFinished, value: 600}
  - target: {kind: Deployment, name: wbe}
    patch: "spec: {replicas: 9}"`}
	h.startOperator()
	h.applyRelease("app", append(spec, "commonMetadata: {labels: {team: shop}, annotations: {owner: ann}}")...)

	assert.Contains(t, reportedCodes(h.waitForReady("app", 1)), "PatchUnmatched")
	common := map[string]string{
		"metadata.labels.team": "shop", "metadata.annotations.owner": "ann", "spec.template.spec.containers.0.image": "mirror.example.com/app:2",
	}
	deployment, job := flatten(h.get("Deployment", "web").Object), flatten(h.get("Job", "migrate").Object)
	assert.Subset(t, deployment, common)
	assert.Subset(t, job, common)
	assert.Equal(t, "true", deployment["spec.template.spec.containers.0.securityContext.readOnlyRootFilesystem"])
	assert.Equal(t, "600", job["spec.ttlSecondsAfterFinished"])
	assert.Contains(t, h.skeg("render", "app").ok().stdout, "ttlSecondsAfterFinished: 600")

	h.applyRelease("app", append(spec, "commonMetadata: {labels: {team: till}}")...)
	h.waitForReady("app", 2)
	relabelled := h.get("Deployment", "web")
	assert.Equal(t, "till", relabelled.GetLabels()["team"])
	assert.NotContains(t, relabelled.GetAnnotations(), "owner")
	assert.Len(t, h.list("ReplicaSet", "app=web"), 1, "no pod restarts for a label")
}

func TestKustomizeWithSharedPatches(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.writeChart("echo", "1.0.0", echoChart("size: small\n"))
	h.writeFile("base/web.yaml", h.releaseYAML("web", localChart("../echo-1.0.0"), "values: {size: medium}", "valuesFrom: [{configMapKeyRef: {name: site}}]"))
	h.writeFile("base/kustomization.yaml", "resources: [web.yaml]\n")
	h.writeFile("clusters/large.yaml", h.releaseYAML("web", "values: {size: large}"))
	h.writeFile("clusters/eu/values.yaml", "site: eu\n")
	h.writeFile("clusters/eu/kustomization.yaml", `resources: [../../base]
patches: [{path: ../large.yaml}]
configMapGenerator: [{name: site, files: [values.yaml], options: {disableNameSuffixHash: true}}]
`)

	h.skeg("plan", "-k", "clusters/eu").fails("large.yaml", "--load-restrictor")
	h.skeg("apply", "-k", "clusters/eu", "--load-restrictor", "LoadRestrictionsNone").ok()
	assert.Equal(t, map[string]string{"size": "large", "site": "eu"}, h.echoed("web"))
	h.skeg("plan", "-k", "clusters/eu", "--load-restrictor", "LoadRestrictionsNone", "--detailed-exitcode").ok()
}
