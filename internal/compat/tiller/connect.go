package tiller

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/helm/pkg/proto/hapi/services"
)

const (
	serviceName = "tiller-deploy"
	// Tiller takes and sends no larger message.
	messageLimit = 20 << 20
	dialTimeout  = 5 * time.Second
	// greetingTimeout bounds finding Tiller, the handshake and the first answer.
	greetingTimeout = 30 * time.Second
	// Tiller hangs up on a client that pings more often than every 20 s.
	pingInterval = 30 * time.Second
)

// Address returns the host and port that the client dials.
func (c *Client) Address(ctx context.Context) (string, error) {
	if c.options.direct() {
		return net.JoinHostPort(strings.Trim(c.options.IP, "[]"), c.options.Port), nil
	}
	const direct = "give --tiller-ip and --tiller-port"
	namespace := c.options.Namespace
	service, err := c.services.Services(namespace).Get(ctx, serviceName, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return "", fmt.Errorf("namespace %s has no Service %s; set --tiller-namespace to Tiller's, or %s. If Tiller is gone, convert its releases with `skeg migrate`",
			namespace, serviceName, direct)
	case apierrors.IsForbidden(err):
		return "", fmt.Errorf("%w; allow the operator to get that Service, or %s", err, direct)
	case err != nil:
		return "", fmt.Errorf("read Service %s/%s: %w", namespace, serviceName, err)
	case len(service.Spec.Ports) == 0:
		return "", fmt.Errorf("the Service %s/%s has no port; add Tiller's, normally 44134, or %s", namespace, serviceName, direct)
	}
	return net.JoinHostPort(serviceName+"."+namespace, strconv.Itoa(int(service.Spec.Ports[0].Port))), nil
}

// connection is to a Tiller that has answered.
type connection struct {
	services.ReleaseServiceClient

	close func()
}

func (c *Client) connect(ctx context.Context) (*connection, error) {
	ctx, cancel := context.WithTimeout(ctx, greetingTimeout)
	defer cancel()
	if err := c.options.Check(); err != nil {
		return nil, err
	}
	address, err := c.Address(ctx)
	if err != nil {
		return nil, err
	}
	host, _, _ := net.SplitHostPort(address)
	config, err := c.options.TLS.config(host)
	if err != nil {
		return nil, err
	}
	conn, err := c.dial(ctx, address)
	if err != nil {
		return nil, fmt.Errorf("nothing answers at %s (%w); check that Tiller runs, and that no NetworkPolicy or --listen=localhost keeps the operator out", address, err)
	}
	// gRPC would turn a failed handshake into text, so it is given a finished connection.
	if config != nil {
		secured := tls.Client(conn, config)
		if err := secured.HandshakeContext(ctx); err != nil {
			_ = conn.Close()
			return nil, c.options.TLS.explain(err, address, config)
		}
		conn = secured
	}
	greeted, err := greet(ctx, conn, address)
	if err != nil {
		return nil, c.explainHangUp(ctx, err, address, config)
	}
	return greeted, nil
}

func (c *Client) dial(ctx context.Context, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if c.options.Dial != nil {
		return c.options.Dial(ctx, address)
	}
	return (&net.Dialer{}).DialContext(ctx, "tcp", address)
}

// greet asks for Tiller's version, which tells a Tiller that cannot be reached from one that fails the real call.
func greet(ctx context.Context, conn net.Conn, address string) (*connection, error) {
	unused := make(chan net.Conn, 1)
	unused <- conn
	close(unused)
	channel, err := grpc.NewClient("passthrough:///"+address,
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			if conn, ok := <-unused; ok {
				return conn, nil
			}
			return nil, errors.New("the connection was closed")
		}),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingInterval}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(messageLimit), grpc.MaxCallSendMsgSize(messageLimit)),
	)
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	greeted := &connection{ReleaseServiceClient: services.NewReleaseServiceClient(channel), close: func() {
		_ = channel.Close()
		_ = conn.Close()
	}}
	if _, err := greeted.GetVersion(ctx, &services.GetVersionRequest{}); err != nil {
		greeted.close()
		return nil, errors.New(status.Convert(err).Message())
	}
	return greeted, nil
}

// explainHangUp connects once more, since gRPC does not say why a server hung up.
func (c *Client) explainHangUp(ctx context.Context, cause error, address string, config *tls.Config) error {
	unknown := fmt.Errorf("the server at %s does not answer as Tiller does (%w); check the address, and Tiller's log", address, cause)
	conn, err := c.dial(ctx, address)
	if err != nil {
		return unknown
	}
	defer conn.Close()
	deadline, _ := ctx.Deadline()
	_ = conn.SetDeadline(deadline)
	if config == nil {
		if speaksTLS(ctx, conn) {
			return fmt.Errorf("the Tiller at %s takes only TLS, and the connection was plain; add --tiller-tls-verify, with --tiller-tls-ca-cert-path and the client's certificate and key", address)
		}
		return unknown
	}
	// Under TLS 1.3 a client learns that its certificate was refused only when it reads.
	if _, err := tls.Client(conn, config).Read(make([]byte, 1)); isAlert(err) {
		return c.options.TLS.explain(err, address, config)
	}
	return unknown
}
