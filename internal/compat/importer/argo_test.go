package importer

import "testing"

func argoYAML(spec string) string {
	return document("argoproj.io/v1alpha1", "Application", "name: web, namespace: argocd, labels: {team: a, app.kubernetes.io/instance: root}", "spec: {"+spec+"}")
}

const (
	argoLocal  = "destination: {name: in-cluster, namespace: shop}, "
	argoSyncs  = "syncPolicy: {automated: {prune: true}}, "
	argoSource = "repoURL: 'https://charts.example.com', chart: site, targetRevision: 1.0.0"
)

func argoWith(source string) string {
	return argoYAML(argoLocal + argoSyncs + "source: {" + source + "}")
}

func TestArgoSourcesAndPolicies(t *testing.T) {
	repository := func(name, kind, entries string) string {
		return document("v1", "Secret", "name: "+name+", namespace: argocd, labels: {argocd.argoproj.io/secret-type: "+kind+"}", "stringData: {"+entries+"}")
	}
	policy := func(more string) string { return argoYAML(argoLocal + "source: {" + argoSource + "}, " + more) }
	check(t, Options{}, []row{
		{why: "the Application names the release", given: argoWith(argoSource), want: map[string]string{
			"metadata": "{name: web, namespace: shop, labels: {team: a}}", "spec.releaseName": "web", "spec.adopt": "Any", "spec.drift.mode": "Report", "spec.maxRetries": "5",
		}},
		{why: "a registry has no scheme", given: argoWith("repoURL: example.com, chart: a/site, targetRevision: '*'"), want: map[string]string{
			"spec.chart": "{repository: 'oci://example.com/a', name: site}",
		}},
		{why: "or names the chart", given: argoWith("repoURL: 'oci://example.com/a/site', path: ., targetRevision: 1.0.0, helm: {}"), want: map[string]string{
			"spec.chart": "{repository: 'oci://example.com/a', name: site, version: 1.0.0}",
		}},
		{why: "git", given: argoWith("repoURL: 'https://example.com/a', path: c/, targetRevision: HEAD, helm: {releaseName: r, skipCrds: true}"), want: map[string]string{
			"spec.chart": "{git: 'https://example.com/a', path: c}", "spec.releaseName": "r", "spec.crds": "Skip",
		}},
		{why: "plain manifests", given: argoWith("repoURL: 'https://example.com/a', path: c"), fails: "no source is known to be a Helm chart"},
		{why: "an unquoted version", given: argoWith("repoURL: 'https://example.com', chart: a, targetRevision: 1.10"), fails: "targetRevision: must be text"},
		{
			why: "another cluster never becomes this one", given: argoYAML(argoSyncs + "destination: {name: prod, namespace: shop}, source: {" + argoSource + "}"),
			want: map[string]string{"metadata.namespace": "argocd", "spec.targetNamespace": "shop", "spec.kubeConfig.secretRef.name": "web-imported-cluster"},
			lost: []string{"spec.destination"},
		},
		{
			why: "two charts, and manifests", given: argoYAML(argoLocal + argoSyncs + "sources: [{" + argoSource + "}, {repoURL: x, path: m}, {repoURL: example.com, chart: db}]"),
			want: map[string]string{"metadata.name": "web-db", "spec.releaseName": "web", "spec.suspend": "true"}, lost: []string{"spec.sources[1]", "spec.sources[2]"},
		},
		{
			why: "the longest template has the login",
			given: repository("a", "repo-creds", "url: 'https://', password: wide") + repository("b", "repo-creds", "url: 'https://charts.example.com', password: "+secret) +
				repository("c", "repository", "url: 'https://charts.example.com/', password: theirs, project: other") + argoWith(argoSource),
			stored: map[string]string{"web-imported-login/password": secret},
		},
		{why: "synced by hand", given: policy("project: team"), lost: []string{"spec.project", "spec.syncPolicy.automated"}},
		{
			why: "options", given: policy("syncPolicy: {automated: {selfHeal: true}, retry: {limit: 2}, syncOptions: [CreateNamespace=true, ServerSideApply=true, Replace=true]}"),
			want: map[string]string{"spec.createNamespace": "true", "spec.maxRetries": "2", "spec.drift.mode": "Repair"},
			lost: []string{"spec.syncPolicy.automated.prune", "spec.syncPolicy.syncOptions[2]"},
		},
		{
			why: "nothing is pruned", given: policy("syncPolicy: {automated: {prune: true}, syncOptions: [Prune=confirm, Delete=false]}"),
			want: map[string]string{"spec.commonMetadata": "{annotations: {helm.sh/resource-policy: keep}}", "spec.deletionPolicy": "Orphan"},
		},
		{
			why:   "what cannot be ignored is not repaired",
			given: policy("syncPolicy: {automated: {prune: true, selfHeal: true}}, ignoreDifferences: [{group: a.io, kind: '*', jsonPointers: [/a], jqPathExpressions: [.b]}]"),
			want:  map[string]string{"spec.drift": `{mode: Report, ignore: [{target: {group: 'a\.io', kind: '.*'}, paths: [/a]}]}`},
			lost:  []string{"spec.ignoreDifferences[0].jqPathExpressions"},
		},
	})
}

