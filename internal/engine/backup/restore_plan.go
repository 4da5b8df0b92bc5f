package backup

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// Op is what a restore does to an object.
type Op string

// Ops.
const (
	OpCreate    Op = "create"
	OpOverwrite Op = "overwrite"
	// OpStatus gives its status to an object that lacks nothing else, as after an interrupted restore.
	OpStatus Op = "status"
	// OpKeep leaves an object that differs from the saved one.
	OpKeep Op = "keep"
	OpNone Op = "none"
)

// Writes reports whether the op changes the cluster.
func (op Op) Writes() bool { return op != OpKeep && op != OpNone }

// Step is what a restore does to one object.
type Step struct {
	Op     Op          `json:"op"`
	Object manifest.ID `json:"object"`
	Reason string      `json:"reason,omitempty"`
	// DroppedFields are the saved fields that the present CRD does not have.
	DroppedFields []string `json:"droppedFields,omitempty"`
	// DroppedOwners are the owners whose references are left out, since the garbage collector would act on them.
	DroppedOwners []string `json:"droppedOwners,omitempty"`

	resource    cluster.Resource
	saved, live *unstructured.Unstructured
	// statusApart says that the status is a subresource.
	statusApart bool
	owners      []owner
	// wave is one more than that of the latest owner that the restore creates.
	wave int
	// restored is the object once it is written.
	restored *unstructured.Unstructured
	// secret is set in place of all these for the saved data of a Secret.
	secret *secretRestore
}

// Restore is the plan of a restore.
type Restore struct {
	Backups []Info `json:"backups"`
	// Steps has the CRDs first, and owners before what they own.
	Steps []*Step `json:"steps"`
}

// PlanRestore plans to bring back the backups' objects. It only reads.
func PlanRestore(ctx context.Context, client *cluster.Client, backups []*Backup, overwrite bool) (*Restore, error) {
	restore := &Restore{Steps: []*Step{}}
	var objects, secrets []*Step
	for _, backup := range backups {
		if slices.ContainsFunc(restore.Backups, func(other Info) bool { return other.Subject() == backup.Info.Subject() }) {
			return nil, fmt.Errorf("two of the backups are of %s; give one of them", backup.Info.Subject())
		}
		restore.Backups = append(restore.Backups, backup.Info)
		if backup.Secret != nil {
			step, err := planSecret(ctx, client, backup)
			if err != nil {
				return nil, err
			}
			secrets = append(secrets, step)
			continue
		}
		definition, err := planDefinition(ctx, client, backup.Definition)
		if err != nil {
			return nil, err
		}
		steps, err := planObjects(ctx, client, definition, backup.Objects)
		if err != nil {
			return nil, err
		}
		restore.Steps = append(restore.Steps, definition)
		objects = append(objects, steps...)
	}
	if err := findOwners(ctx, client, slices.Concat(restore.Steps, objects)); err != nil {
		return nil, err
	}
	for _, step := range objects {
		step.decide(overwrite)
	}
	slices.SortStableFunc(objects, func(a, b *Step) int { return a.wave - b.wave })
	restore.Steps = slices.Concat(restore.Steps, secrets, objects)
	return restore, nil
}

// planDefinition never changes a CRD that exists: that is its release's job, with the guards of an upgrade.
func planDefinition(ctx context.Context, client *cluster.Client, saved *unstructured.Unstructured) (*Step, error) {
	step := &Step{Op: OpNone, Object: manifest.IDOf(saved), saved: saved.DeepCopy()}
	delete(step.saved.Object, "status")
	var err error
	switch step.live, step.resource, err = client.Find(ctx, step.Object, "v1"); {
	case err != nil:
		return nil, fmt.Errorf("read %s: %w", step.Object, err)
	case step.live == nil:
		step.Op = OpCreate
	case step.live.GetDeletionTimestamp() != nil:
		return nil, fmt.Errorf("%s is being deleted; restore once it has gone", step.Object)
	case manifest.DefinitionOf(step.live).Namespaced != manifest.DefinitionOf(saved).Namespaced:
		return nil, fmt.Errorf("%s has another scope than in the backup, so the objects do not fit; bring the old definition back first",
			step.Object)
	}
	return step, nil
}

