package importer

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine/ownership"
)

// argoRetries is how often Argo CD tries an automated sync again by default.
const argoRetries = 5

func argoApplication() schema.GroupKind {
	return ownership.ForeignOwner{Group: ownership.ArgoGroup}.Kind()
}

// argoSources returns an Application's sources. The list, if there is one, wins over the single field.
func argoSources(spec node) []node {
	if sources := spec.at("sources").items(); len(sources) > 0 {
		spec.needless("source")
		return sources
	}
	return []node{spec.at("source")}
}

// fromArgo makes a resource for each chart among the Application's sources.
func (im *importer) fromArgo(ctx context.Context, origin object) []*draft {
	spec := readSpec(origin, "")
	var charts []int
	for i, source := range argoSources(spec) {
		if im.isChart(origin, source, i) {
			charts = append(charts, i)
		}
	}
	if len(charts) == 0 {
		d := im.newDraft(origin, "", "")
		if d.errs = spec.errs; len(d.errs) == 0 {
			d.result.Skipped = "no source is known to be a Helm chart; for a chart in git with no helm field, give --checkout or import from the cluster"
		}
		return []*draft{d}
	}
	var drafts []*draft
	for _, index := range charts {
		d := im.newDraft(origin, "", origin.GetName())
		d.translateArgo(ctx, index, charts)
		if slices.ContainsFunc(drafts, func(other *draft) bool { return other.release.Name == d.release.Name }) {
			d.errs = append(d.errs, fmt.Errorf("two sources have the chart %s; give each its own name", d.spec.Chart.Name))
		}
		if slices.ContainsFunc(drafts, func(other *draft) bool { return other.spec.ReleaseName == d.spec.ReleaseName }) {
			d.hold(fmt.Sprintf("spec.sources[%d]", index),
				"an earlier source has the same release name, which Helm's records cannot share; give this one a spec.storageNamespace of its own")
		}
		drafts = append(drafts, d)
	}
	return drafts
}

// isChart has to guess where Argo CD looks for a Chart.yaml.
func (im *importer) isChart(origin object, source node, index int) bool {
	if source.at("chart").text() != "" {
		return true
	}
	address := source.at("repoURL").text()
	folder := source.at("path").text()
	explicit := slices.ContainsFunc([]string{"kustomize", "directory", "plugin"}, func(kind string) bool { return source.at(kind).isSet() })
	if explicit || (folder == "" && source.at("ref").isSet()) {
		return false
	}
	types, _, _ := unstructured.NestedStringSlice(origin.Object, "status", "sourceTypes")
	if single, _, _ := unstructured.NestedString(origin.Object, "status", "sourceType"); len(types) == 0 {
		types = []string{single}
	}
	if source.at("helm").isSet() || (index < len(types) && types[index] == "Helm") {
		return true
	}
	_, err := im.readCheckout(address, path.Join(".", folder, "Chart.yaml"))
	return err == nil
}