func TestArgoValues(t *testing.T) {
	helm := func(fields string) string {
		return argoYAML(argoLocal + argoSyncs + "sources: [{" + argoSource + ", helm: {" + fields + "}}, " +
			"{repoURL: 'git@example.com:deploy.git', ref: v}, {repoURL: 'https://example.com/elsewhere', ref: w}]")
	}
	folder := checkout(t, map[string]string{"a.yaml": "m: {a: 1, b: 1}", "web.yaml": "m: {b: 2}", "chart/Chart.yaml": "", "bad.yaml": "a: [" + secret})
	check(t, Options{Checkouts: map[string]string{"https://example.com/deploy": folder}}, []row{
		{why: "valuesObject replaces values", given: helm("values: 'a: 1', valuesObject: {b: 1}"), want: map[string]string{"spec.values": "{b: 1}"}},
		{
			why: "parameters are --set",
			given: helm("values: 'list: [{a: 1, b: 1}]', parameters: [{name: s, value: '1', forceString: true}, {name: s, value: '2'}, {name: 'list[0].a', value: 'true'}, " +
				"{name: c, value: 'a,b'}, {name: l, value: '{a,b}'}, {name: e, value: '$ARGOCD_APP_NAME$$x$UNSET'}, {name: big, value: '12345678901234567890'}, {name: id, value: '1000000'}]"),
			want: map[string]string{"spec.values": "{s: '1', list: [{a: true, b: 1}], c: 'a,b', l: [a, b], e: web$x, big: '12345678901234567890', id: '1000000'}"},
		},
		{why: "the commit is unknown", given: helm("parameters: [{name: tag, value: $ARGOCD_APP_REVISION}]"), want: map[string]string{"spec.suspend": "true"}, lost: []string{"spec.sources[0]"}},
		{why: "a parameter that helm refuses", given: helm("parameters: [{name: 'a[x]', value: " + secret + "}]"), fails: "--set does not take it"},
		{
			why: "files from git become inline", given: helm("valueFiles: [$v/a.yaml, $v/$ARGOCD_APP_NAME.yaml, $v/none.yaml], ignoreMissingValueFiles: true, values: 'm: {c: 3}'"),
			want: map[string]string{"spec.values": "{m: {a: 1, b: 2, c: 3}}", "spec.valuesFrom": ""},
		},
		{
			why: "unless a chart's file wins over them", given: helm("valueFiles: [$v/a.yaml, prod.yaml]"),
			want:   map[string]string{"spec.valuesFrom": "[{secretKeyRef: {name: web-imported-values, key: 0.yaml}}, {chartFileRef: {path: prod.yaml}}]"},
			stored: map[string]string{"web-imported-values/0.yaml": "a: 1"},
		},
		{
			why: "what cannot be read is required", given: helm("valueFiles: [$w/a.yaml, 'https://example.com/v?t=" + secret + "', $v/../outside.yaml], ignoreMissingValueFiles: true"),
			want: map[string]string{"spec.valuesFrom[0]": "{configMapKeyRef: {name: web-imported-files, key: 0.yaml}}"},
			lost: []string{"spec.sources[0].helm.valueFiles[0]", "spec.sources[0].helm.valueFiles[1]", "spec.sources[0].helm.valueFiles[2]"},
		},
		{why: "a broken file", given: helm("valueFiles: [$v/bad.yaml]"), fails: "bad.yaml:"},
		{why: "a file as a value", given: helm("fileParameters: [{name: a.b, path: f.txt}]"), want: map[string]string{"spec.valuesFrom": "[{chartFileRef: {path: f.txt}, targetPath: a.b}]"}},
		{why: "a checkout shows a chart", given: argoWith("repoURL: 'https://example.com/deploy', path: chart"), want: map[string]string{"spec.chart.path": "chart"}},
		{
			why: "the URL's login reaches no value", given: argoWith("repoURL: 'https://me:" + secret + "@example.com', chart: a, helm: {parameters: [{name: u, value: $ARGOCD_APP_SOURCE_REPO_URL}]}"),
			stored: map[string]string{"web-imported-values/values.yaml": secret, "web-imported-login/username": "me", "web-imported-login/password": secret},
		},
	})
}
