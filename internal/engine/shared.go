package engine

import (
	"context"
	"slices"

	"github.com/Masterminds/semver/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine/execute"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/diff"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// Objects from crds/ are in no record and often shared, so they say themselves who wrote them last.
const (
	writerAnnotation  = "skeg.dev/release"
	chartAnnotation   = "skeg.dev/chart"
	versionAnnotation = "skeg.dev/chart-version"
	// digestAnnotation is of a CRD as the chart had it.
	digestAnnotation = "skeg.dev/digest"
)

// planShared plans the objects of crds/.
func (o *objectPlanner) planShared(ctx context.Context) error {
	if o.release.Spec.CRDs == v1.CRDsSkip {
		return nil
	}
	// One that is in the templates too is the manifest's.
	objects := slices.DeleteFunc(slices.Clone(o.target.crdDirObjects), func(object manifest.Object) bool {
		_, templated := o.target.contents.Find(object.ID())
		return templated
	})
	decisions, err := cluster.Each(ctx, objects, func(object manifest.Object) (decision, error) { return o.decideShared(ctx, object) })
	if err != nil {
		return err
	}
	for i, d := range decisions {
		object := objects[i]
		o.note(object, d)
		if d.write != nil {
			o.result.work.CRDs = append(o.result.work.CRDs, execute.SharedWrite{Write: *d.write, Object: object})
			o.digestInputs = append(o.digestInputs, object.Object)
			if object.ID().IsCRD() {
				o.state.Operation.Establish = append(o.state.Operation.Establish, object.GetName())
			}
		}
	}
	return nil
}

func (o *objectPlanner) decideShared(ctx context.Context, object manifest.Object) (decision, error) {
	id := object.ID()
	live, _, err := o.client.Find(ctx, id, object.GroupVersionKind().Version)
	unchanged := o.markWriter(object, live)
	switch {
	case apierrors.IsForbidden(err):
		return decision{findings: []plan.Finding{finding.Unchecked(finding.CRDNotUpdated, id.String(),
			"it is left as it is, because it may not be read")}}, nil
	case err != nil:
		d := decision{}
		err = o.refused(&d, object, err)
		return d, err
	case live == nil:
		d := creation(object)
		err = o.tryCreate(ctx, &d, object)
		return d, err
	case o.release.Spec.CRDs == v1.CRDsCreate, unchanged:
		return decision{}, nil
	}

	owners := diff.OwnersOf(live)
	write := storage.Write{Target: storage.Target{ID: id, UID: live.GetUID()}, Op: plan.OpUpdate, Owner: manifest.Owner(live)}
	write.IgnoredFields = injectedBundles(object, owners)
	var d decision
	differences, _, err := o.preview(ctx, &d, object, live, write)
	if kept := diff.Keeping(object.Unstructured, live, write.IgnoredFields); cluster.IsTransient(err) {
		differences = estimateFrom(kept, live, owners, inVersions(id))
	} else if err != nil {
		// For someone who may not write it, a CRD that has all that the chart needs will do.
		differences = slices.DeleteFunc(estimateFrom(kept, live, owners, nil), diff.Difference.OnlyDefaults)
	}
	differences = slices.DeleteFunc(differences, isWriterMark)
	if len(differences) == 0 {
		return decision{}, nil
	}
	if why := o.sharedWith(live); why != "" {
		return decision{findings: []plan.Finding{finding.Warning(finding.CRDNotUpdated, id.String(),
			"it differs from this chart's and is left as it is, because "+
				why, "Upgrade the release that wrote it, or set spec.adopt to Any to overwrite it.")}}, nil
	}
	d.findings = append(d.findings, o.schemaLoss(ctx, live, object)...)
	d.write = &write
	d.change = new(changeOf(plan.OpUpdate, object.Unstructured))
	d.change.Fields = diff.Presenter{Object: id, Owners: owners, Secrets: o.secrets}.Show(differences)
	if err != nil {
		err = o.refused(&d, object, err)
	}
	return d, err
}

// markWriter marks an object, and reports whether the live one was applied from the same text and not edited since.
// That saves the dry run of a CRD, which costs the server more than all else in a plan.
func (o *objectPlanner) markWriter(object manifest.Object, live *unstructured.Unstructured) (unchanged bool) {
	if object.ID().IsCRD() {
		manifest.SetMetadata(object.Unstructured, "annotations", digestAnnotation, digestOf(object.Object))
		unchanged = live != nil && diff.Untouched(object.Unstructured, live, diff.OwnersOf(live))
	}
	manifest.SetMetadata(object.Unstructured, "annotations", writerAnnotation, o.owner.String())
	manifest.SetMetadata(object.Unstructured, "annotations", chartAnnotation, o.result.Chart)
	manifest.SetMetadata(object.Unstructured, "annotations", versionAnnotation, o.result.Version)
	return unchanged
}

func isWriterMark(difference diff.Difference) bool {
	return slices.ContainsFunc([]string{writerAnnotation, chartAnnotation, versionAnnotation, digestAnnotation}, func(name string) bool {
		return difference.Path.Within(diff.Fields("metadata", "annotations", name))
	})
}

// sharedWith says why a live object from crds/ is not this release's to update, or returns "".
func (o *objectPlanner) sharedWith(live *unstructured.Unstructured) string {
	annotations := live.GetAnnotations()
	theirs, theirErr := semver.NewVersion(annotations[versionAnnotation])
	ours, ourErr := semver.NewVersion(o.result.Version)
	switch writer := annotations[writerAnnotation]; {
	case o.release.Spec.Adopt == v1.AdoptAny, o.owner.Owns(live):
		return ""
	case manifest.Owner(live) != "":
		return "it belongs to " + manifest.Owner(live)
	case writer != "" && writer != o.owner.String():
		return "release " + writer + " wrote it last"
	case annotations[chartAnnotation] == o.result.Chart && theirErr == nil && ourErr == nil && theirs.GreaterThan(ours):
		return "version " + theirs.Original() + " of the chart wrote it"
	}
	return ""
}
