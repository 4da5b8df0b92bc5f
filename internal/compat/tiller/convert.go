package tiller

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	chartcommon "helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	helm "helm.sh/helm/v4/pkg/release/v1"
	hapichart "k8s.io/helm/pkg/proto/hapi/chart"
	hapi "k8s.io/helm/pkg/proto/hapi/release"
)

// Events that only Helm 2 has. A converted record keeps them, and nothing fires them.
const (
	HookCRDInstall helm.HookEvent = "crd-install"
	// HookTestFailure is not turned into a test, which would fail when its pod does as it should.
	HookTestFailure helm.HookEvent = "test-failure"
)

func convertRelease(stored *hapi.Release) (*helm.Release, error) {
	values, err := parseValues(stored.Config)
	if err != nil {
		return nil, fmt.Errorf("its values cannot be read: %w", err)
	}
	converted, err := convertChart(stored.Chart)
	if err != nil {
		return nil, err
	}
	info := stored.Info
	release := &helm.Release{
		Name: stored.Name, Namespace: stored.Namespace, Version: int(stored.Version),
		Chart: converted, Config: values, Manifest: stored.Manifest,
		Info: &helm.Info{
			FirstDeployed: timeOf(info.FirstDeployed), LastDeployed: timeOf(info.LastDeployed), Deleted: timeOf(info.Deleted),
			Status: statusOf(info.Status.Code), Description: info.Description, Notes: info.Status.Notes,
		},
	}
	tests := map[string]*hapi.TestRun{}
	for _, run := range info.Status.LastTestSuiteRun.GetResults() {
		tests[run.Name] = run
	}
	for _, hook := range stored.Hooks {
		release.Hooks = append(release.Hooks, convertHook(hook, tests[hook.Name]))
	}
	return release, nil
}

// timeOf gives the zero time for one that is unset, or that JSON could not hold.
func timeOf(stamp *timestamppb.Timestamp) time.Time {
	if !stamp.IsValid() {
		return time.Time{}
	}
	return stamp.AsTime()
}

// convertChart leaves the subcharts out, as Helm's records do.
func convertChart(stored *hapichart.Chart) (*chart.Chart, error) {
	defaults, err := parseValues(stored.Values)
	if err != nil {
		return nil, fmt.Errorf("its chart's default values cannot be read: %w", err)
	}
	m := stored.Metadata
	converted := &chart.Chart{Values: defaults, Metadata: &chart.Metadata{
		APIVersion: cmp.Or(m.ApiVersion, chart.APIVersionV1), Name: m.Name, Version: m.Version, AppVersion: m.AppVersion,
		Description: m.Description, Home: m.Home, Sources: m.Sources, Keywords: m.Keywords, Icon: m.Icon,
		Condition: m.Condition, Tags: m.Tags, Deprecated: m.Deprecated, Annotations: m.Annotations, KubeVersion: m.KubeVersion,
	}}
	for _, maintainer := range m.Maintainers {
		converted.Metadata.Maintainers = append(converted.Metadata.Maintainers,
			&chart.Maintainer{Name: maintainer.Name, Email: maintainer.Email, URL: maintainer.Url})
	}
	for _, template := range stored.Templates {
		converted.Templates = append(converted.Templates, &chartcommon.File{Name: template.Name, Data: template.Data})
	}
	for _, file := range stored.Files {
		converted.Files = append(converted.Files, &chartcommon.File{Name: file.TypeUrl, Data: file.Value})
	}
	return converted, nil
}

func convertHook(stored *hapi.Hook, test *hapi.TestRun) *helm.Hook {
	hook := &helm.Hook{
		Name: stored.Name, Kind: stored.Kind, Path: stored.Path, Manifest: stored.Manifest, Weight: int(stored.Weight),
		Events: translate(stored.Events, map[hapi.Hook_Event]helm.HookEvent{
			hapi.Hook_PRE_INSTALL: helm.HookPreInstall, hapi.Hook_POST_INSTALL: helm.HookPostInstall,
			hapi.Hook_PRE_DELETE: helm.HookPreDelete, hapi.Hook_POST_DELETE: helm.HookPostDelete,
			hapi.Hook_PRE_UPGRADE: helm.HookPreUpgrade, hapi.Hook_POST_UPGRADE: helm.HookPostUpgrade,
			hapi.Hook_PRE_ROLLBACK: helm.HookPreRollback, hapi.Hook_POST_ROLLBACK: helm.HookPostRollback,
			hapi.Hook_RELEASE_TEST_SUCCESS: helm.HookTest, hapi.Hook_RELEASE_TEST_FAILURE: HookTestFailure,
			hapi.Hook_CRD_INSTALL: HookCRDInstall,
		}),
		DeletePolicies: translate(stored.DeletePolicies, map[hapi.Hook_DeletePolicy]helm.HookDeletePolicy{
			hapi.Hook_SUCCEEDED: helm.HookSucceeded, hapi.Hook_FAILED: helm.HookFailed, hapi.Hook_BEFORE_HOOK_CREATION: helm.HookBeforeHookCreation,
		}),
	}
	switch isTest := slices.Contains(hook.Events, helm.HookTest) || slices.Contains(hook.Events, HookTestFailure); {
	case isTest && test != nil:
		phases := map[hapi.TestRun_Status]helm.HookPhase{
			hapi.TestRun_SUCCESS: helm.HookPhaseSucceeded, hapi.TestRun_FAILURE: helm.HookPhaseFailed, hapi.TestRun_RUNNING: helm.HookPhaseRunning,
		}
		hook.LastRun = helm.HookExecution{
			StartedAt: timeOf(test.StartedAt), CompletedAt: timeOf(test.CompletedAt), Phase: cmp.Or(phases[test.Status], helm.HookPhaseUnknown),
		}
	case stored.LastRun != nil:
		// Tiller notes the time only once all of an event's hooks have succeeded.
		hook.LastRun = helm.HookExecution{StartedAt: timeOf(stored.LastRun), CompletedAt: timeOf(stored.LastRun), Phase: helm.HookPhaseSucceeded}
	}
	return hook
}

func translate[From comparable, To any](items []From, dictionary map[From]To) (translated []To) {
	for _, item := range items {
		if word, known := dictionary[item]; known {
			translated = append(translated, word)
		}
	}
	return translated
}
