package engine

import (
	"context"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/helmrelease/crd"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/diff"
	"github.com/skeg-dev/skeg/internal/kube/health"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// InstallCRDs creates or updates skeg's own CRD and its admission policy, creates the CRDs of the YAML documents in legacy that
// are missing, and waits until they are served. approve hears of each write first, and done of each object. An empty op means up to date.
func (e *Engine) InstallCRDs(
	ctx context.Context, legacy []byte, approve func(plan.Op, manifest.ID) error, done func(plan.Op, manifest.ID),
) error {
	parser := manifest.Parser{ClusterWide: func(schema.GroupKind) bool { return true }}
	// The policy comes first, so that no HelmRelease can be written without it.
	objects, err := parser.Parse("the embedded CRD and policy", string(crd.AdmissionPolicy())+"\n---\n"+string(crd.Manifest()))
	if err != nil {
		return err
	}
	others, err := parser.Parse("the embedded legacy CRDs", string(legacy))
	if err != nil {
		return err
	}
	if len(others) > 0 {
		guard, err := admissionRole(admissionRoleID("", crd.AdmissionRoleName+":legacy-apis"), crd.OperatorMode{LegacyAPIs: true})
		if err != nil {
			return err
		}
		objects = append(objects, guard...)
	}
	for i, object := range append(objects, others...) {
		op, err := e.installObject(ctx, object, i < len(objects), approve)
		if err != nil {
			return fmt.Errorf("install %s: %w", object.ID(), err)
		}
		done(op, object.ID())
	}
	return nil
}

func (e *Engine) installObject(
	ctx context.Context, definition manifest.Object, update bool, approve func(plan.Op, manifest.ID) error,
) (plan.Op, error) {
	id := definition.ID()
	op := plan.OpCreate
	resource, err := e.Reader().Discovery.Resource(ctx, definition.GroupVersionKind())
	if cluster.IsNotServed(err) {
		return "", fmt.Errorf("%w; skeg's operator needs Kubernetes 1.30 or later", err)
	}
	if err != nil {
		return "", err
	}
	live, err := e.Reader().Get(ctx, resource, id)
	if err != nil {
		return "", err
	}
	if live != nil && !update {
		return plan.OpKeep, nil
	}
	if live != nil {
		op = plan.OpUpdate
		keepHelmMarks(definition.Unstructured, live)
	}
	result, err := e.Reader().Apply(ctx, resource, definition.Unstructured, cluster.DryRun)
	if err != nil || (live != nil && len(diff.Compare(live, result)) == 0) {
		return "", err
	}
	if err := approve(op, id); err != nil {
		return "", err
	}
	if _, err := e.clients.Writer.Apply(ctx, resource, definition.Unstructured, cluster.ForReal); err != nil {
		return "", err
	}
	if !id.IsCRD() {
		return op, nil
	}
	api := manifest.DefinitionOf(definition.Unstructured)
	err = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		live, err := e.Reader().Get(ctx, resource, id)
		_, notServed := e.Reader().Discovery.Resource(ctx, api.Kind.WithVersion(api.Versions[0]))
		return notServed == nil && health.Judge(definition, live).State == health.Ready, err
	})
	if err != nil {
		return "", fmt.Errorf("wait until it is established: %w", err)
	}
	return op, nil
}

// keepHelmMarks keeps an apply from taking an object away from the operator's release, which has the same field manager.
func keepHelmMarks(definition, live *unstructured.Unstructured) {
	for field, entries := range map[string]map[string]string{"labels": live.GetLabels(), "annotations": live.GetAnnotations()} {
		for key, value := range entries {
			if strings.Contains(key, "helm.sh/") || key == "app.kubernetes.io/managed-by" {
				manifest.SetMetadata(definition, field, key, value)
			}
		}
	}
}

// CRDOwner says who manages skeg's CRD, if that is known and is someone other than the given release.
func (e *Engine) CRDOwner(ctx context.Context, release *v1.HelmRelease) string {
	live, _, err := e.Reader().Find(ctx, manifest.CRDID(HelmReleases().GroupResource().String()), "v1")
	if err != nil || live == nil || helmrelease.Declared(release).Owner().Owns(live) {
		return ""
	}
	return manifest.Owner(live)
}
