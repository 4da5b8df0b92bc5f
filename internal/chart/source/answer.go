package source

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/source/chartfs"
	"github.com/skeg-dev/skeg/internal/chart/source/disk"
	"github.com/skeg-dev/skeg/internal/chart/source/fault"
	"github.com/skeg-dev/skeg/internal/chart/source/memo"
)

// stalePoll is how soon to ask again about a git repository that is down.
const stalePoll = 30 * time.Second

// answer is what a request came to. The exported fields are kept on disk, for an outage that
// outlasts the process.
type answer struct {
	Content content
	Commit  string

	basis
}

// basis is what an answer rests on.
type basis struct {
	listed, polled time.Time // of the oldest index or tag list, and of the git references; zero if none was used
	stale          error
	assembled      bool // from a git checkout, by this process, with these remote dependencies
	dependencies   []fetchedDependency
}

func (f *Fetcher) fetchRemote(ctx context.Context, request Request) (*Chart, error) {
	got, err := f.answer(ctx, request, f.notBefore(request.Chart), false)
	if err != nil {
		return nil, err
	}
	chart := got.Content.chart()
	chart.Commit = got.Commit
	chart.files = func() (chartfs.Files, error) { return f.filesOf(context.WithoutCancel(ctx), request, got.Content) }
	if got.stale != nil {
		chart.Stale = fmt.Errorf("fetch %s: %w", describe(request.Chart), got.stale)
	}
	if request.Chart.Git != "" {
		chart.NextPoll = f.nextPoll(got)
	}
	return chart, nil
}

func (f *Fetcher) nextPoll(a *answer) time.Duration {
	interval := f.options.GitPollInterval
	switch {
	case a.stale != nil:
		return min(interval, stalePoll)
	case a.polled.IsZero():
		return interval
	}
	return max(interval-f.options.now().Sub(a.polled), min(interval, time.Second))
}

// answer resolves a request, or remembers what it came to. With needFiles it makes sure that the
// files are still in the cache.
func (f *Fetcher) answer(ctx context.Context, request Request, notBefore time.Time, needFiles bool) (*answer, error) {
	key := f.requestKey(request)
	got, err := f.answers.Get(ctx, memo.Query[*answer]{
		Key: key, NotBefore: notBefore, ForgetFailure: true,
		Usable: func(a *answer) bool { return f.current(a, request.MaxAge) && (!needFiles || f.stored(a.Content)) },
		Load: func(ctx context.Context, previous *answer) (*answer, error) {
			return f.resolve(ctx, request, key+".answer", previous)
		},
	})
	if err != nil {
		return nil, err
	}
	// The table's own stale answer has lost its files, but a release that is up to date needs none.
	a := *got.Value
	a.stale = cmp.Or(got.Stale, a.stale)
	return &a, nil
}

func (f *Fetcher) current(a *answer, maxAge time.Duration) bool {
	young := func(t time.Time, limit time.Duration) bool { return t.IsZero() || f.options.now().Sub(t) < limit }
	return a.stale == nil && (maxAge == 0 || young(a.listed, maxAge) && young(a.polled, f.options.GitPollInterval))
}

// resolve asks the source, and falls back on the record of its last good answer.
func (f *Fetcher) resolve(ctx context.Context, request Request, record string, previous *answer) (*answer, error) {
	a, err := f.ask(ctx, request, previous)
	if errors.Is(err, fault.ErrDamaged) {
		f.options.Logger.Warn("repairing the chart cache", "error", err)
		a, err = f.ask(ctx, request, nil)
	}
	last, recorded := disk.Load[answer](f.cache, record)
	switch {
	case err == nil && (last.Content != a.Content || last.Commit != a.Commit):
		return a, disk.Save(f.cache, record, a)
	case err == nil:
		return a, nil
	case !errors.Is(err, fault.ErrUnavailable):
		f.cache.Remove(record) // an outage must not bring back what the source has refused
	case recorded && f.stored(last.Content):
		last.stale = err
		return &last, nil
	}
	return nil, err
}

func (f *Fetcher) ask(ctx context.Context, request Request, previous *answer) (*answer, error) {
	j, err := f.newJob(request)
	if err != nil {
		return nil, err
	}
	a := &answer{}
	if request.Chart.Git != "" {
		*a, err = j.fromGit(ctx, previous)
	} else {
		a.Content, err = j.fromRepository(ctx, request.Chart)
	}
	a.basis = j.basis
	return a, err
}

// filesOf reads a chart's files, and fetches them again if the cache has lost them.
func (f *Fetcher) filesOf(ctx context.Context, request Request, c content) (chartfs.Files, error) {
	files, lost := f.readFiles(c)
	if lost == nil {
		return files, nil
	}
	a, err := f.answer(ctx, request, f.notBefore(request.Chart), true)
	switch {
	case err == nil && a.Content.ContentDigest != c.ContentDigest:
		err = errors.New("the source has a newer chart by now; try again")
	case err == nil:
		if files, err = f.readFiles(a.Content); err == nil {
			return files, nil
		}
		err = cmp.Or(a.stale, err)
	}
	return nil, fmt.Errorf("%w: fetch %s again: %w", lost, describe(request.Chart), err)
}

// requestKey covers all that can change an answer, or the right to it.
func (f *Fetcher) requestKey(r Request) string {
	c := r.Chart
	c.SecretRef = nil
	c.Verify = nil // the Secrets count by their data, not by their names
	o := f.optionsFor(r)
	return disk.Key(fingerprint(c), fingerprintData(r.Credentials), trust(r.Chart, r.VerifyKeys),
		fingerprint([]bool{o.SkipDependencies, o.UserCredentials, o.DockerConfig, r.Tenant}), fingerprint(f.allowed), string(r.Repositories))
}

// trust identifies the signature check that a chart must pass.
func trust(c v1.Chart, keys map[string][]byte) string {
	if c.Verify == nil {
		return ""
	}
	return disk.Key(string(c.Verify.Provider), fingerprintData(keys))
}

func fingerprintData(data map[string][]byte) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(data)) {
		parts = append(parts, key, string(data[key]))
	}
	return disk.Key(parts...)
}

func fingerprint[T any](value T) string {
	data, _ := json.Marshal(value) // only plain data is passed
	return disk.Key(string(data))
}
