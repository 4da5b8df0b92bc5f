package gitrepo

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/skeg-dev/skeg/internal/chart/source/fault"
	"github.com/skeg-dev/skeg/internal/chart/source/remote"
)

// Some hosts serve the smart protocol only to an agent whose name begins so.
const userAgent = "git/2.0 (skeg)"

type httpConnection struct {
	io.ReadCloser
	client  *http.Client
	service *url.URL
}

func connectHTTP(ctx context.Context, client *http.Client, repository *url.URL) (connection, error) {
	u := url.URL{Scheme: repository.Scheme, Host: repository.Host, Path: repository.Path + "/info/refs", RawQuery: "service=git-upload-pack"}
	//nolint:bodyclose // the connection closes it
	response, err := remote.Get(ctx, client, &u, http.Header{"User-Agent": {userAgent}, "Cache-Control": {"no-cache"}})
	if remote.NotFound(err) {
		return nil, fault.New(fault.ErrUnavailable, "there is no such repository: %w; check the URL, and for a private one chart.secretRef", err)
	} else if err != nil {
		return nil, err
	}
	u = *response.Request.URL // the repository may have moved
	u.Path = strings.TrimSuffix(u.Path, "info/refs") + "git-upload-pack"
	u.RawPath = ""
	u.RawQuery = ""
	return &httpConnection{response.Body, client, &u}, nil
}

func (c *httpConnection) send(ctx context.Context, request []byte) error {
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, c.service.String(), bytes.NewReader(request))
	if err != nil {
		return remote.WithoutURL(err)
	}
	r.Header.Set("User-Agent", userAgent)
	r.Header.Set("Content-Type", "application/x-git-upload-pack-request")
	r.Header.Set("Accept", "application/x-git-upload-pack-result")
	_ = c.Close()
	response, err := remote.Do(c.client, r) //nolint:bodyclose // the connection closes it
	if err != nil {
		return err
	}
	c.ReadCloser = response.Body
	return nil
}
