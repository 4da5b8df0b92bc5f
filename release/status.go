package release

import (
	"context"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/bundle"
	"github.com/skeg-dev/skeg/internal/engine/batch"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/health"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// Status is what is there of a release.
type Status struct {
	// Namespace and Name are those of the HelmRelease.
	Namespace, Name string
	// Ready says that the latest revision is deployed and its objects work. Otherwise Message names the object and the cause.
	Ready   bool
	Message string
	// Latest is nil when the release is not installed.
	Latest  *v1.Revision
	Objects []ObjectHealth
}

// Object names a Kubernetes object. Namespace is empty for a cluster-wide one.
type Object struct {
	Group, Kind, Namespace, Name string
}

// String gives Kind/namespace/name, or Kind/name.
func (o Object) String() string { return manifest.ID(o).String() }

// ObjectHealth is how one object is doing.
type ObjectHealth struct {
	Object Object
	Health Health
	// Message gives the cause of any trouble.
	Message string
}

// Health is the state of an object.
type Health string

// States of an object.
const (
	HealthReady Health = "Ready"
	// HealthProgressing may still become Ready.
	HealthProgressing Health = "Progressing"
	// HealthBroken has a known fault, and may become Ready once that is put right.
	HealthBroken Health = "Broken"
	// HealthFailed does not become Ready without a change.
	HealthFailed  Health = "Failed"
	HealthMissing Health = "Missing"
)

func healthOf(verdicts []health.Result) []ObjectHealth {
	var objects []ObjectHealth
	for _, verdict := range verdicts {
		objects = append(objects, ObjectHealth{Object: Object(verdict.Object), Health: Health(verdict.State), Message: verdict.Message})
	}
	return objects
}

// Status reads a release's latest revision and the health of its objects. It needs no chart or values.
func (c *Client) Status(ctx context.Context, release *v1.HelmRelease) (*Status, error) {
	if err := checkNamed(release); err != nil {
		return nil, err
	}
	found, err := c.planner.Engine.Status(ctx, release)
	if err != nil {
		return nil, publicError(ctx, batch.About(input.Release{Object: release}, err))
	}
	status := &Status{Namespace: release.Namespace, Name: release.Name, Latest: found.Latest, Objects: healthOf(found.Objects)}
	// A resource's own status may be old, so only the cluster counts.
	status.Ready, status.Message = found.Readiness(&v1.HelmRelease{})
	return status, nil
}

// BundleStatus is [Client.Status] for each release of a bundle.
func (c *Client) BundleStatus(ctx context.Context, set *bundle.Set) ([]*Status, error) {
	releases, err := releasesOf(set)
	if err != nil {
		return nil, err
	}
	return cluster.Each(ctx, releases, func(declared input.Release) (*Status, error) { return c.Status(ctx, declared.Object) })
}
