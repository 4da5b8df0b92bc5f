package source

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/skeg-dev/skeg/internal/chart/source/disk"
	"github.com/skeg-dev/skeg/internal/chart/source/fault"
	"github.com/skeg-dev/skeg/internal/chart/source/index"
	"github.com/skeg-dev/skeg/internal/chart/source/memo"
	"github.com/skeg-dev/skeg/internal/chart/source/remote"
)

// repositoryIndex is a downloaded index.yaml. The exported fields are kept on disk beside it.
type repositoryIndex struct {
	Sum                string
	ETag, LastModified string

	file     string
	charts   *index.Index
	versions *memo.Table[listedVersions] // of the charts that were asked for
}

func indexFile(r repository, sum string) string { return disk.Key(r.key, sum) + ".index" }

// loadIndex downloads the index, unless the server says that the copy on disk is current.
func (f *Fetcher) loadIndex(ctx context.Context, r repository, previous *repositoryIndex) (*repositoryIndex, error) {
	cached := f.cachedIndex(r, previous)
	header := http.Header{}
	if cached != nil && cached.ETag != "" {
		header.Set("If-None-Match", cached.ETag)
	} else if cached != nil && cached.LastModified != "" {
		header.Set("If-Modified-Since", cached.LastModified)
	}
	response, err := remote.Get(ctx, r.client, r.url.JoinPath("index.yaml"), header)
	if remote.NotFound(err) {
		return nil, fault.New(fault.ErrUnavailable, "there is no index.yaml: %w; check the repository's URL", err)
	} else if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotModified && cached != nil {
		return cached, nil
	}
	x, err := f.saveIndex(r, response)
	if err != nil {
		return nil, err
	}
	if cached != nil && cached.file != x.file {
		f.cache.Remove(cached.file)
	}
	f.options.Logger.Debug("downloaded index", "repository", remote.Redact(r.url.String()))
	return x, nil
}

func (f *Fetcher) saveIndex(r repository, response *http.Response) (*repositoryIndex, error) {
	draft, err := f.cache.Draft(func(w io.Writer) error {
		return remote.Copy(w, response.Body, response.ContentLength, maxIndexSize)
	})
	if err != nil {
		return nil, fmt.Errorf("download index.yaml: %w", err)
	}
	defer draft.Discard()
	x := &repositoryIndex{
		Sum: draft.Sum, file: indexFile(r, draft.Sum),
		ETag: response.Header.Get("ETag"), LastModified: lastModified(response.Header),
	}
	if err := f.scan(x, draft.Reader()); err != nil {
		// A maintenance page is an outage too.
		return nil, fault.New(fault.ErrUnavailable, "read index.yaml: %w; check the repository's URL", err)
	}
	if err := draft.Keep(x.file); err != nil {
		return nil, err
	}
	return x, disk.Save(f.cache, r.key+".repository", x)
}

// lastModified ignores a time in the second of the response: the file may change again within it.
func lastModified(header http.Header) string {
	modified, err := http.ParseTime(header.Get("Last-Modified"))
	if sent, _ := http.ParseTime(header.Get("Date")); err != nil || !sent.After(modified) {
		return ""
	}
	return header.Get("Last-Modified")
}

// cachedIndex returns the copy on disk, which another process may have put there, or nil.
func (f *Fetcher) cachedIndex(r repository, previous *repositoryIndex) *repositoryIndex {
	x, ok := disk.Load[repositoryIndex](f.cache, r.key+".repository")
	if x.file = indexFile(r, x.Sum); !ok || !f.cache.Touch(x.file) {
		return nil
	}
	if previous != nil && previous.Sum == x.Sum {
		x.charts = previous.charts
		x.versions = previous.versions
		return &x
	}
	file, err := os.Open(f.cache.Path(x.file))
	if err != nil {
		return nil
	}
	defer file.Close()
	sum := sha256.New()
	size, err := io.Copy(sum, file)
	if err != nil || hex.EncodeToString(sum.Sum(nil)) != x.Sum {
		return nil
	}
	if f.scan(&x, io.NewSectionReader(file, 0, size)) != nil {
		return nil
	}
	return &x
}

func (f *Fetcher) scan(x *repositoryIndex, file *io.SectionReader) (err error) {
	x.versions = memo.New[listedVersions](rememberedListings, f.options.now)
	x.charts, err = index.Scan(file)
	return err
}

func (f *Fetcher) readEntries(x *repositoryIndex, name string) ([]index.Entry, error) {
	file, err := os.Open(f.cache.Path(x.file))
	if err != nil {
		return nil, fault.New(fault.ErrDamaged, "read the cached index: %w", err)
	}
	defer file.Close()
	entries, err := x.charts.Entries(file, name)
	if errors.Is(err, fault.ErrDamaged) {
		f.cache.Remove(x.file)
	}
	if err != nil {
		return nil, fmt.Errorf("read index.yaml: %w", err)
	}
	return entries, nil
}
