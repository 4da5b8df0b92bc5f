package importer

import (
	"strings"
	"testing"
)

func fluxSourceYAML(kind, namespace, spec string) string {
	return document("source.toolkit.fluxcd.io/v1", kind, "name: src, namespace: "+namespace, "spec: {"+spec+"}")
}

func fluxYAML(spec string) string {
	return document("helm.toolkit.fluxcd.io/v2", "HelmRelease", "name: web, namespace: apps", "spec: {"+spec+"}")
}

// fluxWith is a release from a plain repository.
func fluxWith(spec string) string {
	return fluxSourceYAML("HelmRepository", "apps", "url: 'https://charts.example.com'") +
		fluxYAML("chart: {spec: {chart: web, sourceRef: {kind: HelmRepository, name: src}}}, "+spec)
}

func TestFluxNamesAndPolicies(t *testing.T) {
	check(t, Options{}, []row{
		{why: "Flux's defaults are spelt out", given: fluxWith(""), want: map[string]string{
			"spec.releaseName": "web", "spec.maxHistory": "5", "spec.crds": "Create", "spec.drift": "{mode: Ignore}", "spec.failurePolicy": "Stop",
			"spec.deletionPolicy": "Orphan", "spec.globalValues": "Ignore",
		}},
		{why: "records lie beside the resource", given: fluxWith("targetNamespace: shop"), want: map[string]string{
			"spec.releaseName": "shop-web", "spec.targetNamespace": "shop", "spec.storageNamespace": "apps",
		}},
		{why: "a long name is shortened", given: fluxWith("releaseName: " + strings.Repeat("a", 54)), want: map[string]string{
			"spec.releaseName": strings.Repeat("a", 40) + "-a3f01b693925",
		}},
		{why: "retries roll back", given: fluxWith("upgrade: {remediation: {retries: 3}, crds: CreateReplace, timeout: 9m}, timeout: 1m"), want: map[string]string{
			"spec.failurePolicy": "Rollback", "spec.maxRetries": "3", "spec.crds": "Upgrade", "spec.timeout": "9m0s",
		}},
		{why: "retrying has no limit", given: fluxWith("upgrade: {strategy: {name: RetryOnFailure}}"), want: map[string]string{"spec.failurePolicy": "Retry", "spec.maxRetries": ""}},
		{why: "nothing is uninstalled", given: fluxWith("upgrade: {remediation: {retries: 1, strategy: uninstall}}"), lost: []string{"spec.upgrade.remediation.strategy"}},
		{why: "idle ignore rules go", given: fluxWith("driftDetection: {ignore: [{paths: [/a]}]}"), want: map[string]string{"spec.drift": "{mode: Ignore}"}},
		{
			why: "what cannot be ignored is not repaired", given: fluxWith("driftDetection: {mode: enabled, ignore: [{paths: ['', /a], target: {kind: Job}}]}"),
			want: map[string]string{"spec.drift": "{mode: Report, ignore: [{paths: [/a], target: {kind: Job}}]}"}, lost: []string{"spec.driftDetection.ignore[0].paths[0]"},
		},
		{
			why: "unknown fields are listed", given: fluxWith("novel: {a: 1, b: 2}, install: {createNamespace: true, novel: true, idle: false}"),
			want: map[string]string{"spec.createNamespace": "true"}, lost: []string{"spec.install.novel: ", "spec.novel: "},
		},
		{why: "kept values hold it back", given: fluxWith("upgrade: {preserveValues: true}"), want: map[string]string{"spec.suspend": "true"}, lost: []string{"spec.upgrade.preserveValues"}},
		{
			why: "health rules keep their order", given: fluxWith("healthCheckExprs: [{apiVersion: a/v1, kind: A, inProgress: status.busy, current: status.ok, failed: status.bad}]"),
			want: map[string]string{"spec.healthChecks[0].ready": "'!(status.busy) && (status.ok)'", "spec.healthChecks[0].failed": "'!(status.busy) && (status.bad)'"},
		},
		{why: "a kubeconfig", given: fluxWith("kubeConfig: {secretRef: {name: prod, key: k}}"), want: map[string]string{"spec.kubeConfig.secretRef": "{name: prod, key: k}"}},
		{
			why: "under Flux's second key", want: map[string]string{"spec.kubeConfig.secretRef.key": "value.yaml"},
			given: document("v1", "Secret", "name: prod, namespace: apps", "stringData: {value.yaml: "+secret+"}") + fluxWith("kubeConfig: {secretRef: {name: prod}}"),
		},
		{
			why: "another cluster never becomes this one", given: fluxWith("kubeConfig: {configMapRef: {name: prod}}"),
			want: map[string]string{"spec.kubeConfig.secretRef.name": "web-imported-cluster"}, lost: []string{"spec.kubeConfig"},
		},
		{why: "dependencies go first", given: fluxWith("dependsOn: [{name: db}]"), want: map[string]string{"spec.dependsOn": "[{name: db}]"}, note: "apps/db must be"},
		{why: "a wrong type", given: fluxWith("timeout: 300"), fails: "spec.timeout: must be text"},
		{why: "twice the same", given: fluxWith("") + fluxWith(""), fails: "becomes the HelmRelease apps/web too"},
	})
}

