package migrate

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// mark makes one live object the release's, as if Helm had applied it.
type mark struct {
	id       manifest.ID
	uid      types.UID
	resource cluster.Resource
	// fields are those that Tiller's manifests declare, so that an upgrade removes the ones that the chart drops.
	fields *fieldpath.Set
}

// candidate is an object that Tiller may have made.
type candidate struct {
	// forms is the object in the deployed revision, in the latest unfinished one, or in both.
	forms    []manifest.Object
	deployed bool
	// began and ended bound the unfinished revisions that list it.
	began, ended time.Time
}

type verdict struct {
	mark     *mark
	exists   bool
	findings []plan.Finding
}

func (p *Plan) owner() manifest.Release {
	return manifest.Release{Name: p.Name, Namespace: p.Namespace}
}

func (p *Plan) planMarks(ctx context.Context, standing []attempt) error {
	candidates, err := p.candidates(ctx, standing)
	if err != nil {
		return err
	}
	verdicts, err := cluster.Each(ctx, candidates, func(c *candidate) (verdict, error) { return p.judge(ctx, c) })
	if err != nil {
		return err
	}
	var expected, found int
	for i, v := range verdicts {
		p.Findings = append(p.Findings, v.findings...)
		if v.mark != nil {
			p.marks = append(p.marks, *v.mark)
			p.Marks = append(p.Marks, v.mark.id.String())
		}
		if c := candidates[i]; c.deployed && !outlivesUninstall(c.forms[0]) {
			expected++
			if v.exists {
				found++
			}
		}
	}
	if p.gone = expected > 0 && found == 0; p.gone {
		p.warn(finding.Drifted, "", "none of the release's objects exists, as after an uninstall that Tiller did not do",
			"Unless you want its history back, leave this release out.")
	}
	return nil
}

func outlivesUninstall(object manifest.Object) bool {
	id := object.ID()
	return manifest.Kept(object.Unstructured) || id.IsCRD() ||
		slices.ContainsFunc([]string{"Namespace", "PersistentVolumeClaim", "PersistentVolume", "Pod"}, id.IsCore)
}

func (p *Plan) candidates(ctx context.Context, standing []attempt) (candidates []*candidate, err error) {
	apis, err := p.request.Target.Reader.Discovery.APIs(ctx)
	if err != nil {
		return nil, err
	}
	byID := map[manifest.ID]*candidate{}
	for _, a := range standing {
		deployed := a.entry.revision == p.deployed()
		parser := manifest.Parser{Namespace: p.Namespace, ClusterWide: apis.ClusterWide}
		contents, err := parser.Contents(p.owner(), a.text)
		if err != nil {
			if deployed || a.entry == p.entries[len(p.entries)-1] {
				p.lose(a.entry, finding.InvalidObject, "its manifest cannot be read: "+err.Error())
			}
			continue
		}
		if deployed {
			p.warnOfDifferences(apis, contents)
		}
		for _, object := range contents.Objects {
			c := byID[object.ID()]
			if c == nil {
				c = &candidate{deployed: deployed, began: a.began.Truncate(time.Second)}
				byID[object.ID()] = c
				candidates = append(candidates, c)
			}
			c.forms = append(c.forms[:min(len(c.forms), 1)], object)
			c.ended = a.entry.modified
		}
	}
	return candidates, nil
}

