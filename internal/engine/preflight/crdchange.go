package preflight

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"

	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// SchemaLoss blocks an update of a CRD whose new schema would make the server drop fields from stored objects.
// It goes by the objects, because most schema changes concern fields that nobody uses.
// Those for which Doomed holds are the release's own, which the plan rewrites or deletes anyway.
func (g DataGuard) SchemaLoss(ctx context.Context, live *unstructured.Unstructured, planned manifest.Object) []plan.Finding {
	id := planned.ID()
	versions := func(crd *unstructured.Unstructured) []map[string]any {
		return manifest.Items(crd.Object, "spec", "versions")
	}
	if slices.Contains(g.Allow, v1.DataReference{Kind: id.Kind, Name: id.Name}) ||
		reflect.DeepEqual(versions(live), versions(planned.Unstructured)) {
		return nil
	}
	stored := storageVersion(live)
	schemas := []*structural.Structural{schemaOf(planned, stored)}
	// Without a webhook, moving to another storage version only renames the version.
	if strategy, _, _ := unstructured.NestedString(planned.Object, "spec", "conversion", "strategy"); strategy != "Webhook" {
		schemas = append(schemas, schemaOf(planned, storageVersion(planned.Unstructured)))
	}
	fields, objects, err := g.droppedBy(ctx, live, stored, slices.DeleteFunc(schemas, func(s *structural.Structural) bool { return s == nil }))
	switch {
	case err != nil:
		return []plan.Finding{
			finding.Unchecked(finding.DataKept, id.String(), "cannot tell whether its new schema drops stored data: "+err.Error()),
		}
	case len(objects) == 0:
		return nil
	}
	return []plan.Finding{finding.Error(finding.DataKept, id.String(),
		fmt.Sprintf("its new schema lacks %s, which would be lost from %s", some(fields), some(objects)),
		fmt.Sprintf("Save and migrate those objects first, or list {kind: %s, name: %s} in spec.allowDataLoss.", id.Kind, id.Name))}
}

func storageVersion(crd *unstructured.Unstructured) string {
	for _, version := range manifest.Items(crd.Object, "spec", "versions") {
		if name, ok := version["name"].(string); ok && version["storage"] == true {
			return name
		}
	}
	return ""
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

func (g DataGuard) droppedBy(
	ctx context.Context, crd *unstructured.Unstructured, version string, schemas []*structural.Structural,
) (fields, objects []string, err error) {
	resource, err := g.Client.Discovery.Resource(ctx, manifest.DefinitionOf(crd).Kind.WithVersion(version))
	if err != nil {
		return nil, nil, err
	}
	// The server fills defaults in when it reads, so an object shows fields that nobody ever set.
	defaults := schemaOf(manifest.Object{Unstructured: crd}, version)
	dropped := map[string]bool{}
	for page, err := range cluster.Pages(ctx, g.Client.In(resource, "").List, "") {
		if err != nil {
			return nil, nil, err
		}
		for _, object := range page.Items {
			id := manifest.IDOf(&object)
			if g.Doomed(id) {
				continue
			}
			paths := prunedFrom(object.Object, defaults, schemas)
			for _, path := range paths {
				dropped[listIndex.ReplaceAllString(path, "[]")] = true
			}
			if len(paths) > 0 {
				objects = append(objects, id.String())
			}
		}
	}
	return slices.Sorted(maps.Keys(dropped)), objects, nil
}

// prunedFrom returns the fields that someone set and that one of the schemas lacks. It changes the object.
func prunedFrom(object map[string]any, defaults *structural.Structural, schemas []*structural.Structural) (paths []string) {
	// Controllers write the status again.
	delete(object, "status")
	removeDefaults(object, defaults)
	for _, schema := range schemas {
		paths = append(paths, pruning.PruneWithOptions(object, schema, true, structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})...)
	}
	return paths
}

func removeDefaults(value any, s *structural.Structural) {
	if s == nil {
		return
	}
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			removeDefaults(item, s.Items)
		}
	case map[string]any:
		for name, field := range value {
			property := propertyOf(s, name)
			removeDefaults(field, property)
			if property != nil && property.Default.Object != nil && reflect.DeepEqual(field, property.Default.Object) {
				delete(value, name)
			}
		}
	}
}
