// Package cluster is skeg's access to one API server: reads and writes of any kind,
// one discovery cache, and watches that keep nothing.
package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	authorizationv1client "k8s.io/client-go/kubernetes/typed/authorization/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"github.com/skeg-dev/skeg/internal/manifest"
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

// In returns the client for a resource in a namespace, which is ignored for a cluster-wide resource.
func (c *Client) In(resource Resource, namespace string) dynamic.ResourceInterface {
	if !resource.Namespaced {
		namespace = ""
	}
	return c.dynamic.Resource(resource.GroupVersionResource).Namespace(namespace)
}

// Get returns a live object, or nil when there is none.
func (c *Client) Get(ctx context.Context, resource Resource, id manifest.ID) (*unstructured.Unstructured, error) {
	if live, known := MemoOf(ctx).LastSeen(resource, id); known && MayRecall(ctx, id) {
		return live, nil
	}
	began := time.Now()
	// A shared answer would be older than began.
	live, err := c.In(resource, id.Namespace).Get(context.WithValue(ctx, shareKey{}, nil), id.Name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	MemoOf(ctx).keep(resource, id, live, began)
	return live, nil
}

// Find returns a live object in the given version if that is served, and otherwise in the preferred one.
// It returns nil when there is no such object, also because its kind is gone.
func (c *Client) Find(ctx context.Context, id manifest.ID, version string) (*unstructured.Unstructured, Resource, error) {
	resource, err := c.Discovery.AnyVersion(ctx, id.GroupKind().WithVersion(version))
	if IsNotServed(err) {
		return nil, Resource{}, nil
	}
	if err != nil {
		return nil, Resource{}, err
	}
	live, err := c.Get(ctx, resource, id)
	return live, resource, err
}

// Mode says whether a write is real.
type Mode bool

// Modes of a write.
const (
	ForReal Mode = false
	DryRun  Mode = true
)

func (m Mode) option() []string {
	if m == DryRun {
		return []string{metav1.DryRunAll}
	}
	return nil
}

// Apply writes an object by server-side apply. Conflicts are forced: what skeg leaves to others is not in the object.
func (c *Client) Apply(ctx context.Context, resource Resource, object *unstructured.Unstructured, mode Mode) (*unstructured.Unstructured, error) {
	body, err := json.Marshal(object.Object)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", manifest.IDOf(object), err)
	}
	began := time.Now()
	result, err := c.In(resource, object.GetNamespace()).Patch(ctx, object.GetName(), types.ApplyPatchType, body, metav1.PatchOptions{
		DryRun: mode.option(), FieldManager: FieldManager, Force: new(true), FieldValidation: metav1.FieldValidationStrict,
	})
	MemoOf(ctx).wrote(resource, manifest.IDOf(object), result, began, mode)
	return result, err
}

// TryAbsent returns what a dry run would create, or nil unless that succeeds and shows that the object does not exist.
func (c *Client) TryAbsent(ctx context.Context, resource Resource, object *unstructured.Unstructured) *unstructured.Unstructured {
	pinned, began := object.DeepCopy(), time.Now()
	pinned.SetResourceVersion(NoVersion)
	result, err := c.Apply(ctx, resource, pinned, DryRun)
	// An aggregated API may ignore the version, but then it answers with the one that the object has.
	if err != nil || (result.GetResourceVersion() != "" && result.GetResourceVersion() != NoVersion) {
		return nil
	}
	result.SetResourceVersion("")
	MemoOf(ctx).keep(resource, manifest.IDOf(object), nil, began)
	return result
}

// Create makes an object that must not exist yet. As Helm's, its fields would pass for Helm 3's, and go at the next apply.
func (c *Client) Create(ctx context.Context, resource Resource, object *unstructured.Unstructured, mode Mode) (*unstructured.Unstructured, error) {
	if mode == ForReal {
		MemoOf(ctx).drop(manifest.IDOf(object), "")
	}
	return c.In(resource, object.GetNamespace()).Create(ctx, object, metav1.CreateOptions{
		DryRun: mode.option(), FieldManager: "skeg", FieldValidation: metav1.FieldValidationStrict,
	})
}

// Patch sends a JSON or merge patch.
func (c *Client) Patch(ctx context.Context, resource Resource, id manifest.ID, kind types.PatchType, patch []byte, mode Mode) (*unstructured.Unstructured, error) {
	began := time.Now()
	result, err := c.In(resource, id.Namespace).Patch(ctx, id.Name, kind, patch, metav1.PatchOptions{DryRun: mode.option(), FieldManager: FieldManager})
	MemoOf(ctx).wrote(resource, id, result, began, mode)
	return result, err
}

// Edit changes live into edited with a merge patch.
func (c *Client) Edit(ctx context.Context, resource Resource, live, edited *unstructured.Unstructured, mode Mode) (*unstructured.Unstructured, error) {
	before, err := json.Marshal(live.Object)
	if err != nil {
		return nil, err
	}
	after, err := json.Marshal(edited.Object)
	if err != nil {
		return nil, err
	}
	patch, err := jsonpatch.CreateMergePatch(before, after)
	if err != nil {
		return nil, err
	}
	return c.Patch(ctx, resource, manifest.IDOf(live), types.MergePatchType, patch, mode)
}

// Delete deletes the object with live's UID, and never another that took its name.
func (c *Client) Delete(ctx context.Context, resource Resource, live *unstructured.Unstructured) error {
	return c.delete(ctx, resource, live, metav1.DeletePropagationBackground)
}

// DeleteAlone is like Delete, but leaves the object's dependents.
func (c *Client) DeleteAlone(ctx context.Context, resource Resource, live *unstructured.Unstructured) error {
	return c.delete(ctx, resource, live, metav1.DeletePropagationOrphan)
}

func (c *Client) delete(ctx context.Context, resource Resource, live *unstructured.Unstructured, dependents metav1.DeletionPropagation) error {
	MemoOf(ctx).drop(manifest.IDOf(live), "")
	err := c.In(resource, live.GetNamespace()).Delete(ctx, live.GetName(), metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: new(live.GetUID())},
		PropagationPolicy: &dependents,
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
