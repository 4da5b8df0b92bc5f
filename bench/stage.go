package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/internal/dev/sandbox/chartrepo"
	"github.com/skeg-dev/skeg/internal/dev/sandbox/tools"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

const (
	// toolUser makes the requests that are counted.
	toolUser     = "tool"
	perNamespace = 300
	writers      = 16
)

// stage is a fresh sandbox with all that a tool finds before it starts.
type stage struct {
	options
	scenario

	box        *sandbox.Sandbox
	admin      *cluster.Client
	repository *chartrepo.Repository
	// archive is the packaged chart, and kubeconfig the tool's.
	archive, chartName, kubeconfig, helm string
	controlPlane                         []int
}

func newStage(ctx context.Context, o options, s scenario) (st *stage, err error) {
	st = &stage{options: o, scenario: s, repository: chartrepo.Start()}
	toolbox, err := tools.Open()
	if err != nil {
		return st, err
	}
	if st.helm, err = toolbox.Path(ctx, tools.Helm, os.Stderr); err != nil {
		return st, err
	}
	if st.box, err = sandbox.Start(ctx, sandbox.Options{Progress: os.Stderr}); err != nil {
		return st, err
	}
	st.kubeconfig = st.path("tool-kubeconfig")
	st.controlPlane = children(os.Getpid())
	if err := st.box.WriteKubeconfig(st.kubeconfig, sandbox.User{Name: toolUser, Groups: []string{sandbox.AdminGroup}}); err != nil {
		return st, err
	}
	clients, err := cluster.Connect(st.box.Config(), time.Hour)
	if st.admin = clients.Writer; err != nil {
		return st, err
	}
	if err := st.packageChart(ctx); err != nil {
		return st, err
	}
	return st, st.addBystanders(ctx)
}

func (st *stage) close() error {
	if st.repository.Close(); st.box == nil {
		return nil
	}
	return errors.Join(st.box.Err(), st.box.Stop())
}

func (st *stage) path(name string) string { return filepath.Join(st.box.Dir, name) }

func (st *stage) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, program, args...)
	command.Env = []string{"HOME=" + st.path("home"), "KUBECONFIG=" + st.kubeconfig}
	return command
}

func (st *stage) runHelm(ctx context.Context, stdin []byte, args ...string) ([]byte, error) {
	command := st.command(ctx, st.helm, args...)
	command.Stdin = strings.NewReader(string(stdin))
	output, err := command.Output()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		err = fmt.Errorf("helm %s: %s", args[0], exit.Stderr)
	}
	return output, err
}

func (st *stage) packageChart(ctx context.Context) error {
	if st.archive = st.chart; !strings.HasSuffix(st.chart, ".tgz") {
		output, err := st.runHelm(ctx, nil, "package", st.chart, "--destination", st.box.Dir)
		if err != nil {
			return err
		}
		_, st.archive, _ = strings.Cut(strings.TrimSpace(string(output)), "saved it to: ")
	}
	output, err := st.runHelm(ctx, nil, "show", "chart", st.archive)
	if err != nil {
		return err
	}
	var metadata struct{ Name string }
	err = yaml.Unmarshal(output, &metadata)
	st.chartName = metadata.Name
	return errors.Join(err, st.repository.Add(st.archive))
}

func (st *stage) addBystanders(ctx context.Context) error {
	namespaces := append(st.namespaces(), "bystanders", "sample")
	return errors.Join(
		each(ctx, len(namespaces), writers, func(ctx context.Context, i int) error {
			return applyYAML(ctx, st.admin, "{apiVersion: v1, kind: Namespace, metadata: {name: "+namespaces[i]+"}}")
		}),
		each(ctx, st.secrets, writers, func(ctx context.Context, i int) error {
			return applyYAML(ctx, st.admin, fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: s%d, namespace: bystanders}, stringData: {text: %s}}",
				i, strings.Repeat("x", 2048)))
		}),
		each(ctx, st.crds, 2, func(ctx context.Context, i int) error {
			return applyYAML(ctx, st.admin, fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things%[1]d.g%[2]d.example.com},
spec: {group: g%[2]d.example.com, scope: Namespaced, names: {kind: Thing%[1]d, plural: things%[1]d},
versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer}}}}}}}]}}`, i, i/10))
		}),
	)
}

// installCRDs waits until they are served.
func (st *stage) installCRDs(ctx context.Context, text string) error {
	objects, err := parse(text, "")
	for _, object := range objects {
		if err = errors.Join(err, apply(ctx, st.admin, object.Unstructured)); err != nil {
			break
		}
		definition := manifest.DefinitionOf(object.Unstructured)
		err = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
			_, err := st.admin.Discovery.AnyVersion(ctx, definition.Kind.WithVersion(""))
			return err == nil, nil
		})
	}
	return err
}

func (st *stage) namespaces() (names []string) {
	for i := 0; i < st.scenario.releases; i += perNamespace {
		names = append(names, namespaceOf(i))
	}
	return names
}

func namespaceOf(release int) string { return fmt.Sprint("bench-", release/perNamespace) }
func nameOf(release int) string      { return fmt.Sprintf("rel%05d", release) }
func marker(revision int) string     { return fmt.Sprint("marker-of-revision-", revision) }

// valuesOf returns a revision's values as JSON.
func (st *stage) valuesOf(revision int) ([]byte, error) {
	values := map[string]any{"copies": int64(st.copies)}
	if err := yaml.Unmarshal([]byte(st.values), &values); err != nil {
		return nil, fmt.Errorf("-values: %w", err)
	}
	if err := unstructured.SetNestedField(values, marker(revision), strings.Split(st.change, ".")...); err != nil {
		return nil, fmt.Errorf("-change: %w", err)
	}
	return json.Marshal(values)
}

func parse(text, namespace string) ([]manifest.Object, error) {
	parser := manifest.Parser{Namespace: namespace, ClusterWide: func(kind schema.GroupKind) bool {
		return slices.Contains([]string{"Namespace", "CustomResourceDefinition", "ClusterRole", "ClusterRoleBinding"}, kind.Kind)
	}}
	return parser.Parse("the benchmark's objects", text)
}

func applyYAML(ctx context.Context, client *cluster.Client, text string) error {
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), &object.Object); err != nil {
		return err
	}
	return apply(ctx, client, object)
}

func apply(ctx context.Context, client *cluster.Client, object *unstructured.Unstructured) error {
	resource, err := client.Discovery.Resource(ctx, object.GroupVersionKind())
	if err == nil {
		_, err = client.Apply(ctx, resource, object, cluster.ForReal)
	}
	return err
}

func each(ctx context.Context, count, atOnce int, do func(context.Context, int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i := 0; i < count && ctx.Err() == nil; i++ {
		group.Go(func() error { return do(ctx, i) })
	}
	return group.Wait()
}
