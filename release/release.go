// Package release plans and applies Helm releases from a Go program, with the engine that the skeg
// operator and command line use. It needs no operator and no CRD.
//
// Helm's libraries write warnings to the standard logger, and one of them quotes the values that it could not
// merge. A program that handles secret values should discard that logger's output.
package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/client-go/rest"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/history"
	"github.com/skeg-dev/skeg/internal/input"
	"github.com/skeg-dev/skeg/internal/source"
	"github.com/skeg-dev/skeg/plan"
)

// A client that lives long sees new chart versions this soon.
const indexAge = time.Minute

// Errors that [Client.Apply] returns before it has written anything.
var (
	// ErrBlocked says that the plan has a finding of severity error.
	ErrBlocked = engine.ErrBlocked
	// ErrManaged says that an operator manages the release, and it is not suspended.
	ErrManaged = engine.ErrManaged
	// ErrStale says that the release changed after the plan was made.
	ErrStale = history.ErrStale
	// ErrLocked says that another process was working on the release when the plan was made.
	ErrLocked = history.ErrLocked
)

// Options configure a [Client]. The zero value works.
type Options struct {
	// BaseDir is the folder that chart.path and fileRef are relative to. Default: the working directory.
	BaseDir string
	// CacheDir holds fetched charts. Default: skeg in the user's cache folder.
	CacheDir string
	// BackupDir is where a CRD and its objects are saved before the CRD is changed or deleted.
	// Default: skeg/backups in the user's configuration folder.
	BackupDir string
}

// Client plans and applies releases on one cluster. It is safe for concurrent use.
type Client struct {
	engine  *engine.Engine
	baseDir string
}

// New returns a client for a cluster. It sends no request.
func New(config *rest.Config, options Options) (*Client, error) {
	charts, err := source.New(source.Options{CacheDir: options.CacheDir})
	if err != nil {
		return nil, err
	}
	releases, err := engine.New(config, engine.Options{Charts: charts, BackupDir: options.BackupDir})
	if err != nil {
		return nil, err
	}
	return &Client{engine: releases, baseDir: cmp.Or(options.BaseDir, ".")}, nil
}

// Plan is what would happen to a release. Editing its fields does not change what [Client.Apply] does.
type Plan struct {
	plan.Release
	planned *engine.Plan
}

func public(planned *engine.Plan, err error) (*Plan, error) {
	if err != nil {
		return nil, err
	}
	return &Plan{Release: planned.Release, planned: planned}, nil
}

// Plan works out how to bring a release to its declared state: by an install, an upgrade, a repair,
// or by finishing an operation that was interrupted. It writes nothing.
func (c *Client) Plan(ctx context.Context, release *v1.HelmRelease) (*Plan, error) {
	if err := input.Validate(release); err != nil {
		return nil, err
	}
	if release.Namespace == "" {
		return nil, fmt.Errorf("the HelmRelease %s has no namespace; set metadata.namespace", release.Name)
	}
	inputs, err := c.engine.Resolve(ctx, input.Release{Object: release, Dir: c.baseDir}, indexAge)
	if err != nil {
		return nil, err
	}
	return public(c.engine.Plan(ctx, inputs, engine.PlanOptions{}))
}

// PlanRollback plans the way back to a revision, or with 0 to the latest that succeeded before the present one.
func (c *Client) PlanRollback(ctx context.Context, release *v1.HelmRelease, revision int) (*Plan, error) {
	return public(c.engine.PlanRollback(ctx, release, revision))
}

// PlanDelete plans an uninstall. It needs no chart or values.
func (c *Client) PlanDelete(ctx context.Context, release *v1.HelmRelease) (*Plan, error) {
	return public(c.engine.PlanUninstall(ctx, release, engine.Provided{}))
}

// Apply carries out exactly the plan, and returns when it has succeeded or failed.
// If ctx ends first it stops writing, and the release's next plan is to finish the operation.
func (c *Client) Apply(ctx context.Context, p *Plan) error {
	if p == nil || p.planned == nil {
		return errors.New("the plan was not made by a Client")
	}
	return c.engine.Apply(ctx, p.planned, engine.Progress{})
}