func (d *draft) translateArgo(ctx context.Context, index int, charts []int) {
	spec := d.readSpec(d.origin, "")
	sources := argoSources(spec)
	source := sources[index]
	for i, other := range sources {
		if i == index {
			continue
		}
		other.take()
		if !slices.Contains(charts, i) && (other.at("path").text() != "" || !other.at("ref").isSet()) {
			d.lose(other.String(), "it is not known to be a Helm chart; give it an Application of its own")
		}
	}
	if len(charts) > 1 {
		label := cmp.Or(source.at("name").text(), source.at("helm.releaseName").text(),
			path.Base(cmp.Or(source.at("chart").text(), source.at("path").text())))
		d.release.Name += "-" + strings.Trim(notInName.ReplaceAllString(strings.ToLower(label), "-"), "-")
	}
	source.needless("name", "ref")
	d.carryLabels()
	d.argoDestination(spec.at("destination"), source.at("helm"))
	d.argoChart(ctx, source)
	d.argoValues(spec, source)
	d.argoPolicies(spec)
	d.learnFromApplication(ctx)
	// Argo CD leaves no Helm record, so the first revision is an install that takes the objects.
	d.spec.Adopt = v1.AdoptAny
	if skip := source.at("helm.skipCrds"); skip.isTrue() {
		d.spec.CRDs = v1.CRDsSkip
	}
	source.needless("helm.version", "helm.skipTests")
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

func (d *draft) argoDestination(destination, helm node) {
	server := destination.at("server").text()
	name := destination.at("name").text()
	namespace := cmp.Or(destination.at("namespace").text(), "default")
	target := cmp.Or(helm.at("namespace").text(), namespace)
	if target != namespace {
		d.hold(helm.at("namespace").String(), "skeg renders for the namespace that it installs into; check in the plan where the objects go")
	}
	d.release.Namespace = target
	switch {
	case server == "" && name == "":
		destination.fail("names no cluster; if this file is a kustomize patch, use -k")
	case !ownership.IsArgoHome(server, name):
		d.release.Namespace = d.origin.GetNamespace()
		d.needCluster(destination.String())
	}
	d.setNames(cmp.Or(helm.at("releaseName").text(), d.origin.GetName()), target, target)
}

func (d *draft) argoPolicies(spec node) {
	spec.needless("info", "revisionHistoryLimit", "syncPolicy.retry.backoff", "syncPolicy.retry.refresh", "syncPolicy.automated.allowEmpty")
	if project := spec.at("project"); !slices.Contains([]string{"", "default"}, project.text()) {
		d.lose(project.String(), "the project's limits and sync windows no longer hold; limit the release with spec.serviceAccountName")
	}
	policy := spec.at("syncPolicy")
	automated := policy.at("automated")
	heals := automated.at("selfHeal").isTrue()
	prunes := automated.at("prune").isTrue()
	enabled := automated.at("enabled")
	d.spec.Drift = &v1.Drift{Mode: v1.DriftReport}
	switch {
	case !automated.isSet() || (enabled.isSet() && !enabled.isTrue()):
		d.lose(automated.String(), "the Application is synced by hand, whereas the operator applies each change; to keep that, use `skeg apply`")
	case !prunes:
		d.lose(automated.at("prune").String(), "skeg deletes what the chart drops, unless it holds data or has helm.sh/resource-policy: keep")
		fallthrough
	default:
		if heals {
			d.spec.Drift.Mode = v1.DriftRepair
		}
	}
	if limit := policy.at("retry.limit"); !limit.isSet() {
		d.spec.MaxRetries = new(int32(argoRetries))
	} else if limit.number() >= 0 {
		d.spec.MaxRetries = new(limit.number())
	}
	for _, option := range policy.at("syncOptions").items() {
		d.argoOption(option)
	}
	if metadata := policy.at("managedNamespaceMetadata"); metadata.isSet() {
		d.spec.NamespaceMetadata = &v1.Metadata{Labels: metadata.at("labels").textMap(), Annotations: metadata.at("annotations").textMap()}
		d.note(metadata.String(), "skeg sets it only when it creates the namespace")
	}
	for _, rule := range spec.at("ignoreDifferences").items() {
		d.argoIgnore(rule)
	}
	if d.origin.GetAnnotations()["argocd.argoproj.io/sync-wave"] != "" {
		d.note("metadata.annotations", "a sync wave orders nothing in skeg; name what must go first in spec.dependsOn")
	}
	for _, owner := range d.origin.GetOwnerReferences() {
		d.note("metadata.ownerReferences", "the %s %s writes this Application, so turn automated sync off there", owner.Kind, owner.Name)
	}
}

func (d *draft) argoOption(option node) {
	text := option.text()
	name, _, _ := strings.Cut(text, "=")
	switch {
	case name == "CreateNamespace":
		d.spec.CreateNamespace = text == "CreateNamespace=true"
	case text == "Prune=false" || text == "Prune=confirm":
		d.spec.CommonMetadata = &v1.Metadata{Annotations: map[string]string{"helm.sh/resource-policy": "keep"}}
		d.note(option.String(), "spec.commonMetadata marks every object to be kept, when the chart drops it and also at an uninstall")
	case text == "Delete=false" || text == "Delete=confirm":
		d.note(option.String(), "to keep that, leave spec.deletionPolicy at Orphan after the migration")
	// skeg does these by itself, or has no need of them.
	case slices.Contains([]string{
		"ServerSideApply", "ClientSideApplyMigration", "ApplyOutOfSyncOnly", "PruneLast", "PrunePropagationPolicy",
		"RespectIgnoreDifferences", "SkipDryRunOnMissingResource", "FailOnSharedResource", "Delete",
	}, name), slices.Contains([]string{"Validate=true", "Prune=true", "Replace=false", "Force=false"}, text):
	default:
		d.lose(option.String(), "skeg has no setting like %s", text)
	}
}

func (d *draft) argoIgnore(rule node) {
	exact := func(key string) string { return strings.ReplaceAll(regexp.QuoteMeta(rule.at(key).text()), `\*`, ".*") }
	d.ignoreDrift(&v1.Selector{Group: exact("group"), Kind: exact("kind"), Name: exact("name"), Namespace: exact("namespace")},
		rule.at("jsonPointers"))
	for _, key := range []string{"jqPathExpressions", "managedFieldsManagers"} {
		if other := rule.at(key); len(other.items()) > 0 {
			other.take()
			d.spec.Drift.Mode = v1.DriftReport
			d.lose(other.String(), "skeg ignores fields by JSON pointer only; spec.drift.mode is Report until you list them in spec.drift.ignore")
		}
	}
}