func (p *Plan) judge(ctx context.Context, c *candidate) (verdict, error) {
	id := c.forms[0].ID()
	client := p.request.Target.Reader
	if id.IsCore("Pod") {
		return verdict{}, nil
	}
	live, resource, err := client.Find(ctx, id, c.forms[0].GroupVersionKind().Version)
	if err != nil {
		return refused(id, err)
	}
	if live == nil || live.GetDeletionTimestamp() != nil {
		return verdict{}, nil
	}
	unmarked := func(why, remedy string) (verdict, error) {
		return verdict{
			exists: true, findings: []plan.Finding{
				finding.Warning(finding.OwnershipConflict, id.String(), "it is not marked, because "+why, remedy),
			},
		}, nil
	}
	switch owner := manifest.Owner(live); {
	case p.owner().Owns(live):
	case owner != "":
		return unmarked("it belongs to "+owner, "Take it out of this release, or set spec.adopt to Any for the first upgrade.")
	case !c.deployed && !c.madeByTiller(live):
		return unmarked("only a revision that failed lists it, and Tiller may not have made it",
			"If it is this release's, set spec.adopt to Unowned for the first upgrade.")
	}
	v := verdict{exists: true, mark: &mark{id: manifest.IDOf(live), uid: live.GetUID(), resource: resource, fields: &fieldpath.Set{}}}
	for i, form := range c.forms {
		err := v.mark.learnFields(ctx, client, form.DeepCopy())
		if isUnfit(err) {
			if err = v.mark.learnFields(ctx, client, metadataOnly(form)); i == 0 && c.deployed {
				v.findings = append(v.findings, finding.Unchecked(finding.DryRunUnavailable, id.String(),
					"the server no longer takes it as Tiller stored it, so a field outside its metadata that the first upgrade drops will stay"))
			}
		}
		if err != nil && (!isUnfit(err) || (i == 0 && c.deployed)) {
			return refused(id, form.Scrub(err))
		}
	}
	return v, nil
}

// madeByTiller tells an object that an unfinished revision created from one that was in its way.
func (c *candidate) madeByTiller(live *unstructured.Unstructured) bool {
	created := live.GetCreationTimestamp().Time
	return !created.Before(c.began) && (!created.After(c.ended) || slices.ContainsFunc(live.GetManagedFields(), isTillers))
}

// isTillers recognises the field managers that stand for Tiller: its name, Go's default for a client that gives
// none, and the server's for what was written before it kept track.
func isTillers(entry metav1.ManagedFieldsEntry) bool {
	return entry.Operation == metav1.ManagedFieldsOperationUpdate && entry.Subresource == "" &&
		slices.Contains([]string{"tiller", "Go-http-client", "before-first-apply"}, entry.Manager)
}

func isHelms(entry metav1.ManagedFieldsEntry) bool {
	return entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == "" && entry.Manager == cluster.FieldManager
}

// learnFields lets a dry run work out the fields of an object, since only the server knows the keys of its lists.
func (m *mark) learnFields(ctx context.Context, client *cluster.Client, object *unstructured.Unstructured) error {
	object.SetAPIVersion(m.resource.GroupVersion().String())
	result, err := client.Apply(ctx, m.resource, object, cluster.DryRun)
	if err != nil {
		return err
	}
	for _, entry := range result.GetManagedFields() {
		if isHelms(entry) && entry.FieldsV1 != nil {
			declared := &fieldpath.Set{}
			if err := declared.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())); err != nil {
				return err
			}
			m.fields = m.fields.Union(declared)
		}
	}
	return nil
}

func metadataOnly(object manifest.Object) *unstructured.Unstructured {
	bare := &unstructured.Unstructured{}
	bare.SetGroupVersionKind(object.GroupVersionKind())
	bare.SetName(object.GetName())
	bare.SetNamespace(object.GetNamespace())
	bare.SetLabels(object.GetLabels())
	bare.SetAnnotations(object.GetAnnotations())
	return bare
}

// isUnfit reports a refusal that may be due to the object's content. Admission refuses with any code.
func isUnfit(err error) bool { return cluster.IsAPIError(err) && !cluster.IsTransient(err) }

func refused(id manifest.ID, err error) (verdict, error) {
	if !isUnfit(err) {
		return verdict{}, fmt.Errorf("check %s: %w", id, err)
	}
	code := finding.AdmissionDenied
	if apierrors.IsForbidden(err) {
		code = finding.Forbidden
	}
	return verdict{exists: true, findings: []plan.Finding{finding.Error(code, id.String(), "it cannot be marked: "+err.Error(),
		"Migrate as someone who may get and patch the release's objects.")}}, nil
}
