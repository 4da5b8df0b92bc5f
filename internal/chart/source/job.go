package source

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/source/fault"
	"github.com/skeg-dev/skeg/internal/chart/source/memo"
	"github.com/skeg-dev/skeg/internal/chart/source/remote"
)

// job resolves one request, with its dependencies, on one goroutine. Loads that it starts may
// outlive it, and must leave its basis alone.
type job struct {
	*Fetcher
	basis
	// options hide the Fetcher's.
	options     Options
	request     Request
	credentials *credentials
	began       time.Time
	notBefore   time.Time
}

func (f *Fetcher) newJob(request Request) (*job, error) {
	options := f.optionsFor(request)
	credentials, err := readCredentials(request, options)
	if err != nil {
		return nil, err
	}
	return &job{
		Fetcher: f, options: options, request: request, credentials: credentials,
		began: f.options.now(), notBefore: f.notBefore(request.Chart),
	}, nil
}

// fromRepository fetches a packaged chart: the request's own, or a dependency.
func (j *job) fromRepository(ctx context.Context, chart v1.Chart) (content, error) {
	u, err := parseRepository(chart.Repository)
	if err != nil {
		return content{}, invalid("%w", err)
	}
	if err := j.permitRepository(u, chart.Name); err != nil {
		return content{}, err
	}
	want, err := parseWanted(chart.Version)
	if err != nil {
		return content{}, err
	}
	return fetcherFor(u.Scheme)(j, ctx, u, chart, want)
}

// fetcherFor returns what fetches charts from repositories with a URL scheme, or nil if nothing does.
func fetcherFor(scheme string) func(*job, context.Context, *url.URL, v1.Chart, wanted) (content, error) {
	switch scheme {
	case "https", "http":
		return (*job).fromIndex
	case "oci":
		return (*job).fromRegistry
	}
	return nil
}

// client shares connections, and a server's request for a pause, among all who have the same access.
func (j *job) client(ctx context.Context, access remote.Access) (*http.Client, error) {
	got, err := j.clients.Get(ctx, memo.Query[*http.Client]{
		Key: fingerprint(access),
		Load: func(context.Context, *http.Client) (*http.Client, error) {
			return remote.NewClient(access, j.options.now)
		},
	})
	return got.Value, err
}

// consult looks something up in a listing that changes over time, and notes the listing's age
// in oldest. If a remembered listing lacks it, the source is asked once more.
func consult[L, R any](ctx context.Context, j *job, table *memo.Table[L], query memo.Query[L], oldest *time.Time,
	find func(L) (R, error),
) (found R, err error) {
	query.NotBefore = j.notBefore
	for doubted := false; ; doubted = true {
		listing, err := table.Get(ctx, query)
		if err != nil {
			return found, err
		}
		found, err = find(listing.Value)
		missing := errors.Is(err, fault.ErrMissing)
		if listing.Stale != nil && (missing || errors.Is(err, fault.ErrDamaged)) {
			return found, listing.Stale
		}
		if missing && !doubted && listing.Checked.Before(j.began) {
			table.Doubt(query.Key)
			continue
		}
		if oldest.IsZero() || listing.Checked.Before(*oldest) {
			*oldest = listing.Checked
		}
		j.stale = cmp.Or(j.stale, listing.Stale)
		return found, err
	}
}
