package helmoperator

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/skeg-dev/skeg/internal/compat/tiller/migrate"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/helmrelease/fluxv1"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
)

// migrate converts Tiller's records if the annotation asks for that. After a mere report nothing may be installed.
func (p *reconciliation) migrate(ctx context.Context) (onlyReported bool, err error) {
	asked, annotated := p.old.Annotations[fluxv1.MigrateAnnotation]
	if !annotated || p.memory.migrated == p.old.Generation {
		return false, nil
	}
	if p.isTenant() {
		if records, err := p.records(ctx); err != nil || len(records) > 0 {
			return false, err
		}
		return false, fmt.Errorf("a tenant may not read Tiller's records; remove %s, and ask an administrator to run `skeg migrate`",
			fluxv1.MigrateAnnotation)
	}
	clients, err := p.host.Engine.ClientsFor(ctx, p.translated.Release)
	if err != nil {
		return false, err
	}
	if helms, err := p.isHelms(ctx, clients.Reader); helms || err != nil {
		return false, err
	}
	began := time.Now()
	dryRun := asked != "true"
	planned, err := migrate.Release(ctx, migrate.Request{
		Source: migrate.Source{Client: p.host.Engine.Reader(), Namespace: p.options.Tiller.Namespace, Storage: p.options.TillerStorage},
		Target: clients, Name: p.old.ReleaseName(), Namespace: p.old.TargetNamespace(), DryRun: dryRun,
	})
	if errors.Is(err, migrate.ErrNoRecords) || (err == nil && !planned.Pending()) {
		p.warnOf(planned.Findings)
		p.memory.migrated = p.old.Generation
		return false, nil
	}
	p.observe(actionMigrate, began, err == nil)
	if err != nil {
		return false, fmt.Errorf("convert Tiller's records: %w", err)
	}
	p.warnOf(planned.Findings)
	if dryRun {
		p.announceOnce(corev1.EventTypeNormal, "MigrationPlanned",
			"Tiller's records can be converted; to do so, set "+fluxv1.MigrateAnnotation+` to "true"`)
		return true, nil
	}
	p.memory.migrated = p.old.Generation
	p.announce(corev1.EventTypeNormal, "Migrated", "converted Tiller's records, which are kept")
	return false, nil
}

// isHelms reports whether the latest revision came from no conversion of skeg's, so that none can be left to finish.
// Many resources still have the annotation from long ago, and must not depend on Tiller's namespace for it.
func (p *reconciliation) isHelms(ctx context.Context, reader *cluster.Client) (bool, error) {
	store := storage.Store{Client: reader, Namespace: p.old.TargetNamespace(), Release: p.old.ReleaseName()}
	headers, err := store.Headers(ctx)
	if err != nil || len(headers) == 0 {
		return false, err
	}
	latest, err := store.Get(ctx, headers[len(headers)-1].Revision)
	if err != nil || latest.Labels[engine.TillerRevisionLabel] != "" {
		return false, err
	}
	p.memory.migrated = p.old.Generation
	return true, nil
}
