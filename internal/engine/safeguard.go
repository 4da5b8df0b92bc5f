package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/Masterminds/semver/v3"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine/backup"
	"github.com/skeg-dev/skeg/internal/engine/execute"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// BlockDowngrade blocks a plan that would replace the deployed chart by an older version of it.
func (e *Engine) BlockDowngrade(ctx context.Context, release *v1.HelmRelease, planned *Plan) error {
	if planned.Action != plan.ActionUpgrade || planned.Resumes {
		return nil
	}
	found, err := e.loadInstalled(ctx, release)
	if err != nil || found.stored.Deployed == nil || found.stored.Deployed.Chart != planned.Chart {
		return err
	}
	deployed, deployedErr := semver.NewVersion(found.stored.Deployed.Version)
	wanted, wantedErr := semver.NewVersion(planned.Version)
	if deployedErr == nil && wantedErr == nil && wanted.LessThan(deployed) {
		planned.Findings = slices.Insert(planned.Findings, 0, finding.Error(finding.Downgrade, "",
			fmt.Sprintf("the bundle has %s %s, which is older than the deployed %s", planned.Chart, planned.Version, found.stored.Deployed.Version),
			"Use a newer bundle, or give --allow-downgrade (AllowDowngrade in Go)."))
	}
	return nil
}

// Backup saves some CRDs and their objects.
type Backup func(context.Context, func(execute.Event)) error

// PlanFullBackup plans a backup of every CRD that a release has in the cluster, whether its plan changes it or not:
// an upgraded controller can damage objects whose definition stays the same. It notes the CRDs and any obstacle in the plan.
func (e *Engine) PlanFullBackup(ctx context.Context, declared input.Release, planned *Plan) (Backup, error) {
	p, err := e.newPlanner(ctx, declared.Object, helmrelease.Installed(declared.Object))
	if err != nil {
		return nil, err
	}
	if p.unreadable != nil {
		return nil, p.unreadable
	}
	names, err := p.definedCRDs(declared, planned)
	if err != nil {
		return nil, err
	}
	absent, err := cluster.Each(ctx, names, func(name string) (bool, error) {
		// One that cannot be read is an obstacle, which is named below.
		crd, unread := backup.FindCRD(ctx, p.client, name)
		return crd == nil && unread == nil, nil
	})
	if err != nil {
		return nil, err
	}
	var live []string
	for i, name := range names {
		if !absent[i] {
			live = append(live, name)
		}
	}
	saved, obstacles, err := p.probeBackups(ctx, live)
	planned.Backups = saved
	planned.Findings = finding.Arrange(slices.Concat(planned.Findings, obstacles), helmrelease.AllowedFindings(p.release.Spec))
	return p.backupOf(live, planned.Version), err
}

// definedCRDs names the CRDs of the deployed revision, of the planned one, and of the chart's crds/ folders.
func (p *planner) definedCRDs(declared input.Release, planned *Plan) ([]string, error) {
	objects := slices.Clone(planned.Objects)
	if p.stored.Deployed != nil {
		objects = append(objects, p.stored.Deployed.Contents.All()...)
	}
	if p.release.Spec.CRDs != v1.CRDsSkip {
		chart, err := loader.LoadFiles(declared.Chart)
		if err != nil {
			return nil, fmt.Errorf("load chart: %w", err)
		}
		parser := manifest.Parser{Namespace: p.owner.Namespace, ClusterWide: func(schema.GroupKind) bool { return false }}
		for _, file := range chart.CRDObjects() {
			// A broken file is a disabled subchart's, or planning would have failed.
			parsed, _ := parser.Parse(file.Filename, string(file.File.Data))
			objects = append(objects, parsed...)
		}
	}
	var names []string
	for _, object := range objects {
		if object.ID().IsCRD() {
			names = append(names, object.GetName())
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), nil
}

// Current returns an error if applying the plan is bound to fail because of another writer.
func (p *Plan) Current(ctx context.Context) error {
	store := storage.Store{Client: p.writer, Namespace: p.Identity.StorageNamespace, Release: p.Identity.ReleaseName}
	if err := store.Outlast(ctx, p.Stored); err != nil {
		return err
	}
	return store.Unmoved(ctx, p.Stored)
}
