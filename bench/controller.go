package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/internal/helmrelease/crd"
)

// controller is skeg's operator or Flux's.
type controller struct {
	*stage
	// resources is the path under which the server has its HelmReleases.
	resources string
	declare   func(release int, values []byte) string
	arguments []string
	child     *sandbox.Child
}

func startSkeg(ctx context.Context, st *stage) (tool, error) {
	c := &controller{
		stage: st, resources: "/apis/skeg.dev/v1/helmreleases", declare: st.declareForSkeg,
		arguments: append([]string{st.skeg, "operator", "--listen", "127.0.0.1:0", "--operator-namespace", "default"},
			strings.Fields(st.skegFlags)...),
	}
	if err := st.installCRDs(ctx, string(crd.Manifest())); err != nil {
		return nil, err
	}
	return c, c.start(ctx)
}

func (st *stage) declareForSkeg(release int, values []byte) string {
	return fmt.Sprintf("{apiVersion: skeg.dev/v1, kind: HelmRelease, metadata: {name: %s, namespace: %s}, spec: {chart: {repository: %q, name: %q}, values: %s}}",
		nameOf(release), namespaceOf(release), st.repository.URL, st.chartName, values)
}

// startFlux plays source-controller itself, so Flux is not charged for fetching. Its drift detection stays off, as by default.
func startFlux(ctx context.Context, st *stage) (tool, error) {
	definitions, _ := filepath.Glob(filepath.Join(st.flux, "*.yaml"))
	if st.flux == "" || len(definitions) == 0 {
		return nil, errors.New("give -flux a folder with helm-controller and Flux's CRDs as .yaml files")
	}
	for _, name := range definitions {
		text, err := os.ReadFile(name)
		if err = errors.Join(err, st.installCRDs(ctx, string(text))); err != nil {
			return nil, err
		}
	}
	if err := st.offerChartToFlux(ctx); err != nil {
		return nil, err
	}
	c := &controller{
		stage: st, resources: "/apis/helm.toolkit.fluxcd.io/v2/helmreleases",
		arguments: []string{
			filepath.Join(st.flux, "helm-controller"), "--concurrent", "40", "--metrics-addr", "0", "--health-addr", "127.0.0.1:0",
		},
		declare: func(release int, values []byte) string {
			return fmt.Sprintf(`{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: %s, namespace: %s},
spec: {interval: 1h, chartRef: {kind: HelmChart, name: chart, namespace: default}, values: %s}}`, nameOf(release), namespaceOf(release), values)
		},
	}
	return c, c.start(ctx)
}

func (st *stage) offerChartToFlux(ctx context.Context) error {
	archive, err := os.ReadFile(st.archive)
	if err != nil {
		return err
	}
	// The repository serves an archive byte for byte, under its own name.
	file := filepath.Base(st.archive)
	now := time.Now().UTC().Format(time.RFC3339)
	if err := applyYAML(ctx, st.admin, `{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmChart, metadata: {name: chart, namespace: default},
spec: {chart: chart, interval: 1h, sourceRef: {kind: HelmRepository, name: repository}}}`); err != nil {
		return err
	}
	charts, err := st.admin.Discovery.Resource(ctx,
		schema.GroupVersionKind{Group: "source.toolkit.fluxcd.io", Version: "v1", Kind: "HelmChart"})
	if err != nil {
		return err
	}
	_, err = st.admin.In(charts, "default").Patch(ctx, "chart", types.MergePatchType, fmt.Appendf(nil, `{"status": {"observedGeneration": 1,
"conditions": [{"type": "Ready", "status": "True", "reason": "Fetched", "message": "", "observedGeneration": 1, "lastTransitionTime": %[1]q}],
"artifact": {"path": %[2]q, "url": %[3]q, "revision": "1", "digest": "sha256:%[4]x", "lastUpdateTime": %[1]q}}}`,
		now, file, st.repository.URL+"/"+file, sha256.Sum256(archive)), metav1.PatchOptions{}, "status")
	return err
}

func (c *controller) start(ctx context.Context) error {
	began := time.Now()
	log, err := os.Create(c.path("tool.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	command := c.command(ctx, c.arguments[0], c.arguments[1:]...)
	command.Stdout = log
	command.Stderr = log
	if c.child, err = sandbox.StartChild(command); err != nil {
		return err
	}
	return c.awaitRequests(ctx, sandbox.Query{Verb: "watch", Resource: "helmreleases", Since: began}, func(found []sandbox.Request) bool {
		return len(found) > 0
	})
}

// awaitRequests polls the audit log for the tool's requests.
func (c *controller) awaitRequests(ctx context.Context, query sandbox.Query, enough func([]sandbox.Request) bool) error {
	query.User = toolUser
	return wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, 20*time.Minute, true, func(context.Context) (bool, error) {
		found, err := c.box.Audit(query)
		return enough(found), errors.Join(err, c.exited())
	})
}

func (c *controller) exited() error {
	select {
	case <-c.child.Done():
		log, _ := os.ReadFile(c.path("tool.log"))
		return fmt.Errorf("%s has exited: %s", c.arguments[0], log[max(0, len(log)-2000):])
	default:
		return nil
	}
}

func (c *controller) stop() { c.child.Kill() }

func (c *controller) deploy(ctx context.Context, revision int) error {
	values, err := c.valuesOf(revision)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.awaitReady(ctx, int64(revision)) })
	group.Go(func() error {
		return each(ctx, c.scenario.releases, writers, func(ctx context.Context, i int) error {
			return applyYAML(ctx, c.admin, c.declare(i, values))
		})
	})
	return group.Wait()
}

// awaitReady follows the resources, and decodes no more of them than it needs, since it shares the cores.
func (c *controller) awaitReady(ctx context.Context, generation int64) error {
	config := c.box.Config()
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	client.Timeout = 0
	ready := map[string]bool{}
	// The server ends a watch that falls behind.
	for len(ready) < c.scenario.releases && err == nil {
		err = follow(ctx, client, config.Host+c.resources+"?watch=true", func(events *json.Decoder) error {
			for len(ready) < c.scenario.releases && events.More() {
				var event struct {
					Object struct {
						Metadata struct{ Name string }
						Status   json.RawMessage
					}
				}
				var status struct{ Conditions []metav1.Condition }
				if events.Decode(&event) != nil || json.Unmarshal(event.Object.Status, &status) != nil {
					break
				}
				if meta.IsStatusConditionTrue(status.Conditions, "Stalled") {
					return fmt.Errorf("%s has stalled: %s", event.Object.Metadata.Name, event.Object.Status)
				}
				if slices.ContainsFunc(status.Conditions, func(c metav1.Condition) bool {
					return c.Type == "Ready" && c.Status == metav1.ConditionTrue && c.ObservedGeneration == generation
				}) {
					ready[event.Object.Metadata.Name] = true
				}
			}
			return c.exited()
		})
	}
	return err
}

func follow(ctx context.Context, client *http.Client, url string, read func(*json.Decoder) error) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return read(json.NewDecoder(response.Body))
}
