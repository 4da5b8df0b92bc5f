// Package status reads what is there of a release: its revisions, and the health of its objects, pods and hooks.
// It makes no plan, needs no chart and writes nothing. Secrets are hidden in all its verdicts and descriptions.
package status

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
	"github.com/skeg-dev/skeg/internal/engine/secrecy"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/health"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/redact"
)

// Source is what a [Reader] reads from.
type Source struct {
	Resource *v1.HelmRelease
	Stored   *storage.Release
	// Client and APIs are those of the cluster that the release is in.
	Client *cluster.Client
	APIs   *cluster.APIs
	// Rules runs spec.healthChecks.
	Rules health.Rules
	// Logs lets [Tree.Logs] read containers' logs.
	Logs bool
}

// Reader answers questions about one release.
type Reader struct {
	source  Source
	secrecy secrecy.Stored
	secrets *redact.Redactor
}

// NewReader returns a reader that knows the release's secrets. It sends no request.
func NewReader(source Source) *Reader {
	stored := secrecy.Stored{Release: source.Stored, Held: source.Stored.State.Held, Spec: source.Resource.Spec}
	secrets := &redact.Redactor{}
	stored.Learn(secrets)
	return &Reader{source: source, secrecy: stored, secrets: secrets}
}

// Status is what is there of a release.
type Status struct {
	Identity helmrelease.Identity
	Stored   storage.Snapshot
	// Latest is nil when the release is not installed.
	Latest *v1.Revision
	// Objects has a verdict on each object of the live revision.
	Objects []health.Result
	// Held lists the generated values.
	Held []stablevalues.Entry
}

// Status returns the latest revision and the health of the release's objects.
func (r *Reader) Status(ctx context.Context) (*Status, error) {
	status, _, err := r.status(ctx)
	return status, err
}

func (r *Reader) status(ctx context.Context) (*Status, []Observation, error) {
	stored := r.source.Stored
	resource := r.source.Resource
	status := &Status{Identity: helmrelease.Installed(resource), Stored: stored.Snapshot, Held: stored.State.Held.Entries()}
	for _, entry := range status.Held {
		for i, to := range entry.Destinations {
			entry.Destinations[i].Name = r.secrets.Name(to.Name)
		}
	}
	if stored.Latest == nil {
		return status, nil, nil
	}
	status.Identity.TargetNamespace = stored.Latest.Namespace
	status.Latest = new(r.entry(stored.Latest))
	examiner := health.Examiner{
		Client: r.source.Client, Secrets: r.secrets, Patience: helmrelease.Timeout(resource), Checks: resource.Spec.HealthChecks,
		Rules: r.source.Rules,
	}
	observations, err := cluster.Each(ctx, stored.Live().Contents.Objects, func(object manifest.Object) (Observation, error) {
		return Observe(ctx, examiner, object)
	})
	for _, seen := range observations {
		status.Objects = append(status.Objects, seen.Verdict.HidingNames(r.secrets))
	}
	return status, observations, err
}

// Observation is one of a release's objects as the cluster has it.
type Observation struct {
	ID manifest.ID
	// Live is nil if the object is missing or unreadable.
	Live       *unstructured.Unstructured
	Unreadable bool
	Verdict    health.Result
}

// Observe reads an object with the examiner's client and judges its health. One that the server does not give is Broken.
func Observe(ctx context.Context, examiner health.Examiner, object manifest.Object) (Observation, error) {
	id := object.ID()
	live, _, err := examiner.Client.Find(ctx, id, object.GroupVersionKind().Version)
	if cluster.IsTransient(err) || cluster.IsAPIError(err) {
		message := "it cannot be read: " + examiner.Secrets.Text(err.Error())
		return Observation{ID: id, Unreadable: true, Verdict: health.Result{Object: id, State: health.Broken, Message: message}}, nil
	}
	if err != nil {
		return Observation{}, fmt.Errorf("read %s: %w", id, err)
	}
	// The verdict is on this version, so the cache must not record one that a later read returns.
	return Observation{ID: id, Live: live, Verdict: examiner.Examine(cluster.WithReadCache(ctx, nil), object, live)}, nil
}
