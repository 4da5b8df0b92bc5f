// Package cluster is skeg's access to one API server: reads and writes of any kind,
// one discovery cache, and watches that keep nothing.
package cluster

import (
	"fmt"
	"net/http"
	"time"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	authorizationv1client "k8s.io/client-go/kubernetes/typed/authorization/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
)

const (
	// FieldManager is the helm CLI's own, so that either tool can remove what the other applied.
	FieldManager = "helm"
	// NoVersion is a resource version that no object has. An apply that names it can create an object, but not change one.
	NoVersion = "1"
	// parallelism bounds the requests that one release has in flight.
	parallelism = 8
	// The server gives up on a request after a minute, so a longer silence means a dead connection.
	requestTimeout = 70 * time.Second
)

// Shared is what all identities on one connection have in common. It acts as the connection's own identity.
type Shared struct {
	Discovery *Discovery
	// Watcher has no time limit.
	Watcher metadata.Interface
}

// Client reads and writes as one identity.
type Client struct {
	Shared
	Core     corev1client.CoreV1Interface
	Metadata metadata.Interface
	Reviews  authorizationv1client.AuthorizationV1Interface
	dynamic  dynamic.Interface
}

// Clients are two views of one identity that share a discovery cache.
type Clients struct {
	// Reader refuses every request that could change the cluster. Planning uses it.
	Reader *Client
	Writer *Client

	config    *rest.Config
	transport *http.Client
}

// Connect makes the clients. It sends no request. Discovery is trusted for discoveryAge.
func Connect(config *rest.Config, discoveryAge time.Duration) (Clients, error) {
	config = rest.CopyConfig(config)
	if config.QPS == 0 {
		// The server's priority and fairness does this job better; client-go honours its Retry-After.
		config.QPS = -1
	}
	if config.Timeout == 0 {
		config.Timeout = requestTimeout
	}
	config.WarningHandlerWithContext = warningCollector{}
	config.Wrap(newSharing)
	config.Wrap(Fenced)
	writing, err := rest.HTTPClientFor(config)
	if err != nil {
		return Clients{}, fmt.Errorf("configure the connection to %s: %w", config.Host, err)
	}
	server, err := discovery.NewDiscoveryClientForConfigAndClient(config, writing)
	if err != nil {
		return Clients{}, fmt.Errorf("configure discovery: %w", err)
	}
	endless := rest.CopyConfig(config)
	endless.Timeout = 0
	watcher, err := metadata.NewForConfigAndClient(endless, &http.Client{Transport: readOnly{next: writing.Transport}})
	if err != nil {
		return Clients{}, fmt.Errorf("configure watches: %w", err)
	}
	return newClients(config, writing, Shared{Discovery: newDiscovery(server, config.Host, discoveryAge), Watcher: watcher})
}

// UserAgent returns the name under which the clients make their requests.
func (c Clients) UserAgent() string { return c.config.UserAgent }

// AsServiceAccount returns clients that impersonate an account. They share the connection and the discovery cache.
func (c Clients) AsServiceAccount(namespace, name string) (Clients, error) {
	account := transport.ImpersonationConfig{UserName: "system:serviceaccount:" + namespace + ":" + name}
	// The outermost impersonation wins, so this also replaces a user given with --as.
	acting := &http.Client{Transport: transport.NewImpersonatingRoundTripper(account, c.transport.Transport), Timeout: c.transport.Timeout}
	return newClients(c.config, acting, c.Reader.Shared)
}

func newClients(config *rest.Config, writing *http.Client, shared Shared) (clients Clients, err error) {
	clients = Clients{config: config, transport: writing}
	reading := &http.Client{Transport: readOnly{next: writing.Transport}, Timeout: writing.Timeout}
	if clients.Reader, err = newClient(config, reading, shared); err != nil {
		return Clients{}, err
	}
	clients.Writer, err = newClient(config, writing, shared)
	return clients, err
}

func newClient(config *rest.Config, via *http.Client, shared Shared) (client *Client, err error) {
	client = &Client{Shared: shared}
	if client.dynamic, err = dynamic.NewForConfigAndClient(config, via); err != nil {
		return nil, fmt.Errorf("configure the client: %w", err)
	}
	if client.Metadata, err = metadata.NewForConfigAndClient(config, via); err != nil {
		return nil, fmt.Errorf("configure the metadata client: %w", err)
	}
	if client.Core, err = corev1client.NewForConfigAndClient(config, via); err != nil {
		return nil, fmt.Errorf("configure the core client: %w", err)
	}
	if client.Reviews, err = authorizationv1client.NewForConfigAndClient(config, via); err != nil {
		return nil, fmt.Errorf("configure the authorization client: %w", err)
	}
	return client, nil
}
