package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/helmrelease/crd"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
)

// helmCLI runs helm, four at a time.
type helmCLI struct{ *stage }

func (h helmCLI) deploy(ctx context.Context, revision int) error {
	return each(ctx, h.scenario.releases, 4, func(ctx context.Context, i int) error {
		return h.deployWithHelm(ctx, namespaceOf(i), nameOf(i), revision, "--wait")
	})
}

func (helmCLI) stop() {}

func (st *stage) deployWithHelm(ctx context.Context, namespace, name string, revision int, flags ...string) error {
	values, err := st.valuesOf(revision)
	if err == nil {
		_, err = st.runHelm(ctx, values, append([]string{"upgrade", "--install", name, st.archive, "--namespace", namespace, "--values", "-"},
			flags...)...)
	}
	return err
}

// floor writes what any operator must leave behind, and nothing else: the declaration, the objects, a record and a status.
// It renders nothing, reads nothing and waits for nothing.
type floor struct {
	*stage
	client  *cluster.Client
	samples [2]sample
}

func startFloor(ctx context.Context, st *stage, samples [2]sample) (tool, error) {
	config, err := clientcmd.BuildConfigFromFlags("", st.kubeconfig)
	if err != nil {
		return nil, err
	}
	clients, err := cluster.Connect(config, time.Hour)
	if err != nil {
		return nil, err
	}
	return floor{st, clients.Writer, samples}, st.installCRDs(ctx, string(crd.Manifest()))
}

func (f floor) deploy(ctx context.Context, revision int) error {
	values, err := f.valuesOf(revision)
	if err != nil {
		return err
	}
	return each(ctx, f.scenario.releases, writers, func(ctx context.Context, i int) error {
		objects, err := f.samples[revision-1].objectsOf(i)
		if err == nil {
			err = applyYAML(ctx, f.client, f.declareForSkeg(i, values))
		}
		if err == nil {
			err = each(ctx, len(objects), writers, func(ctx context.Context, j int) error { return apply(ctx, f.client, objects[j].Unstructured) })
		}
		if err != nil {
			return err
		}
		if _, err := f.client.Core.Secrets(namespaceOf(i)).Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("sh.helm.release.v1.%s.v%d", nameOf(i), revision), Labels: map[string]string{
				"owner": "helm", "name": nameOf(i), "status": "deployed", "version": strconv.Itoa(revision),
			}},
			Data: map[string][]byte{"release": f.samples[revision-1].record},
		}, metav1.CreateOptions{}); err != nil {
			return err
		}
		_, err = f.client.In(engine.HelmReleases(), namespaceOf(i)).Patch(ctx, nameOf(i), types.MergePatchType,
			fmt.Appendf(nil, `{"status": {"observedGeneration": %d, "revision": %[1]d}}`, revision), metav1.PatchOptions{}, "status")
		return err
	})
}

func (floor) stop() {}
