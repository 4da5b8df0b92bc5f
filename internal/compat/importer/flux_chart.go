package importer

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

const fluxSourceGroup = "source.toolkit.fluxcd.io"

// fluxChart is what a chart's declaration says beyond where it is.
type fluxChart struct {
	files []valuesFile
	// stampedBy is the field that makes Flux add build metadata to the chart's version, if one does.
	stampedBy string
}

// fluxSource is a source's spec, and the namespace of its Secrets.
type fluxSource struct {
	node
	kind, namespace string
}

func (d *draft) fluxChart(ctx context.Context, spec node) fluxChart {
	reference := spec.at("chartRef")
	if !reference.isSet() {
		spec.needless("chart.metadata")
		return d.fluxTemplate(ctx, spec.at("chart.spec"), d.origin.GetNamespace())
	}
	source, ok := d.follow(ctx, reference, d.origin.GetNamespace(), "OCIRepository", "HelmChart")
	switch {
	case !ok:
		return fluxChart{}
	case source.kind == "HelmChart":
		return d.fluxTemplate(ctx, source.node, source.namespace)
	}
	d.fluxArtifact(ctx, source)
	return fluxChart{stampedBy: reference.String()}
}

func (d *draft) follow(ctx context.Context, reference node, namespace string, kinds ...string) (fluxSource, bool) {
	if !reference.isSet() {
		reference.fail("is missing; if this file is a kustomize patch, use -k")
		return fluxSource{}, false
	}
	reference.needless("apiVersion")
	id := manifest.ID{
		Group: fluxSourceGroup, Kind: reference.at("kind").required(),
		Namespace: cmp.Or(reference.at("namespace").text(), namespace), Name: reference.at("name").required(),
	}
	if id.Kind == "" || id.Name == "" {
		return fluxSource{}, false
	}
	if !slices.Contains(kinds, id.Kind) {
		reference.fail("skeg reads no chart from a %s; publish it in a chart repository, a registry or git", id.Kind)
		return fluxSource{}, false
	}
	found, err := d.source.get(ctx, id, d.origin)
	if err != nil {
		reference.fail("%v, and the import needs it", err)
		return fluxSource{}, false
	}
	spec := d.readSpec(found, id.Kind+" "+id.Namespace+"/"+id.Name+" ")
	spec.needless("interval", "timeout", "accessFrom")
	return fluxSource{node: spec, kind: id.Kind, namespace: id.Namespace}, true
}

// fluxTemplate reads a HelmChart's spec, be it an object of its own or the template in a HelmRelease.
func (d *draft) fluxTemplate(ctx context.Context, template node, namespace string) (chart fluxChart) {
	source, ok := d.follow(ctx, template.at("sourceRef"), namespace, "HelmRepository", "GitRepository")
	if !ok {
		return chart
	}
	template.needless("interval")
	name := template.at("chart").required()
	version := template.at("version").text()
	strategy := template.at("reconcileStrategy")
	byRevision := strategy.choice("ChartVersion", "Revision") == "Revision"
	if source.kind == "GitRepository" {
		d.fluxGit(source, name)
		if byRevision {
			chart.stampedBy = strategy.String()
		} else {
			d.note(strategy.String(), "skeg upgrades when the chart's files change, even if its version does not")
		}
	} else {
		d.fluxRepository(source, name, version)
	}
	d.fluxLogin(ctx, source)
	d.fluxVerify(ctx, template.at("verify"), source.namespace)

	listed := template.at("valuesFiles").items()
	if single := template.at("valuesFile"); single.isSet() {
		listed = slices.Insert(listed, 0, single)
	}
	optional := template.at("ignoreMissingValuesFiles").isTrue()
	for _, item := range listed {
		file := d.locateFile(item.String(), item.required())
		file.optional = optional
		chart.files = append(chart.files, file)
		chart.stampedBy = template.at("valuesFiles").String()
	}
	isDefaults := func(file valuesFile) bool { return file.inChart == valuesKey }
	if len(listed) > 0 && !slices.ContainsFunc(chart.files, isDefaults) {
		d.lose(chart.stampedBy, "Flux puts these files in the place of values.yaml, and skeg lays them over it; check the plan for defaults that come back")
	}
	if len(listed) > 0 && isDefaults(chart.files[0]) {
		chart.files = chart.files[1:]
	}
	return chart
}

