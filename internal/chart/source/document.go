package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"time"

	"github.com/skeg-dev/skeg/internal/chart/source/chartfs"
	"github.com/skeg-dev/skeg/internal/chart/source/remote"
)

const (
	maxDocumentSize = 4 << 20
	documentTimeout = 30 * time.Second
)

// Download reads a document of values from the web. It sends no login but the URL's own.
func (f *Fetcher) Download(ctx context.Context, address string) ([]byte, error) {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || (u.Scheme != "https" && u.Scheme != "http") {
		return nil, fmt.Errorf("%q is not an http or https URL", remote.Redact(address))
	}
	if err := f.Permit(u); err != nil {
		return nil, err
	}
	data, err := f.download(ctx, u)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", remote.Redact(address), err)
	}
	return data, nil
}

func (f *Fetcher) download(ctx context.Context, u *url.URL) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, documentTimeout)
	defer cancel()
	shared, err := (&job{Fetcher: f, options: f.options}).client(ctx, new(credentials).fromSecret(u))
	if err != nil {
		return nil, err
	}
	// Whoever names the URL gets to see the answer, so a redirect may not lead out of the allowed sources.
	client := *shared
	client.CheckRedirect = func(r *http.Request, via []*http.Request) error {
		return errors.Join(f.Permit(r.URL), shared.CheckRedirect(r, via))
	}
	response, err := remote.Get(ctx, &client, u, nil)
	if remote.Refused(err) {
		return nil, errors.New("access was refused; put the document in a Secret instead")
	}
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var data bytes.Buffer
	err = remote.Copy(&data, response.Body, response.ContentLength, maxDocumentSize)
	return data.Bytes(), err
}

// Beside reads a file by its path from a fetched chart's folder. In git it may be anywhere in the chart's commit.
// The error wraps fs.ErrNotExist if there is no such file.
func (f *Fetcher) Beside(ctx context.Context, request Request, chart *Chart, name string) ([]byte, error) {
	if chart.Commit == "" {
		files, err := chart.Files()
		if data, found := chartfs.Files(files).Get(name); found || err != nil {
			return data, err
		}
		return nil, fmt.Errorf("%s in the chart: %w", name, fs.ErrNotExist)
	}
	if name = path.Join(gitPath(request.Chart), name); !fs.ValidPath(name) {
		return nil, invalid("%s leaves the repository; give a path inside it", name)
	}
	j, err := f.newJob(request)
	if err != nil {
		return nil, err
	}
	mirror, err := j.mirror(ctx, j.credentials.home)
	if err != nil {
		return nil, err
	}
	if _, err := j.fetchCommit(ctx, mirror, chart.Commit); err != nil {
		return nil, err
	}
	checkout, err := j.checkOut(ctx, mirror, chart.Commit)
	if err != nil {
		return nil, err
	}
	defer checkout.Close()
	if name, err = chartfs.Resolve(checkout, name); err != nil {
		return nil, err
	}
	file, err := checkout.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var data bytes.Buffer
	err = remote.Copy(&data, file, 0, maxDocumentSize)
	return data.Bytes(), err
}
