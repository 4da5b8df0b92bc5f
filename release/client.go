package release

import (
	"cmp"
	"errors"
	"log/slog"
	"time"

	"k8s.io/client-go/rest"

	"github.com/skeg-dev/skeg/internal/chart/source"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/batch"
)

// A client that lives long sees new chart versions this soon.
const indexAge = time.Minute

// Options configure a [Client]. The zero value works.
type Options struct {
	// BaseDir is the folder that chart.path and fileRef are relative to. Default: the working directory.
	BaseDir string
	// CacheDir holds fetched charts. Default: skeg in the user's cache folder. A bundle needs none.
	CacheDir string
	// BackupDir is where a CRD and its objects are saved before the CRD is changed or deleted, or a bundle is upgraded.
	// Default: skeg/backups in the user's configuration folder.
	BackupDir string
	// Logger gets each operation and backup at level Info, each object at Debug, and failures at Error. Default: none.
	Logger *slog.Logger
	// OnEvent hears how operations are going. The events of one call come one at a time, and none after it has returned.
	// The work waits for OnEvent. It is called on goroutines of the library, so a panic in it ends the program.
	OnEvent func(Event)
}

// Client plans and applies releases on one cluster. It is safe for concurrent use.
type Client struct {
	planner batch.Planner
	options Options
}

// New returns a client for a cluster. It sends no request.
func New(config *rest.Config, options Options) (*Client, error) {
	if config == nil {
		return nil, errors.New("there is no rest.Config")
	}
	options.BaseDir = cmp.Or(options.BaseDir, ".")
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	charts, err := source.New(source.Options{CacheDir: options.CacheDir, Logger: options.Logger})
	if err != nil {
		return nil, err
	}
	releases, err := engine.New(config, engine.Options{Charts: charts, BackupDir: options.BackupDir})
	if err != nil {
		return nil, err
	}
	return &Client{planner: batch.Planner{Engine: releases, MaxAge: indexAge}, options: options}, nil
}
