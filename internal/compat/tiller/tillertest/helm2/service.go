package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/helm/pkg/chartutil"
	"k8s.io/helm/pkg/proto/hapi/chart"
	"k8s.io/helm/pkg/proto/hapi/release"
	"k8s.io/helm/pkg/proto/hapi/services"
	hapiversion "k8s.io/helm/pkg/proto/hapi/version"
	"k8s.io/helm/pkg/releaseutil"
	"k8s.io/helm/pkg/storage"
	"k8s.io/helm/pkg/timeconv"
)

// tiller has the calls that skeg makes, and leaves the statuses that Tiller 2.17 does, odd ones included.
type tiller struct {
	services.ReleaseServiceServer

	records *storage.Storage
	cluster cluster
}

func (t *tiller) GetVersion(context.Context, *services.GetVersionRequest) (*services.GetVersionResponse, error) {
	return &services.GetVersionResponse{Version: &hapiversion.Version{SemVer: tillerVersion}}, nil
}

func (t *tiller) GetReleaseContent(_ context.Context, r *services.GetReleaseContentRequest) (*services.GetReleaseContentResponse, error) {
	last, err := t.records.Last(r.Name)
	return &services.GetReleaseContentResponse{Release: last}, err
}

func (t *tiller) GetHistory(_ context.Context, r *services.GetHistoryRequest) (*services.GetHistoryResponse, error) {
	history, err := t.records.History(r.Name)
	releaseutil.Reverse(history, releaseutil.SortByRevision)
	return &services.GetHistoryResponse{Releases: history[:min(len(history), int(r.Max))]}, err
}

func (t *tiller) mark(record *release.Release, code release.Status_Code, description string) error {
	record.Info.Status.Code, record.Info.Description = code, cmp.Or(description, record.Info.Description)
	return t.records.Update(record)
}

func newRecord(name, namespace string, revision int32, code release.Status_Code, of *chart.Chart, values *chart.Config) *release.Release {
	now := timeconv.Now()
	return &release.Release{
		Name: name, Namespace: namespace, Version: revision, Chart: of, Config: values,
		Info: &release.Info{FirstDeployed: now, LastDeployed: now, Status: &release.Status{Code: code}},
	}
}

func (t *tiller) InstallRelease(_ context.Context, r *services.InstallReleaseRequest) (*services.InstallReleaseResponse, error) {
	if _, err := t.records.Last(r.Name); err == nil {
		return nil, fmt.Errorf("a release named %s already exists", r.Name)
	}
	record := newRecord(r.Name, r.Namespace, 1, release.Status_PENDING_INSTALL, r.Chart, r.Values)
	reply := &services.InstallReleaseResponse{Release: record}
	if err := t.render(record); err != nil || r.DryRun {
		if err != nil && r.DryRun {
			err = fmt.Errorf("%w\n%s", err, record.Manifest)
		}
		return reply, err
	}
	work := operation{cluster: t.cluster, record: record, timeout: r.Timeout, wait: r.Wait}
	if err := work.hooks(release.Hook_CRD_INSTALL); err != nil {
		return nil, err
	}
	if _, err := t.cluster.parse(record.Namespace, record.Manifest); err != nil {
		return nil, fmt.Errorf("validation failed: %w", err)
	}
	if err := work.hooks(release.Hook_PRE_INSTALL); err != nil {
		return nil, err
	}
	if err := t.records.Create(record); err != nil {
		return nil, err
	}
	err := work.change(nil)
	if err == nil {
		err = work.hooks(release.Hook_POST_INSTALL)
	}
	if err != nil {
		err = fmt.Errorf("release %s failed: %w", r.Name, err)
		return nil, errors.Join(err, t.mark(record, release.Status_FAILED, err.Error()))
	}
	return reply, t.mark(record, release.Status_DEPLOYED, "Install complete")
}

func (t *tiller) UpdateRelease(_ context.Context, r *services.UpdateReleaseRequest) (*services.UpdateReleaseResponse, error) {
	deployed, err := t.records.Deployed(r.Name)
	if err != nil {
		return nil, err
	}
	last, err := t.records.Last(r.Name)
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(last.Info.Status.Code.String(), "PENDING") {
		return nil, errors.New("another operation (install/upgrade/rollback) is in progress")
	}
	record := newRecord(r.Name, deployed.Namespace, last.Version+1, release.Status_PENDING_UPGRADE, r.Chart, r.Values)
	record.Info.FirstDeployed = deployed.Info.FirstDeployed
	if err := errors.Join(carryValues(r, deployed, record), t.render(record)); err != nil {
		return nil, err
	}
	reply := &services.UpdateReleaseResponse{Release: record}
	if _, err := t.cluster.parse(record.Namespace, record.Manifest); err != nil || r.DryRun {
		return reply, err
	}
	if err := t.records.Create(record); err != nil {
		return nil, err
	}
	// A failed hook leaves the revision pending.
	work := operation{cluster: t.cluster, record: record, timeout: r.Timeout, wait: r.Wait, force: r.Force}
	if err := work.hooks(release.Hook_PRE_UPGRADE); err != nil {
		return nil, err
	}
	if err := work.change(deployed); err != nil {
		return nil, errors.Join(err, t.mark(record, release.Status_FAILED, fmt.Sprintf("Upgrade %q failed: %s", r.Name, err)))
	}
	if err := work.hooks(release.Hook_POST_UPGRADE); err != nil {
		return nil, err
	}
	return reply, errors.Join(t.mark(deployed, release.Status_SUPERSEDED, ""), t.mark(record, release.Status_DEPLOYED, "Upgrade complete"))
}

