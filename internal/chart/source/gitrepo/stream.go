package gitrepo

import (
	"context"
	"io"
	"net"
	"net/url"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"golang.org/x/net/proxy"

	"github.com/skeg-dev/skeg/internal/chart/source/fault"
	"github.com/skeg-dev/skeg/internal/chart/source/remote"
)

// stream is a connection that stays open between the advertisement and the request: SSH or git://.
type stream struct {
	io.Reader
	in     io.Writer
	socket io.Closer
	asked  bool
}

func (s *stream) send(_ context.Context, request []byte) error {
	s.asked = true
	if _, err := s.in.Write(request); err != nil {
		return brokeOff(err)
	}
	return nil
}

func (s *stream) Close() error {
	if !s.asked {
		_, _ = s.in.Write(pktline.FlushPkt) // or the server logs an error at each poll
	}
	return s.socket.Close()
}

func brokeOff(err error) error {
	return fault.New(fault.ErrUnavailable, "the connection to the git server broke off: %w; try again later", err)
}

func address(u *url.URL) string { return strings.TrimPrefix(remote.Origin(u), u.Scheme+"://") }

// dial honours ALL_PROXY. The socket closes when ctx ends.
func dial(ctx context.Context, u *url.URL) (net.Conn, error) {
	socket, err := proxy.Dial(ctx, "tcp", address(u))
	if err != nil {
		return nil, fault.New(fault.ErrUnavailable, "cannot reach %s: %w; check the URL and the network", remote.Origin(u), err)
	}
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	return socket, nil
}

func connectDaemon(ctx context.Context, u *url.URL) (connection, error) {
	socket, err := dial(ctx, u)
	if err != nil {
		return nil, err
	}
	if err := pktline.NewEncoder(socket).Encodef("git-upload-pack %s\x00host=%s\x00", u.Path, u.Host); err != nil {
		return nil, brokeOff(err)
	}
	return &stream{Reader: socket, in: socket, socket: socket}, nil
}
