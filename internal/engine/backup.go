package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/skeg-dev/skeg/internal/engine/backup"
	"github.com/skeg-dev/skeg/internal/engine/execute"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/redact"
	"github.com/skeg-dev/skeg/plan"
)

const backupRemedy = "To go on without a backup, list " + finding.BackupFailed + " in spec.preflight.allow."

// planBackup sets the work's Backup if the plan changes or deletes a CRD.
func (o *objectPlanner) planBackup(ctx context.Context) error {
	names := o.endangeredCRDs()
	if len(names) == 0 {
		return nil
	}
	saved, obstacles, err := o.probeBackups(ctx, names)
	if err != nil {
		return err
	}
	o.findings = append(o.findings, obstacles...)
	for _, name := range saved {
		if at := slices.IndexFunc(o.result.Changes, func(c plan.Change) bool { return isCRD(c.APIVersion, c.Kind) && c.Name == name }); at >= 0 {
			addReason(&o.result.Changes[at], "it is backed up first, with its objects")
		}
	}
	o.result.work.Backup = o.backupOf(names, o.result.Version)
	return nil
}

// probeBackups returns the CRDs whose objects can be read, and a finding for each of the others.
func (p *planner) probeBackups(ctx context.Context, names []string) (readable []string, findings []plan.Finding, err error) {
	obstacles, err := cluster.Each(ctx, names, func(name string) (string, error) { return p.backupObstacle(ctx, name) })
	if err != nil {
		return nil, nil, err
	}
	for i, name := range names {
		if obstacles[i] == "" {
			readable = append(readable, name)
			continue
		}
		findings = append(findings, finding.Error(finding.BackupFailed, manifest.CRDID(name).String(),
			"its objects cannot be backed up: "+p.secrets.Text(obstacles[i]), "Make them readable. "+backupRemedy))
	}
	return readable, findings, nil
}

// backupOf saves CRDs on the way to a chart version.
func (p *planner) backupOf(names []string, goal string) Backup {
	job := backupJob{
		names: names, store: backup.Folder(p.engine.options.BackupDir), secrets: p.secrets,
		source:   backup.Source{Client: p.client, Release: p.owner.String(), Goal: goal},
		optional: slices.Contains(helmrelease.AllowedFindings(p.release.Spec), finding.BackupFailed),
	}
	if p.engine.options.BackupInCluster {
		job.store = backup.Secrets{Client: p.result.writer, Namespace: p.store.Namespace}
	}
	return job.run
}

// endangeredCRDs names the live CRDs that the plan deletes, replaces, or gives other versions, schemas or scope.
func (o *objectPlanner) endangeredCRDs() []string {
	var names []string
	for _, change := range o.result.Changes {
		if isCRD(change.APIVersion, change.Kind) &&
			(change.Op == plan.OpDelete || change.Op == plan.OpRecreate || slices.ContainsFunc(change.Fields, shapesObjects)) {
			names = append(names, change.Name)
		}
	}
	// A hook has no diff, so any write to one that exists counts.
	for _, hook := range o.result.Hooks {
		if isCRD(hook.APIVersion, hook.Kind) && (hook.Op == plan.OpRecreate || hook.Op == plan.OpUpdate) {
			names = append(names, hook.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func isCRD(apiVersion, kind string) bool {
	group, _, _ := strings.Cut(apiVersion, "/")
	return manifest.ID{Group: group, Kind: kind}.IsCRD()
}

func shapesObjects(field plan.Field) bool {
	return slices.ContainsFunc([]string{".spec.versions", ".spec.scope", ".spec.preserveUnknownFields", ".spec.conversion.strategy"},
		func(path string) bool { return strings.HasPrefix(field.Path, path) })
}

// backupObstacle says why a backup is bound to fail, or returns "".
func (p *planner) backupObstacle(ctx context.Context, name string) (string, error) {
	crd, err := backup.FindCRD(ctx, p.client, name)
	if crd != nil {
		err = backup.Source{Client: p.client, CRD: crd}.Probe(ctx)
	}
	if err == nil || ctx.Err() != nil {
		return "", ctx.Err()
	}
	return err.Error(), nil
}

// backupJob saves CRDs as they are when the operation begins.
type backupJob struct {
	names    []string
	store    backup.Store
	source   backup.Source
	secrets  *redact.Redactor
	optional bool
}

func (j backupJob) run(ctx context.Context, progress func(execute.Event)) error {
	for _, name := range j.names {
		id := manifest.CRDID(name)
		location, err := j.save(ctx, name)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err == nil && location != "":
			progress(execute.Event{Verb: "backed up to " + location + ":", Object: id, Backup: location})
		case err == nil:
		// A backup would go with its namespace, and insisting on one would only hold up the deletion.
		case j.optional || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
			problem := j.secrets.Text(err.Error())
			progress(execute.Event{Verb: "not backed up (" + problem + "):", Object: id, Problem: problem})
		default:
			return errors.New(j.secrets.Text(fmt.Sprintf("back up %s: %v; nothing was changed. %s", id, err, backupRemedy)))
		}
	}
	return nil
}

// save returns where the backup is, or "" if the CRD has gone.
func (j backupJob) save(ctx context.Context, name string) (location string, err error) {
	source := j.source
	if source.CRD, err = backup.FindCRD(ctx, source.Client, name); source.CRD == nil {
		return "", err
	}
	info, err := j.store.Save(ctx, source)
	return info.Location, err
}

// BackupClient returns the client that writes backups made by hand, and restores them.
func (e *Engine) BackupClient() *cluster.Client { return e.clients.Writer }