func TestFluxSources(t *testing.T) {
	template := func(kind, more string) string {
		return fluxYAML("chart: {spec: {chart: ./charts/web, sourceRef: {kind: " + kind + ", name: src, namespace: sources}, " + more + "}}, values: {a: inline}")
	}
	git := func(spec string) string {
		return fluxSourceYAML("GitRepository", "sources", "url: 'https://example.com/deploy', "+spec)
	}
	artifact := func(spec string) string {
		return fluxSourceYAML("OCIRepository", "apps", "url: 'oci://example.com/charts/web', "+spec) + fluxYAML("chartRef: {kind: OCIRepository, name: src}")
	}
	login := document("v1", "Secret", "name: login, namespace: sources", "stringData: {password: "+secret+"}")
	check(t, Options{Checkouts: map[string]string{"https://example.com/deploy.git": checkout(t, map[string]string{"envs/prod.yaml": "a: file\nb: file"})}}, []row{
		{why: "git is on master", given: git("") + template("GitRepository", ""), want: map[string]string{"spec.chart": "{git: 'https://example.com/deploy', ref: master, path: charts/web}"}},
		{why: "a tag wins over a branch", given: git("ref: {branch: b, tag: t}") + template("GitRepository", ""), want: map[string]string{"spec.chart.ref": "refs/tags/t"}},
		{
			why: "values files start at the repository", given: git("") + template("GitRepository", "valuesFiles: [charts/web/values.yaml, ./charts/web/big.yaml, envs/prod.yaml]"),
			want: map[string]string{"spec.valuesFrom": "[{chartFileRef: {path: big.yaml}}]", "spec.values": "{a: inline, b: file}"}, note: "build metadata",
		},
		{why: "values files replace the defaults", given: git("") + template("GitRepository", "valuesFiles: [charts/web/big.yaml]"), lost: []string{"spec.chart.spec.valuesFiles: "}},
		{
			why: "a login from another namespace is copied", given: login + git("secretRef: {name: login}") + template("GitRepository", ""),
			want: map[string]string{"spec.chart.secretRef.name": "web-imported-login"}, stored: map[string]string{"web-imported-login/password": secret},
		},
		{why: "or asked for", given: git("secretRef: {name: login}") + template("GitRepository", ""), lost: []string{"GitRepository sources/src spec.secretRef"}},
		{why: "signed commits", given: git("verify: {secretRef: {name: k}}") + template("GitRepository", ""), lost: []string{"GitRepository sources/src spec.verify"}},
		{
			why: "a login in the URL", given: fluxSourceYAML("HelmRepository", "sources", "url: 'https://me:"+secret+"@example.com/c'") + template("HelmRepository", ""),
			want:   map[string]string{"spec.chart.repository": "https://example.com/c"},
			stored: map[string]string{"web-imported-login/username": "me", "web-imported-login/password": secret},
		},
		{why: "an odd login in the URL", given: fluxSourceYAML("HelmRepository", "sources", "url: 'https://me:1/"+secret+"@example.com'") + template("HelmRepository", ""), fails: "malformed"},
		{why: "an artifact", given: artifact("ref: {tag: 1.0.0_b}, verify: {provider: cosign, secretRef: {name: keys}}"), want: map[string]string{
			"spec.chart": "{repository: 'oci://example.com/charts', name: web, version: 1.0.0+b, verify: {provider: Cosign, secretRef: {name: keys}}}",
		}},
		{why: "latest is no version", given: artifact(""), want: map[string]string{"spec.suspend": "true"}, lost: []string{"OCIRepository apps/src spec.ref.tag"}},
		{why: "keyless signatures", given: artifact("ref: {semver: 1.x}, verify: {provider: cosign}"), lost: []string{"OCIRepository apps/src spec.verify"}},
		{
			why: "a HelmChart", want: map[string]string{"spec.chart.version": "2.x"},
			given: fluxSourceYAML("HelmRepository", "sources", "url: 'oci://example.com', type: oci") +
				fluxSourceYAML("HelmChart", "sources", "chart: web, version: 2.x, sourceRef: {kind: HelmRepository, name: src}") +
				fluxYAML("chartRef: {kind: HelmChart, name: src, namespace: sources}"),
		},
		{why: "a missing source", given: template("HelmRepository", ""), fails: "sources/src is not in the given files"},
		{why: "a bucket", given: template("Bucket", ""), fails: "no chart from a Bucket"},
	})
}

