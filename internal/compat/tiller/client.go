package tiller

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	hapi "k8s.io/helm/pkg/proto/hapi/release"
	"k8s.io/helm/pkg/proto/hapi/services"
)

const (
	// A version that ends in "unreleased" passes every Tiller's check. The Flux Helm Operator sent this one.
	clientVersion = "v2.17+unreleased"
	readTimeout   = time.Minute
)

var (
	// ErrUnavailable marks a call that never reached Tiller, and so changed nothing.
	ErrUnavailable = errors.New("cannot reach Tiller")
	// ErrInterrupted marks a call whose answer never came. Tiller goes on with work that it has begun.
	ErrInterrupted = errors.New("the call to Tiller was cut off, and Tiller may still finish it")
	// ErrNotFound says that Tiller has no release of that name.
	ErrNotFound = errors.New("no such release in Tiller")
)

// Client calls one Tiller. Each call has its own connection, so it is safe for concurrent use and needs no closing.
//
// Tiller's errors can quote values and rendered objects: redact them before they are shown.
type Client struct {
	options  Options
	services corev1client.ServicesGetter
}

// New makes a client without touching a file or the network. services may be nil if options has an IP and a port.
func New(options Options, services corev1client.ServicesGetter) *Client {
	return &Client{options: options, services: services}
}

// Get returns the latest revision of a release, whatever its status.
func (c *Client) Get(ctx context.Context, name string) (*Release, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return c.callForRelease(ctx, "get", name, func(ctx context.Context, tiller *connection) (releaseReply, error) {
		return tiller.GetReleaseContent(ctx, &services.GetReleaseContentRequest{Name: name})
	})
}

// History returns at most limit revisions, newest first. All of them must fit in one message of 20 MiB.
func (c *Client) History(ctx context.Context, name string, limit int) (releases []*Release, err error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	err = c.call(ctx, "get the history of release "+name, name, func(ctx context.Context, tiller *connection) error {
		reply, err := tiller.GetHistory(ctx, &services.GetHistoryRequest{Name: name, Max: int32(limit)})
		for _, stored := range reply.GetReleases() {
			releases = append(releases, releaseOf(stored))
		}
		return err
	})
	return releases, err
}

// Install asks for a new release. A failed one keeps its name until it is deleted.
type Install struct {
	Name, Namespace string
	// Chart is the files of a fetched chart, and Values the user's merged values. Neither is changed.
	Chart   []*archive.BufferedFile
	Values  map[string]any
	Timeout time.Duration
	Wait    bool
	DryRun  bool
}

// Install installs a release, and returns when Tiller has finished.
func (c *Client) Install(ctx context.Context, r Install) (*Release, error) {
	chart, values, err := chartMessage(r.Chart, r.Values)
	if err != nil {
		return nil, err
	}
	return c.callForRelease(ctx, "install", r.Name, func(ctx context.Context, tiller *connection) (releaseReply, error) {
		return tiller.InstallRelease(ctx, &services.InstallReleaseRequest{
			Name: r.Name, Namespace: r.Namespace, Chart: chart, Values: values,
			Timeout: seconds(r.Timeout), Wait: r.Wait, DryRun: r.DryRun,
		})
	})
}

// Upgrade asks for a new revision.
type Upgrade struct {
	Name    string
	Chart   []*archive.BufferedFile
	Values  map[string]any
	Timeout time.Duration
	Wait    bool
	DryRun  bool
	// Force deletes and creates again an object that cannot be patched.
	Force bool
	// With neither of these, Tiller keeps the old values only if Values is empty.
	ResetValues, ReuseValues bool
}

// Upgrade upgrades a release, and returns when Tiller has finished.
func (c *Client) Upgrade(ctx context.Context, r Upgrade) (*Release, error) {
	chart, values, err := chartMessage(r.Chart, r.Values)
	if err != nil {
		return nil, err
	}
	return c.callForRelease(ctx, "upgrade", r.Name, func(ctx context.Context, tiller *connection) (releaseReply, error) {
		return tiller.UpdateRelease(ctx, &services.UpdateReleaseRequest{
			Name: r.Name, Chart: chart, Values: values, Timeout: seconds(r.Timeout), Wait: r.Wait, DryRun: r.DryRun,
			Force: r.Force, ResetValues: r.ResetValues, ReuseValues: r.ReuseValues,
		})
	})
}

