package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/source/disk"
	"github.com/skeg-dev/skeg/internal/chart/source/fault"
	"github.com/skeg-dev/skeg/internal/chart/source/gitrepo"
	"github.com/skeg-dev/skeg/internal/chart/source/memo"
	"github.com/skeg-dev/skeg/internal/chart/source/oci"
)

// ErrInvalid marks errors that retrying cannot help until the spec changes.
var ErrInvalid = fault.ErrInvalid

// Defaults of Options.
const (
	DefaultGitTimeout      = 20 * time.Second
	DefaultGitPollInterval = 5 * time.Minute
)

// Limits. docs/limits.md lists them too.
const (
	maxIndexSize     = 256 << 20
	maxArchiveSize   = 50 << 20
	maxSignatureSize = 1 << 20
	maxCacheSize     = 4 << 30

	rememberedCharts   = 16384
	rememberedListings = 4096
	rememberedServers  = 512
	concurrentUnpacks  = 4
)

// Options configure a Fetcher.
type Options struct {
	// CacheDir may be shared by several processes. Default: the user's cache folder.
	CacheDir string
	// GitTimeout limits each exchange with a git server.
	GitTimeout time.Duration
	// GitPollInterval is how old the knowledge of a git repository's branches and tags may be.
	GitPollInterval time.Duration
	// SkipDependencies uses only the subcharts that are in charts/.
	SkipDependencies bool
	// UserCredentials uses the person's Helm repositories and registry logins, SSH agent and known hosts.
	UserCredentials bool
	// DockerConfig uses the Docker configuration, and runs its credential helpers.
	DockerConfig bool
	// AllowedSources lists the starts of the only URLs that may be used. With none, any may.
	AllowedSources []string
	Logger         *slog.Logger

	now func() time.Time
}

// Request asks for one chart.
type Request struct {
	Chart v1.Chart
	// BaseDir is the folder of the declaring file. If it is empty, local paths are refused.
	BaseDir string
	// Credentials and VerifyKeys are the data of the Secrets chart.secretRef and chart.verify.secretRef.
	Credentials, VerifyKeys map[string][]byte
	// MaxAge is how old an index or a tag list may be; git uses GitPollInterval instead.
	// With zero, each source is checked once in the Fetcher's life, git too.
	MaxAge time.Duration
	// Repositories is a repositories.yaml of the operator's own. Unlike a Secret's, it may name files.
	Repositories []byte
	// Tenant withholds every login but those in Credentials.
	Tenant bool
}

// Fetcher fetches and caches charts. It is safe for concurrent use.
type Fetcher struct {
	options Options
	allowed allowList
	cache   *disk.Cache
	unpacks chan struct{} // bounds the charts that are in memory at once

	refreshedAll atomic.Pointer[time.Time]
	refreshed    *lru.Cache[string, time.Time] // by source URL

	answers   *memo.Table[*answer]
	contents  *memo.Table[content]
	clients   *memo.Table[*http.Client]
	indexes   *memo.Table[*repositoryIndex]
	sessions  *memo.Table[*oci.Session]
	tags      *memo.Table[[]string]
	manifests *memo.Table[string] // digests, by tag
	refs      *memo.Table[gitrepo.Refs]
	commits   *memo.Table[string] // full hashes of what the mirrors have
}

// New returns a Fetcher. It touches no disk until a chart needs it.
func New(options Options) (*Fetcher, error) {
	if options.GitTimeout < 0 || options.GitPollInterval < 0 {
		return nil, errors.New("--git-timeout and --git-poll-interval cannot be negative")
	}
	options.GitTimeout = cmp.Or(options.GitTimeout, DefaultGitTimeout)
	options.GitPollInterval = cmp.Or(options.GitPollInterval, DefaultGitPollInterval)
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	if options.now == nil {
		options.now = time.Now
	}
	allowed, err := parseAllowList(options.AllowedSources)
	if err != nil {
		return nil, err
	}
	refreshed, err := lru.New[string, time.Time](rememberedListings)
	if err != nil {
		return nil, fmt.Errorf("create the chart cache: %w", err)
	}
	return &Fetcher{
		options:   options,
		allowed:   allowed,
		cache:     disk.New(options.CacheDir, maxCacheSize),
		unpacks:   make(chan struct{}, concurrentUnpacks),
		refreshed: refreshed,
		answers:   memo.New[*answer](rememberedCharts, options.now),
		contents:  memo.New[content](rememberedCharts, options.now),
		clients:   memo.New[*http.Client](rememberedServers, options.now),
		indexes:   memo.New[*repositoryIndex](rememberedServers, options.now),
		sessions:  memo.New[*oci.Session](rememberedServers, options.now),
		tags:      memo.New[[]string](rememberedListings, options.now),
		manifests: memo.New[string](rememberedCharts, options.now),
		refs:      memo.New[gitrepo.Refs](rememberedListings, options.now),
		commits:   memo.New[string](rememberedListings, options.now),
	}, nil
}

// Fetch returns the chart that the request names now. While its source is down, it returns the
// last good answer with Stale set. A local chart is read anew each time.
func (f *Fetcher) Fetch(ctx context.Context, request Request) (*Chart, error) {
	if err := validate(request); err != nil {
		return nil, err
	}
	fetch := f.fetchRemote
	if isLocal(request.Chart) {
		fetch = f.fetchLocal
	}
	chart, err := fetch(ctx, request)
	if err != nil {
		return nil, fmt.Errorf("fetch %s: %w", describe(request.Chart), err)
	}
	return chart, nil
}

// optionsFor returns the options that hold for one request.
func (f *Fetcher) optionsFor(request Request) Options {
	options := f.options
	if request.Tenant {
		options.UserCredentials = false
		options.DockerConfig = false
	}
	return options
}

// Refresh makes the next Fetch of every source ask it again. Repeated calls fold into one.
func (f *Fetcher) Refresh() {
	now := f.options.now()
	f.refreshedAll.Store(&now)
}

// RefreshChart is Refresh for one chart's source, and for the dependencies of the charts there.
func (f *Fetcher) RefreshChart(chart v1.Chart) {
	if evicted := f.refreshed.Add(sourceURL(chart), f.options.now()); evicted {
		f.Refresh() // covers the request that was just forgotten
	}
}

// notBefore is when a refresh of the chart was last asked for.
func (f *Fetcher) notBefore(chart v1.Chart) time.Time {
	one, _ := f.refreshed.Get(sourceURL(chart))
	if all := f.refreshedAll.Load(); all != nil && all.After(one) {
		return *all
	}
	return one
}

func sourceURL(chart v1.Chart) string {
	return strings.TrimRight(cmp.Or(chart.Git, chart.Repository), "/")
}