func TestFluxValuesAndPatches(t *testing.T) {
	entry := func(text, more string) string {
		return document("v1", "Secret", "name: s, namespace: apps", "stringData: {k: "+text+"}") +
			fluxWith("valuesFrom: [{kind: Secret, name: s, valuesKey: k, targetPath: db.word, "+more+"}]")
	}
	reference := map[string]string{"spec.valuesFrom": "[{secretKeyRef: {name: s, key: k}, targetPath: db.word}]"}
	renderer := func(kustomize string) string { return fluxWith("postRenderers: [{kustomize: {" + kustomize + "}}]") }
	check(t, Options{}, []row{
		{why: "plain text stays a reference", given: entry(secret, ""), want: reference},
		{why: "so does a literal", given: entry("'007,1'", "literal: true"), want: reference},
		{
			why: "Flux strips quotes", given: entry(`"'`+secret+`'"`, ""), want: map[string]string{"spec.values": ""},
			lost: []string{"spec.valuesFrom[0]"}, stored: map[string]string{"web-imported-values/values.yaml": "word: " + secret + "\n"},
		},
		{why: "text after a comma is no key", given: entry("'a,"+secret+"=b'", ""), want: map[string]string{"spec.suspend": "true"}, lost: []string{"spec.valuesFrom[0]"}},
		{
			why: "an inline value wins at the top", given: fluxWith("values: {a: 1}, valuesFrom: [{kind: ConfigMap, name: c, targetPath: a}]"),
			want: map[string]string{"spec.valuesFrom": ""}, note: "it is left out",
		},
		{
			why: "older forms of patch", given: renderer("patchesJson6902: [{target: {kind: Job}, patch: [{op: remove, path: /a}]}], images: [{name: a, newTag: b}]"),
			want: map[string]string{"spec.patches": `[{target: {kind: Job}, patch: "- op: remove\n  path: /a\n"}]`, "spec.images": "[{name: a, newTag: b}]"},
		},
		{
			why: "a patch of a Secret", given: renderer("patches: [{target: {kind: Secret}, patch: '[{op: add, path: /stringData/a, value: " + secret + "}]'}]"),
			want: map[string]string{"spec.patches": "", "spec.suspend": "true"}, lost: []string{"spec.postRenderers"},
		},
		{why: "a patch with a variable", given: renderer("patches: [{patch: '{env: [{name: DB_PASS, value: " + secret + "}]}'}]"), lost: []string{"spec.postRenderers"}},
		{why: "an annotation", given: fluxWith("commonMetadata: {annotations: {example.com/token: " + secret + "}}"), lost: []string{"the annotation"}},
		{why: "a key cannot start a line", given: fluxWith(`"a\nkind: B\u2028c: d": 1`), lost: []string{"spec.a\n"}},
	})
}
