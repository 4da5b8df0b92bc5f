package gitrepo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"

	"github.com/skeg-dev/skeg/internal/chart/source/fault"
)

const maxAdvertisement = 64 << 20

// Remote is a repository on a server.
type Remote struct {
	URL *url.URL
	// HTTP serves http and https URLs, and SSH the ssh ones.
	HTTP *http.Client
	SSH  SSH
	// Timeout limits each exchange with the server.
	Timeout time.Duration
}

// Refs maps full reference names, and HEAD, to commits. Annotated tags are peeled.
type Refs map[string]string

// connection is one run of git-upload-pack, in version 0 of the protocol.
type connection interface {
	// Read gives the server's advertisement, and after send its response.
	io.ReadCloser
	send(ctx context.Context, request []byte) error
}

// List asks the server for its references. It fetches no object.
func (r Remote) List(ctx context.Context) (Refs, error) {
	refs := Refs{}
	err := r.exchange(ctx, func(_ context.Context, _ connection, offer *packp.AdvRefs) error {
		if offer.Head != nil {
			refs["HEAD"] = offer.Head.String()
		}
		for name, hash := range offer.References {
			refs[name] = hash.String()
		}
		for name, hash := range offer.Peeled {
			refs[name] = hash.String()
		}
		return nil
	})
	return refs, err
}

// exchange connects, reads the advertisement and calls use, all within the timeout.
func (r Remote) exchange(ctx context.Context, use func(context.Context, connection, *packp.AdvRefs) error) error {
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	c, err := r.connect(ctx)
	if err == nil {
		defer c.Close()
		var offer *packp.AdvRefs
		if offer, err = readAdvertisement(c); err == nil {
			err = use(ctx, c, offer)
		}
	}
	if err != nil && ctx.Err() != nil {
		return fault.New(fault.ErrUnavailable, "the git server did not finish within %s; check the network, or raise --git-timeout", r.Timeout)
	}
	return err
}

func (r Remote) connect(ctx context.Context) (connection, error) {
	switch r.URL.Scheme {
	case "ssh":
		return r.SSH.connect(ctx, r.URL)
	case "git":
		return connectDaemon(ctx, r.URL)
	}
	return connectHTTP(ctx, r.HTTP, r.URL)
}

func readAdvertisement(c connection) (*packp.AdvRefs, error) {
	offer := packp.NewAdvRefs()
	limited := &io.LimitedReader{R: c, N: maxAdvertisement}
	err := offer.Decode(limited)
	var said *pktline.ErrorLine
	switch {
	case err == nil || errors.Is(err, packp.ErrEmptyAdvRefs):
		return offer, nil
	case limited.N == 0:
		return nil, fmt.Errorf("the list of references is larger than %d MiB, which is the limit", maxAdvertisement>>20)
	case errors.Is(err, fault.ErrUnavailable):
		return nil, err
	case errors.As(err, &said):
		return nil, serverSaid(said.Text)
	}
	return nil, fault.New(fault.ErrUnavailable, "the server sent no list of git references; check the URL, and that the repository uses SHA-1")
}

func serverSaid(text string) error {
	return fault.New(fault.ErrUnavailable, "the git server said %.200q; check the URL, and the right to read it", text)
}
