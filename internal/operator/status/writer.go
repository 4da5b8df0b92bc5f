package status

import (
	"context"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/skeg-dev/skeg/api/v1"
)

// Writer writes the status of one resource, and only when it has changed. The zero value is ready for [Writer.Restore].
type Writer struct {
	stored *v1.HelmReleaseStatus
	// inDoubt says that a later write failed, and may have been stored all the same.
	inDoubt bool
}

// Restore gives a resource from the cache the status that was last written, which the cache may not show yet.
func (w *Writer) Restore(release *v1.HelmRelease) {
	if w.stored == nil {
		w.stored = release.Status.DeepCopy()
	}
	release.Status = *w.stored.DeepCopy()
}

// Stored returns the status that was last written. The caller must not change it.
func (w *Writer) Stored() *v1.HelmReleaseStatus { return w.stored }

// Write replaces the whole status, unless the resource has been replaced by another of its name.
func (w *Writer) Write(ctx context.Context, cluster client.StatusClient, release *v1.HelmRelease) error {
	status := &release.Status
	for i := range status.Conditions {
		status.Conditions[i].ObservedGeneration = max(status.ObservedGeneration, 0)
	}
	if !w.inDoubt && equality.Semantic.DeepEqual(status, w.stored) {
		return nil
	}
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	patch, err := json.Marshal([]operation{{"test", "/metadata/uid", release.UID}, {"add", "/status", status}})
	if err != nil {
		return err
	}
	err = cluster.Status().Patch(ctx, PatchTarget(release), client.RawPatch(types.JSONPatchType, patch))
	if apierrors.IsNotFound(err) && release.DeletionTimestamp != nil {
		return nil
	}
	w.inDoubt = err != nil
	if err != nil {
		return fmt.Errorf("write the status: %w", err)
	}
	w.stored = status.DeepCopy()
	return nil
}

// PatchTarget names a resource in a patch, so that the server answers with its metadata only.
func PatchTarget(release *v1.HelmRelease) *metav1.PartialObjectMetadata {
	target := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: release.Namespace, Name: release.Name}}
	target.SetGroupVersionKind(v1.GroupVersion.WithKind(v1.Kind))
	return target
}