func carryValues(r *services.UpdateReleaseRequest, from, to *release.Release) error {
	given, err := chartutil.ReadValues([]byte(r.Values.GetRaw()))
	switch {
	case err != nil || r.ResetValues:
		return err
	case r.ReuseValues:
		effective, errEffective := chartutil.CoalesceValues(from.Chart, from.Config)
		earlier, errEarlier := chartutil.ReadValues([]byte(from.Config.GetRaw()))
		earlier.MergeInto(given)
		defaults, errDefaults := effective.YAML()
		merged, errMerged := earlier.YAML()
		to.Chart.Values, to.Config = &chart.Config{Raw: defaults}, &chart.Config{Raw: merged}
		return errors.Join(errEffective, errEarlier, errDefaults, errMerged)
	case r.Values.GetRaw() == "" || r.Values.GetRaw() == "{}\n":
		to.Config = from.Config
	}
	return nil
}

func (t *tiller) RollbackRelease(_ context.Context, r *services.RollbackReleaseRequest) (*services.RollbackReleaseResponse, error) {
	last, err := t.records.Last(r.Name)
	if err != nil {
		return nil, err
	}
	earlier, err := t.records.Get(r.Name, cmp.Or(r.Version, last.Version-1))
	if err != nil {
		return nil, err
	}
	record := newRecord(r.Name, last.Namespace, last.Version+1, release.Status_PENDING_ROLLBACK, earlier.Chart, earlier.Config)
	record.Manifest, record.Hooks = earlier.Manifest, earlier.Hooks
	record.Info.FirstDeployed, record.Info.Status.Notes = last.Info.FirstDeployed, earlier.Info.Status.Notes
	if err := t.records.Create(record); err != nil {
		return nil, err
	}
	work := operation{
		cluster: t.cluster, record: record, timeout: r.Timeout, wait: r.Wait, force: r.Force, recreate: r.Recreate, skipHooks: r.DisableHooks,
	}
	if err := work.hooks(release.Hook_PRE_ROLLBACK); err != nil {
		return nil, err
	}
	if err := work.change(last); err != nil {
		return nil, errors.Join(err, t.mark(last, release.Status_SUPERSEDED, ""), t.mark(record, release.Status_FAILED, err.Error()))
	}
	if err := work.hooks(release.Hook_POST_ROLLBACK); err != nil {
		return nil, err
	}
	deployed, _ := t.records.DeployedAll(r.Name) // It is an error that there are none.
	for _, old := range append(deployed, last) {
		err = errors.Join(err, t.mark(old, release.Status_SUPERSEDED, ""))
	}
	err = errors.Join(err, t.mark(record, release.Status_DEPLOYED, fmt.Sprintf("Rollback to %d", earlier.Version)))
	return &services.RollbackReleaseResponse{Release: record}, err
}

func (t *tiller) UninstallRelease(_ context.Context, r *services.UninstallReleaseRequest) (*services.UninstallReleaseResponse, error) {
	history, err := t.records.History(r.Name)
	if err != nil {
		return nil, err
	}
	releaseutil.Reverse(history, releaseutil.SortByRevision)
	last := history[0]
	if last.Info.Status.Code != release.Status_DELETED {
		work := operation{cluster: t.cluster, record: last, timeout: r.Timeout}
		if err := work.hooks(release.Hook_PRE_DELETE); err != nil {
			return nil, err
		}
		last.Info.Deleted = timeconv.Now()
		err = errors.Join(work.prune(last, nil), work.hooks(release.Hook_POST_DELETE), t.mark(last, release.Status_DELETED, "Deletion complete"))
	}
	if r.Purge {
		// Tiller forgets what it could not delete.
		err = nil
		for _, record := range history {
			_, failed := t.records.Delete(record.Name, record.Version)
			err = errors.Join(err, failed)
		}
	}
	return &services.UninstallReleaseResponse{Release: last}, err
}

func (t *tiller) RunReleaseTest(r *services.TestReleaseRequest, stream services.ReleaseService_RunReleaseTestServer) error {
	if err := checkClient(stream.Context()); err != nil {
		return err
	}
	last, err := t.records.Last(r.Name)
	if err != nil {
		return err
	}
	work := operation{cluster: t.cluster, record: last, timeout: r.Timeout}
	suite := &release.TestSuite{StartedAt: timeconv.Now()}
	for _, hook := range work.hooksFor(release.Hook_RELEASE_TEST_SUCCESS, release.Hook_RELEASE_TEST_FAILURE) {
		run := &release.TestRun{Name: hook.Name, StartedAt: timeconv.Now()}
		reply := work.test(hook, r.Cleanup)
		run.Status, run.CompletedAt = reply.Status, timeconv.Now()
		suite.Results = append(suite.Results, run)
		err = errors.Join(err, stream.Send(reply))
	}
	if len(suite.Results) == 0 {
		err = stream.Send(&services.TestReleaseResponse{Msg: "No Tests Found"})
	}
	suite.CompletedAt, last.Info.Status.LastTestSuiteRun = timeconv.Now(), suite
	return errors.Join(err, t.records.Update(last))
}
