package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/skeg-dev/skeg/internal/limit"
)

// StatusError is an answer that refuses a request. It leaves out the server's own words, which
// may repeat a credential.
type StatusError struct {
	Code int
	// WithLogin says that the request had credentials.
	WithLogin bool
}

func (e StatusError) Error() string {
	switch {
	case !Refused(e):
		return "the server answered " + statusText(e.Code)
	case e.WithLogin:
		return fmt.Sprintf("access was refused (%s) although a login was sent; check that it is current and may read this, "+
			"and correct it in the chart.secretRef Secret or where else it comes from", statusText(e.Code))
	}
	return fmt.Sprintf("access was refused (%s) and there is no login for this host; name a Secret with one in chart.secretRef",
		statusText(e.Code))
}

func statusText(code int) string {
	return strings.TrimSpace(fmt.Sprintf("%d %s", code, http.StatusText(code)))
}

// NotFound reports whether err is a 404.
func NotFound(err error) bool { return statusOf(err) == http.StatusNotFound }

// Refused reports whether err is a 401 or a 403.
func Refused(err error) bool {
	return statusOf(err) == http.StatusUnauthorized || statusOf(err) == http.StatusForbidden
}

func statusOf(err error) int {
	status, _ := errors.AsType[StatusError](err)
	return status.Code
}

// Get is Do for a GET request.
func Get(ctx context.Context, client *http.Client, u *url.URL, header http.Header) (*http.Response, error) {
	if header == nil {
		header = http.Header{}
	}
	return Do(client, (&http.Request{Method: http.MethodGet, URL: u, Header: header}).WithContext(ctx))
}

// Do sends a request. Any status but 200 and 304 is an error.
func Do(client *http.Client, r *http.Request) (*http.Response, error) {
	response, err := client.Do(r)
	if err != nil {
		return nil, WithoutURL(err)
	}
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusNotModified {
		_ = response.Body.Close()
		return nil, StatusError{Code: response.StatusCode, WithLogin: response.Request.Header.Get("Authorization") != ""}
	}
	return response, nil
}

// WithoutURL drops the URL that net/http puts in its errors. It may be a signed one.
func WithoutURL(err error) error {
	if failed := (*url.Error)(nil); errors.As(err, &failed) {
		return failed.Err
	}
	return err
}

// Copy copies a download, and refuses it when its stated or its real size is over the limit.
func Copy(w io.Writer, r io.Reader, stated, most int64) error {
	if stated <= most {
		n, err := io.Copy(w, io.LimitReader(r, most+1))
		if err != nil || n <= most {
			return err
		}
	}
	return limit.Errorf("it is larger than %d MiB, which is the limit", most>>20)
}