// Rollback asks for a new revision that is like an earlier one.
type Rollback struct {
	Name string
	// Revision 0 is the one before the latest.
	Revision int
	Timeout  time.Duration
	// Recreate deletes the pods of the workloads that change.
	Wait, Force, Recreate, DisableHooks bool
}

// Rollback rolls a release back, and returns when Tiller has finished.
func (c *Client) Rollback(ctx context.Context, r Rollback) (*Release, error) {
	return c.callForRelease(ctx, "roll back", r.Name, func(ctx context.Context, tiller *connection) (releaseReply, error) {
		return tiller.RollbackRelease(ctx, &services.RollbackReleaseRequest{
			Name: r.Name, Version: int32(r.Revision), Timeout: seconds(r.Timeout),
			Wait: r.Wait, Force: r.Force, Recreate: r.Recreate, DisableHooks: r.DisableHooks,
		})
	})
}

// Test asks for a run of the latest revision's tests.
type Test struct {
	Name    string
	Timeout time.Duration
	// Cleanup deletes the test pods afterwards.
	Cleanup bool
}

// Test returns an error that names each failed test. A chart without tests passes.
func (c *Client) Test(ctx context.Context, r Test) error {
	var failures []string
	err := c.call(ctx, "test release "+r.Name, r.Name, func(ctx context.Context, tiller *connection) error {
		stream, err := tiller.RunReleaseTest(ctx, &services.TestReleaseRequest{Name: r.Name, Timeout: seconds(r.Timeout), Cleanup: r.Cleanup})
		for err == nil {
			var reply *services.TestReleaseResponse
			if reply, err = stream.Recv(); reply.GetStatus() == hapi.TestRun_FAILURE {
				failures = append(failures, reply.GetMsg())
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
	if err == nil && len(failures) > 0 {
		return fmt.Errorf("test release %s: %s", r.Name, strings.Join(failures, "; "))
	}
	return err
}

// Delete uninstalls a release and purges its records, which frees its name.
func (c *Client) Delete(ctx context.Context, name string, timeout time.Duration) error {
	return c.call(ctx, "delete release "+name, name, func(ctx context.Context, tiller *connection) error {
		_, err := tiller.UninstallRelease(ctx, &services.UninstallReleaseRequest{Name: name, Purge: true, Timeout: seconds(timeout)})
		return err
	})
}

type releaseReply interface{ GetRelease() *hapi.Release }

func (c *Client) callForRelease(
	ctx context.Context, verb, name string, send func(context.Context, *connection) (releaseReply, error),
) (release *Release, err error) {
	err = c.call(ctx, verb+" release "+name, name, func(ctx context.Context, tiller *connection) error {
		reply, err := send(ctx, tiller)
		if err == nil {
			release = releaseOf(reply.GetRelease())
		}
		return err
	})
	return release, err
}

func (c *Client) call(ctx context.Context, doing, name string, send func(context.Context, *connection) error) error {
	ctx = metadata.AppendToOutgoingContext(ctx, "x-helm-api-client", clientVersion)
	tiller, err := c.connect(ctx)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	defer tiller.close()
	if err := send(ctx, tiller); err != nil {
		return fmt.Errorf("%s: %w", doing, refusal(status.Convert(err), name))
	}
	return nil
}

func refusal(answer *status.Status, name string) error {
	// After a dry run's YAML error Tiller appends the whole manifest, Secrets included.
	message, _, _ := strings.Cut(answer.Message(), "\n---\n# Source: ")
	switch code := answer.Code(); {
	case code == codes.Unavailable, code == codes.Canceled, code == codes.DeadlineExceeded:
		return fmt.Errorf("%w: %s", ErrInterrupted, message)
	case code == codes.ResourceExhausted:
		return fmt.Errorf("the message exceeds Tiller's limit of %d MiB (%s); leave large files out of the chart with .helmignore",
			messageLimit>>20, message)
	// Tiller has no codes. Any looser match would take a missing namespace or kind for a missing release.
	case message == fmt.Sprintf("release: %q not found", name), message == fmt.Sprintf("no revision for release %q", name):
		return ErrNotFound
	default:
		return errors.New(strings.TrimSpace(message))
	}
}

// seconds rounds up, since Tiller takes 0 for no limit.
func seconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }
