package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/client-go/rest"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/bundle"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/plan"
	"github.com/skeg-dev/skeg/release"
)

func (h *harness) libraryClient(config *rest.Config, options release.Options) *release.Client {
	h.t.Helper()
	options.CacheDir, options.BackupDir = h.t.TempDir(), h.t.TempDir()
	client, err := release.New(config, options)
	require.NoError(h.t, err)
	return client
}

// libraryRelease declares a release of a chart with these objects.
func (h *harness) libraryRelease(name, version string, documents ...string) *skegv1.HelmRelease {
	return &skegv1.HelmRelease{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: h.namespace},
		Spec:       skegv1.HelmReleaseSpec{Chart: skegv1.Chart{Path: h.writeChart(name, version, templates(documents...))}},
	}
}

// librarySet bundles releases so that each depends on the one before, and all go back after a failure.
func (h *harness) librarySet(releases ...*skegv1.HelmRelease) *bundle.Set {
	h.t.Helper()
	var definition bundle.Definition
	for i, one := range releases {
		if one.Spec.FailurePolicy = skegv1.FailureRollback; i > 0 {
			one.Spec.DependsOn = []skegv1.Dependency{{Name: releases[i-1].Name}}
		}
		chart, err := bundle.LoadChart(os.DirFS(one.Spec.Chart.Path), ".")
		require.NoError(h.t, err)
		definition.Releases = append(definition.Releases, bundle.Release{HelmRelease: one, Chart: chart})
	}
	made, err := bundle.New(definition)
	require.NoError(h.t, err)
	set, err := made.Select(bundle.Selection{})
	require.NoError(h.t, err)
	return set
}

func planAndApply(ctx context.Context, client *release.Client, declared *skegv1.HelmRelease) error {
	planned, err := client.Plan(ctx, declared)
	if err != nil {
		return err
	}
	return client.Apply(ctx, planned)
}

func planAndApplyBundle(ctx context.Context, client *release.Client, set *bundle.Set) (*release.Result, error) {
	planned, err := client.PlanBundle(ctx, set, release.BundleOptions{})
	if err != nil {
		return nil, err
	}
	return client.ApplyBundle(ctx, planned)
}

func outcomesOf(result *release.Result) []string {
	var outcomes []string
	for _, one := range result.Releases {
		outcomes = append(outcomes, strings.TrimSpace(fmt.Sprint(one.Name, " ", one.Outcome, " ", one.Version, " ", one.Status)))
	}
	return outcomes
}

func TestLibraryTakesAReleaseThroughItsLife(t *testing.T) {
	t.Parallel()
	h, ctx := newHarness(t), t.Context()
	var events []string
	var logged bytes.Buffer
	client := h.libraryClient(h.box.Config(), release.Options{Logger: slog.New(slog.NewTextHandler(&logged, nil)), OnEvent: func(event release.Event) {
		assert.Equal(t, h.namespace+"/app", event.Release().String())
		switch event := event.(type) {
		case release.Started:
			events = append(events, "started "+string(event.Plan.Action))
		case release.ObjectChanged:
			events = append(events, strings.TrimSpace(fmt.Sprint(event.Verb, " ", event.Object.Name, " ", event.Hook)))
		case release.Finished:
			events = append(events, fmt.Sprint("finished, failed: ", errors.Is(event.Err, release.ErrFailed)))
		}
	}})
	version := func(version string, more ...string) *skegv1.HelmRelease {
		return h.libraryRelease("app", version, append(more, configMapYAML("settings", "version: v"+version))...)
	}

	declared := version("1.0.0", podYAML("prepare", sandbox.Succeed, "helm.sh/hook: pre-install"))
	require.NoError(t, planAndApply(ctx, client, declared))
	assert.Equal(t, []string{
		"started install", "running prepare pre-install", "succeeded prepare pre-install", "created settings", "finished, failed: false",
	}, events)
	assert.Contains(t, logged.String(), `level=INFO msg="install complete" release=`+h.namespace+"/app revision=1")

	broken := version("2.0.0", deploymentYAML("web", sandbox.CrashLoop))
	broken.Spec.FailurePolicy = skegv1.FailureRollback
	err := planAndApply(ctx, client, broken)
	require.ErrorIs(t, err, release.ErrFailed)
	assert.ErrorIs(t, err, release.ErrRolledBack)
	var failure *release.Error
	require.ErrorAs(t, err, &failure)
	require.Len(t, failure.Objects, 1)
	assert.Equal(t, release.Object{Group: "apps", Kind: "Deployment", Namespace: h.namespace, Name: "web"}, failure.Objects[0].Object)
	assert.Subset(t, events, []string{"finished, failed: true", "started rollback"})

	require.NoError(t, planAndApply(ctx, client, version("3.0.0")))
	require.NoError(t, client.Rollback(ctx, declared, 1))
	status, err := client.Status(ctx, declared)
	require.NoError(t, err)
	assert.True(t, status.Ready, status.Message)
	assert.Equal(t, "1.0.0", status.Latest.Version)
	h.remove("ConfigMap", "settings")
	status, err = client.Status(ctx, declared)
	require.NoError(t, err)
	assert.False(t, status.Ready)
	assert.Equal(t, release.HealthMissing, status.Objects[0].Health)

	require.NoError(t, client.Delete(ctx, declared))
	status, err = client.Status(ctx, declared)
	require.NoError(t, err)
	assert.Nil(t, status.Latest)
}

func TestLibraryErrorsHaveKinds(t *testing.T) {
	t.Parallel()
	h, ctx := newHarness(t), t.Context()
	client := h.libraryClient(h.box.Config(), release.Options{})
	h.apply(configMapYAML("taken", ""))
	kinds := map[error]func(*skegv1.HelmReleaseSpec){
		release.ErrInvalid: func(spec *skegv1.HelmReleaseSpec) { spec.Preflight = &skegv1.Preflight{Allow: []string{"Anything"}} },
		release.ErrChart:   func(spec *skegv1.HelmReleaseSpec) { spec.Chart.Path += "-absent" },
		release.ErrValues: func(spec *skegv1.HelmReleaseSpec) {
			spec.ValuesFrom = []skegv1.ValuesReference{{SecretKeyRef: &skegv1.KeyReference{Name: "absent"}}}
		},
		release.ErrRender: func(spec *skegv1.HelmReleaseSpec) {
			spec.Chart = h.libraryRelease("bad", "1.0.0", "{{ fail `no` }}").Spec.Chart
		},
		release.ErrBlocked: func(*skegv1.HelmReleaseSpec) {},
	}
	for kind, spoil := range kinds {
		declared := h.libraryRelease("app", "1.0.0", configMapYAML("taken", ""))
		spoil(&declared.Spec)
		err := planAndApply(ctx, client, declared)
		for other := range kinds {
			assert.Equal(t, errors.Is(kind, other), errors.Is(err, other), "whether %q is %q", err, other)
		}
		var about *release.Error
		require.ErrorAs(t, err, &about)
		assert.Equal(t, "app", about.Name)
		if errors.Is(kind, release.ErrBlocked) {
			assert.Equal(t, "OwnershipConflict", about.Findings[0].Code)
		}
	}
}

type roundTripperFunc func(*http.Request) (*http.Response, error)

func (f roundTripperFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func TestLibraryReturnsFromATemplateThatCannotBeStopped(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	// The lookup heeds no context, so its template runs until the test ends.
	config := h.box.Config()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripperFunc(func(request *http.Request) (*http.Response, error) {
			if strings.HasSuffix(request.URL.Path, "/configmaps/stuck") {
				cancel(errors.New("the caller's own cause"))
				<-t.Context().Done()
			}
			return next.RoundTrip(request)
		})
	})
	_, err := h.libraryClient(config, release.Options{}).Plan(ctx, h.libraryRelease("app", "1.0.0", `{{ $_ := lookup "v1" "ConfigMap" .Release.Namespace "stuck" }}`))
	assert.ErrorIs(t, err, context.Canceled)
	assert.ErrorContains(t, err, "the caller's own cause")
}

func TestLibraryFinishesACancelledBundle(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var replanned []string
	client := h.libraryClient(h.box.Config(), release.Options{OnEvent: func(event release.Event) {
		switch event.(type) {
		case release.Waiting:
			if event.Release().Name == "slow" {
				cancel()
			}
		case release.Replanned:
			replanned = append(replanned, event.Release().Name)
		}
	}})
	set := h.librarySet(
		h.libraryRelease("first", "1.0.0", configMapYAML("first", "")),
		h.libraryRelease("slow", "1.0.0", deploymentYAML("slow", sandbox.Hang)),
		h.libraryRelease("last", "1.0.0", configMapYAML("last", `saw: '{{ dig "status" "readyReplicas" 0 (lookup "apps/v1" "Deployment" .Release.Namespace "slow") }}'`)))
	result, err := planAndApplyBundle(ctx, client, set)
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, []string{"first installed 1.0.0 deployed", "slow unfinished 1.0.0 failed", "last skipped"}, outcomesOf(result))

	planned, err := client.PlanBundle(t.Context(), set, release.BundleOptions{})
	require.NoError(t, err)
	h.releasePods(sandbox.Succeed)
	result, err = client.ApplyBundle(t.Context(), planned)
	require.NoError(t, err)
	assert.Equal(t, []string{"first unchanged 1.0.0 deployed", "slow installed 1.0.0 deployed", "last installed 1.0.0 deployed"}, outcomesOf(result))
	assert.Contains(t, replanned, "last")
	assert.Equal(t, "1", field(h.get("ConfigMap", "last"), "data", "saw"))

	statuses, err := client.BundleStatus(t.Context(), set)
	require.NoError(t, err)
	assert.Equal(t, []bool{true, true, true}, []bool{statuses[0].Ready, statuses[1].Ready, statuses[2].Ready})
	result, err = client.DeleteBundle(t.Context(), set)
	require.NoError(t, err)
	assert.Equal(t, []string{"first uninstalled", "slow uninstalled", "last uninstalled"}, outcomesOf(result))
}

func TestLibraryRollsABundleBack(t *testing.T) {
	t.Parallel()
	h, ctx := newHarness(t), t.Context()
	client := h.libraryClient(h.box.Config(), release.Options{})
	one := func(name, version string, more ...string) *skegv1.HelmRelease {
		return h.libraryRelease(name, version, append(more, configMapYAML(name, "version: v"+version))...)
	}
	pair := func(version string, more ...string) *bundle.Set {
		return h.librarySet(one("db", version), one("app", version, more...))
	}
	apply := func(set *bundle.Set) *release.Result {
		t.Helper()
		result, err := planAndApplyBundle(ctx, client, set)
		require.NoError(t, err)
		return result
	}
	apply(pair("1.0.0"))
	result, err := client.RollbackBundle(ctx, apply(pair("2.0.0")))
	require.NoError(t, err)
	assert.Equal(t, []string{"db rolled-back 1.0.0 deployed", "app rolled-back 1.0.0 deployed"}, outcomesOf(result))
	_, err = client.RollbackBundle(ctx, result)
	require.NoError(t, err)
	assert.Len(t, h.statuses("db"), 3, "what has gone back stays")

	// Another writer's revision is not undone, and makes the whole of an older plan stale.
	upgraded := apply(pair("2.0.0"))
	early, err := client.PlanBundle(ctx, pair("4.0.0"), release.BundleOptions{})
	require.NoError(t, err)
	require.NoError(t, planAndApply(ctx, client, one("app", "3.0.0")))
	result, err = client.ApplyBundle(ctx, early)
	require.ErrorIs(t, err, release.ErrStale)
	assert.Nil(t, result)
	result, err = client.RollbackBundle(ctx, upgraded)
	require.ErrorIs(t, err, release.ErrStale)
	assert.Equal(t, []string{"db rolled-back 1.0.0 deployed", "app upgraded 3.0.0 deployed"}, outcomesOf(result))
	assert.Contains(t, result.Releases[1].Error, "another writer's")
	_, err = planAndApplyBundle(ctx, client, pair("2.0.0"))
	assert.ErrorIs(t, err, release.ErrDowngrade)

	// A release that fails only once its dependency is upgraded takes that back too.
	result, err = planAndApplyBundle(ctx, client, pair("5.0.0", `{{ if eq (lookup "v1" "ConfigMap" .Release.Namespace "db").data.version "v5.0.0" }}{{ fail "too new" }}{{ end }}`))
	require.ErrorIs(t, err, release.ErrRender)
	assert.Equal(t, []string{"db rolled-back 1.0.0 deployed", "app failed 3.0.0 deployed"}, outcomesOf(result))

	// A rollback that fails does not keep the dependency from going back.
	apply(pair("6.0.0", podYAML("undo", sandbox.Fail, "helm.sh/hook: pre-rollback")))
	result, err = planAndApplyBundle(ctx, client, pair("7.0.0", podYAML("check", sandbox.Fail, "helm.sh/hook: post-upgrade")))
	require.ErrorContains(t, err, "the rollback did not succeed either")
	assert.NotErrorIs(t, err, release.ErrRolledBack)
	assert.Equal(t, []string{"db rolled-back 6.0.0 deployed", "app failed 6.0.0 failed"}, outcomesOf(result))
}

func TestABundlesRollbackLeavesWhatItAdopted(t *testing.T) {
	t.Parallel()
	h, ctx := newHarness(t), t.Context()
	client := h.libraryClient(h.box.Config(), release.Options{})
	_, err := planAndApplyBundle(ctx, client, h.librarySet(h.libraryRelease("db", "1.0.0", configMapYAML("db", ""))))
	require.NoError(t, err)

	h.apply(configMapYAML("handmade", "note: precious"))
	db := h.libraryRelease("db", "2.0.0", configMapYAML("db", ""), configMapYAML("handmade", ""), configMapYAML("added", ""))
	db.Spec.Adopt = skegv1.AdoptUnowned
	result, err := planAndApplyBundle(ctx, client, h.librarySet(db, h.libraryRelease("app", "1.0.0", podYAML("check", sandbox.Fail, "helm.sh/hook: post-install"))))
	require.ErrorIs(t, err, release.ErrFailed)
	assert.Equal(t, []string{"db rolled-back 1.0.0 deployed", "app failed 1.0.0 failed"}, outcomesOf(result))
	assert.False(t, h.exists("ConfigMap", "added"))
	assert.Equal(t, "precious", field(h.get("ConfigMap", "handmade"), "data", "note"))
}

func TestLibraryReportsAnyCauseOfACancellationOnce(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	client := h.libraryClient(h.box.Config(), release.Options{OnEvent: func(event release.Event) {
		if _, finished := event.(release.Finished); finished {
			// A slice, so comparing two with == panics.
			cancel(utilerrors.NewAggregate([]error{errors.New("shutting down")}))
		}
	}})
	chart, err := bundle.LoadChart(os.DirFS(h.writeChart("app", "1.0.0", templates(configMapYAML("of-{{ .Release.Name }}", "")))), ".")
	require.NoError(t, err)
	after := func(name string, dependencies ...skegv1.Dependency) bundle.Release {
		return bundle.Release{Chart: chart, HelmRelease: &skegv1.HelmRelease{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: skegv1.HelmReleaseSpec{DependsOn: dependencies}}}
	}
	base := skegv1.Dependency{Name: "base"}
	made, err := bundle.New(bundle.Definition{Releases: []bundle.Release{after("base"), after("left", base), after("right", base)}})
	require.NoError(t, err)
	set, err := made.Select(bundle.Selection{Namespace: h.namespace})
	require.NoError(t, err)

	result, err := planAndApplyBundle(ctx, client, set)
	require.EqualError(t, err, "shutting down\ncontext canceled")
	assert.Equal(t, []string{"base installed 1.0.0 deployed", "left skipped", "right skipped"}, outcomesOf(result))
}

func TestLibraryServesManyGoroutines(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	client := h.libraryClient(h.box.Config(), release.Options{})
	chart, err := bundle.LoadChart(os.DirFS(h.writeChart("app", "1.0.0", templates(configMapYAML("app", "tenant: {{ .Values.tenant }}")))), ".")
	require.NoError(t, err)
	made, err := bundle.New(bundle.Definition{Releases: []bundle.Release{{HelmRelease: &skegv1.HelmRelease{ObjectMeta: metav1.ObjectMeta{Name: "app"}}, Chart: chart}}})
	require.NoError(t, err)

	namespaces := []string{h.namespace, h.newNamespace(), h.newNamespace()}
	var group sync.WaitGroup
	for _, namespace := range namespaces {
		group.Go(func() {
			set, err := made.Select(bundle.Selection{Namespace: namespace, Values: map[string]any{"app": map[string]string{"tenant": namespace}}})
			if !assert.NoError(t, err) {
				return
			}
			if result, err := planAndApplyBundle(t.Context(), client, set); assert.NoError(t, err) {
				assert.Equal(t, plan.OutcomeInstalled, result.Releases[0].Outcome)
			}
		})
	}
	group.Wait()
	for _, namespace := range namespaces {
		assert.Equal(t, namespace, field(h.in(namespace).get("ConfigMap", "app"), "data", "tenant"))
	}
}