func planObjects(ctx context.Context, client *cluster.Client, definition *Step, objects []*unstructured.Unstructured) ([]*Step, error) {
	if len(objects) == 0 {
		return nil, nil
	}
	crd := definition.live
	if crd == nil {
		crd = definition.saved
	}
	version, err := versionFor(crd, objects[0].GroupVersionKind().Version)
	if err != nil {
		return nil, err
	}
	schema, statusApart, err := shapeOf(crd, version)
	if err != nil {
		return nil, fmt.Errorf("read the schema of %s: %w", definition.Object, err)
	}
	resource := resourceOf(crd, version)
	return cluster.Each(ctx, objects, func(object *unstructured.Unstructured) (step *Step, err error) {
		step = &Step{Op: OpCreate, Object: manifest.IDOf(object), resource: resource, saved: object.DeepCopy(), statusApart: statusApart, wave: 1}
		step.saved.SetGroupVersionKind(resource.GroupKind().WithVersion(version))
		if schema != nil {
			step.DroppedFields = pruning.PruneWithOptions(step.saved.Object, schema, true,
				structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
		}
		if definition.live != nil {
			if step.live, err = client.Get(ctx, resource, step.Object); err != nil {
				return nil, fmt.Errorf("read %s: %w", step.Object, err)
			}
		}
		return step, nil
	})
}

// versionFor returns the version in which to write objects that were saved in the given one.
func versionFor(crd *unstructured.Unstructured, saved string) (string, error) {
	if slices.Contains(manifest.DefinitionOf(crd).Versions, saved) {
		return saved, nil
	}
	// Without a webhook, versions differ only in name and schema.
	if best := bestVersion(crd); best != "" && !convertsByWebhook(crd) {
		return best, nil
	}
	return "", fmt.Errorf("the objects were saved as %s, which %s no longer serves, and skeg cannot convert them; serve that version again",
		saved, crd.GetName())
}

// shapeOf returns a version's schema, or nil if the server keeps unknown fields, and whether status is a subresource.
func shapeOf(crd *unstructured.Unstructured, version string) (schema *structural.Structural, statusApart bool, err error) {
	var typed apiextensionsv1.CustomResourceDefinition
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(crd.Object, &typed); err != nil {
		return nil, false, err
	}
	entry := typed.Spec.Versions[slices.IndexFunc(typed.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool {
		return v.Name == version
	})]
	statusApart = entry.Subresources != nil && entry.Subresources.Status != nil
	if typed.Spec.PreserveUnknownFields || entry.Schema == nil || entry.Schema.OpenAPIV3Schema == nil {
		return nil, statusApart, nil
	}
	var internal apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(entry.Schema.OpenAPIV3Schema, &internal,
		nil); err != nil {
		return nil, false, err
	}
	schema, err = structural.NewStructural(&internal)
	return schema, statusApart, err
}

func (s *Step) decide(overwrite bool) {
	if s.live == nil {
		if s.saved.GetDeletionTimestamp() != nil {
			s.Reason = "it was being deleted when it was saved"
		}
		return
	}
	same := reflect.DeepEqual(declared(s.saved), declared(s.live)) && s.hasItsOwners()
	switch savedStatus, liveStatus := s.saved.Object["status"], s.live.Object["status"]; {
	case s.live.GetDeletionTimestamp() != nil:
		s.Op = OpKeep
		s.Reason = "it is being deleted; restore again once it has gone"
	case same && (savedStatus == nil || reflect.DeepEqual(savedStatus, liveStatus)):
		s.Op = OpNone
	case same && liveStatus == nil && s.statusApart:
		s.Op = OpStatus
	case overwrite:
		s.Op = OpOverwrite
	default:
		s.Op = OpKeep
		s.Reason = "it exists and differs from the saved one; --overwrite replaces it"
	}
}

// declared returns what people write of an object, but for its owners.
func declared(object *unstructured.Unstructured) map[string]any {
	content := maps.Clone(object.Object)
	delete(content, "status")
	content["metadata"] = []map[string]string{object.GetLabels(), object.GetAnnotations()}
	return content
}