func (d *draft) fluxRepository(source fluxSource, name, version string) {
	source.needless("type")
	address := source.at("url")
	d.spec.Chart = v1.Chart{
		Repository: repositoryURL(address, address.required()), Name: name, Version: version, PlainHTTP: source.at("insecure").isTrue(),
	}
	if version == "*" {
		d.spec.Chart.Version = ""
	}
}

func repositoryURL(field node, address string) string {
	if scheme, _, _ := strings.Cut(address, "://"); address != "" && !slices.Contains([]string{"https", "http", "oci"}, scheme) {
		field.fail("is not an https, http or oci URL, and skeg runs no downloader plugin; serve the chart in one of those ways")
	}
	return address
}

func (d *draft) fluxGit(source fluxSource, folder string) {
	// They limit what Flux packs, and skeg reads the chart's folder alone.
	source.needless("ignore", "sparseCheckout", "recurseSubmodules", "gitImplementation")
	ref := source.at("ref")
	tag := ref.at("tag").text()
	if tag != "" {
		tag = "refs/tags/" + tag
	}
	d.spec.Chart = v1.Chart{
		Git: source.at("url").required(), Path: path.Clean(strings.TrimLeft(folder, "/")),
		Ref: cmp.Or(ref.at("commit").text(), ref.at("name").text(), ref.at("semver").text(), tag, ref.at("branch").text(), "master"),
	}
}

func (d *draft) fluxArtifact(ctx context.Context, source fluxSource) {
	address := source.at("url")
	ref := source.at("ref")
	d.setArtifact(address, address.required())
	chart := &d.spec.Chart
	chart.PlainHTTP = source.at("insecure").isTrue()
	chart.Digest = ref.at("digest").text()
	tag := ref.at("tag")
	if chart.Version = cmp.Or(ref.at("semver").text(), versionOfTag(tag.text())); chart.Version == "" && chart.Digest == "" {
		d.hold(tag.String(), "skeg follows versions, and %s is none; set spec.chart.version", cmp.Or(tag.text(), "latest"))
	}
	source.needless("ignore", "layerSelector.operation")
	if media := source.at("layerSelector.mediaType"); !slices.Contains([]string{"", "application/vnd.cncf.helm.chart.content.v1.tar+gzip",
		"application/tar+gzip"}, media.text()) {
		d.hold(media.String(), "skeg reads only what `helm push` writes; publish the chart that way")
	}
	d.fluxLogin(ctx, source)
	d.fluxVerify(ctx, source.at("verify"), source.namespace)
}

// setArtifact takes the URL of a chart itself, which ends with its name.
func (d *draft) setArtifact(field node, address string) {
	repository, name := path.Split(strings.TrimRight(address, "/"))
	if address != "" && (!strings.HasPrefix(repository, "oci://") || repository == "oci://") {
		field.fail("must have the form oci://HOST/PATH")
	}
	d.spec.Chart = v1.Chart{Repository: strings.TrimSuffix(repository, "/"), Name: name}
}

// versionOfTag returns "" for a registry's tag that is not a version.
func versionOfTag(tag string) string {
	version := strings.ReplaceAll(tag, "_", "+")
	if _, err := semver.StrictNewVersion(strings.TrimPrefix(version, "v")); err != nil {
		return ""
	}
	return version
}

func (d *draft) fluxLogin(ctx context.Context, source fluxSource) {
	if provider := source.at("provider"); provider.text() != "" && provider.text() != "generic" {
		d.lose(provider.String(), "skeg has no login of that provider's; give one in spec.chart.secretRef, or give the operator a Docker credential helper")
	}
	d.spec.Chart.SecretRef = d.refer(ctx, source.at("secretRef").String(), forLogin, source.namespace,
		source.at("secretRef.name").text(), source.at("certSecretRef.name").text())
}

func (d *draft) fluxVerify(ctx context.Context, verify node, namespace string) {
	if !verify.isSet() {
		return
	}
	keys := verify.at("secretRef.name").text()
	if cmp.Or(verify.at("provider").text(), "cosign") != "cosign" || keys == "" || !strings.HasPrefix(d.spec.Chart.Repository, "oci://") {
		verify.take()
		d.lose(verify.String(), "the chart is not verified, as skeg checks only Cosign signatures by key, in a registry; pin spec.chart.digest instead")
		return
	}
	d.spec.Chart.Verify = &v1.Verification{Provider: v1.VerifyCosign, SecretRef: *d.refer(ctx, verify.String(), forKeys, namespace, keys)}
}
