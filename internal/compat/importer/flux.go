package importer

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine/ownership"
)

func fluxRelease() schema.GroupKind { return ownership.ForeignOwner{Group: ownership.FluxGroup}.Kind() }

var substitution = regexp.MustCompile(`\$\{[A-Za-z_]`)

func (im *importer) fromFlux(ctx context.Context, origin object) []*draft {
	d := im.newDraft(origin, origin.GetNamespace(), origin.GetName())
	spec := d.readSpec(origin, "")
	d.carryLabels()
	d.noteAssumedNamespace()
	target := spec.at("targetNamespace").text()
	// Unlike helm and skeg, Flux keeps the records beside its resource.
	storage := cmp.Or(spec.at("storageNamespace").text(), origin.GetNamespace())
	d.setNames(ownership.FluxReleaseName(origin.GetName(), spec.at("releaseName").text(), target), target, storage)
	d.spec.ServiceAccountName = spec.at("serviceAccountName").text()
	d.fluxCluster(ctx, spec.at("kubeConfig"))
	for _, dependency := range spec.at("dependsOn").items() {
		d.spec.DependsOn = append(d.spec.DependsOn, v1.Dependency{
			Name: dependency.at("name").required(), Namespace: dependency.at("namespace").text(),
		})
	}
	if spec.at("suspend").isTrue() {
		d.spec.Suspend = true
		d.note("spec.suspend", "it is carried over; remove it if you set it only for the hand-over")
	}

	d.values = spec.at("values").fields()
	chart := d.fluxChart(ctx, spec)
	references := spec.at("valuesFrom").items()
	d.addFiles(chart.files, len(references) > 0)
	d.fluxValuesFrom(ctx, references)
	d.fluxPostRenderers(spec)
	d.fluxMetadata(spec.at("commonMetadata"))
	d.fluxPolicies(spec)
	d.learnFromRecord(ctx, storage)
	if chart.stampedBy != "" {
		d.keepVersionLabels(ctx, chart.stampedBy, storage)
	}
	if text, _ := json.Marshal(spec.value); origin.file != "" && substitution.Match(text) {
		d.note("", "it has ${variables}; if a Flux Kustomization fills them in, the new resource needs the same one, or import from the cluster")
	}
	return []*draft{d}
}

func (d *draft) fluxCluster(ctx context.Context, kubeConfig node) {
	if !kubeConfig.isSet() {
		return
	}
	if secret := kubeConfig.at("secretRef"); secret.isSet() {
		name := secret.at("name").required()
		key := secret.at("key").text()
		// Flux has a second default key.
		const second = "value.yaml"
		if entries, _ := d.readEntries(ctx, "Secret", d.release.Namespace, name); key == "" && entries[v1.DefaultKubeConfigKey] == nil &&
			entries[second] != nil {
			key = second
		}
		d.useCluster(name, key)
		return
	}
	kubeConfig.take()
	d.needCluster(kubeConfig.String())
}

// fluxMetadata keeps Flux's own labels too. That leaves every object as it is, and lets plans see Flux wake up.
func (d *draft) fluxMetadata(common node) {
	labels := map[string]string{}
	maps.Copy(labels, common.at("labels").textMap())
	labels[ownership.FluxNameLabel] = d.origin.GetName()
	labels[ownership.FluxNamespaceLabel] = d.origin.GetNamespace()
	d.spec.CommonMetadata = &v1.Metadata{Labels: labels, Annotations: common.at("annotations").textMap()}
}

func (d *draft) fluxPostRenderers(spec node) {
	for _, renderer := range spec.at("postRenderers").items() {
		kustomize := renderer.at("kustomize")
		before := len(d.spec.Patches)
		for _, patch := range kustomize.at("patchesStrategicMerge").items() {
			d.addPatch(nil, patch)
		}
		for _, patch := range kustomize.at("patches").items() {
			d.spec.Patches = append(d.spec.Patches, v1.Patch{Target: selectorOf(patch.at("target")), Patch: patch.at("patch").required()})
		}
		for _, patch := range kustomize.at("patchesJson6902").items() {
			d.addPatch(selectorOf(patch.at("target")), patch.at("patch"))
		}
		if len(d.spec.Patches) > before && len(d.spec.Images) > 0 {
			d.note(renderer.String(), "skeg applies all patches before any image override; check the images in the plan")
		}
		for _, image := range kustomize.at("images").items() {
			d.spec.Images = append(d.spec.Images, v1.Image{
				Name: image.at("name").required(), NewName: image.at("newName").text(), NewTag: image.at("newTag").text(),
				Digest: image.at("digest").text(),
			})
		}
	}
	if strategy := spec.at("postRenderStrategy"); strategy.text() == "nohooks" && len(d.spec.Patches)+len(d.spec.Images) > 0 {
		d.lose(strategy.String(), "patches and images reach hooks too; give a patch the annotationSelector !helm.sh/hook to spare them")
	}
}

// addPatch adds one that is written as an object or a list, not as text.
func (d *draft) addPatch(target *v1.Selector, patch node) {
	patch.take()
	text, err := encodeYAML(patch.value)
	if err != nil || !patch.isSet() {
		patch.fail("must be a patch")
	}
	d.spec.Patches = append(d.spec.Patches, v1.Patch{Target: target, Patch: strings.TrimSpace(string(text)) + "\n"})
}

func selectorOf(target node) *v1.Selector {
	if !target.isSet() {
		return nil
	}
	return &v1.Selector{
		Group: target.at("group").text(), Version: target.at("version").text(), Kind: target.at("kind").text(),
		Namespace: target.at("namespace").text(), Name: target.at("name").text(),
		LabelSelector: target.at("labelSelector").text(), AnnotationSelector: target.at("annotationSelector").text(),
	}
}
