package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// tool is a way to deploy.
type tool interface {
	// deploy brings every release to a revision, and returns when all are ready.
	deploy(ctx context.Context, revision int) error
	stop()
}

// sample is a revision of one release, as helm made it.
type sample struct {
	manifest string
	record   []byte
}

const sampleName = "rel-sample"

func measure(ctx context.Context, o options, s scenario, name string) (r result, err error) {
	st, err := newStage(ctx, o, s)
	defer func() { err = errors.Join(err, st.close()) }()
	if err != nil {
		return r, err
	}
	samples, err := st.takeSamples(ctx)
	if err != nil {
		return r, err
	}
	t, err := st.startTool(ctx, name, samples)
	if err != nil {
		return r, err
	}
	defer t.stop()
	if err := st.awaitCalm(ctx, st.controlPlane); err != nil {
		return r, err
	}
	peak := followPeak(ctx, st.toolProcesses)
	for revision, into := range []*phase{&r.install, &r.upgrade} {
		if *into, err = st.measurePhase(ctx, func() error { return t.deploy(ctx, revision+1) }); err == nil {
			err = st.verify(ctx, samples[revision], revision+1)
		}
		if err != nil {
			break
		}
	}
	r.peakBytes = peak()
	if operator, isOperator := t.(*controller); err == nil && s.rest && isOperator && name == "skeg" {
		r.rest, err = operator.measureRest(ctx)
	}
	return r, err
}

func (st *stage) startTool(ctx context.Context, name string, samples [2]sample) (tool, error) {
	switch name {
	case "floor":
		return startFloor(ctx, st, samples)
	case "skeg":
		return startSkeg(ctx, st)
	case "flux":
		return startFlux(ctx, st)
	case "helm":
		return helmCLI{st}, nil
	}
	return nil, errors.New("there is no such tool; see -help")
}

func (st *stage) takeSamples(ctx context.Context) (samples [2]sample, err error) {
	for i := range samples {
		if err := st.deployWithHelm(ctx, "sample", sampleName, i+1); err != nil {
			return samples, err
		}
		secret, err := st.admin.Core.Secrets("sample").Get(ctx, fmt.Sprintf("sh.helm.release.v1.%s.v%d", sampleName, i+1), metav1.GetOptions{})
		if err != nil {
			return samples, err
		}
		record, err := storage.DecodeRecord(secret.Data["release"])
		if err != nil {
			return samples, err
		}
		samples[i] = sample{record.Manifest, secret.Data["release"]}
	}
	return samples, nil
}

// objectsOf returns what a release must have.
func (s sample) objectsOf(release int) ([]manifest.Object, error) {
	renamed := strings.NewReplacer(sampleName, nameOf(release), "namespace: sample", "namespace: "+namespaceOf(release))
	return parse(renamed.Replace(s.manifest), namespaceOf(release))
}

func (st *stage) toolProcesses() []int {
	return slices.DeleteFunc(children(os.Getpid()), func(pid int) bool { return slices.Contains(st.controlPlane, pid) })
}

func (st *stage) toolCPU() time.Duration {
	_, ended := cpuTimes(os.Getpid())
	return ended + cpuOf(st.toolProcesses())
}

// awaitCalm waits until processes have all but stopped working.
func (st *stage) awaitCalm(ctx context.Context, pids []int) error {
	const window, calm = time.Second, 150 * time.Millisecond
	for deadline := time.Now().Add(10 * time.Minute); time.Now().Before(deadline) && ctx.Err() == nil; {
		before := cpuOf(pids)
		if pause(ctx, window); cpuOf(pids)-before < calm {
			return nil
		}
	}
	return errors.Join(ctx.Err(), errors.New("the cluster did not come to rest"))
}

// measurePhase stops the clock when all is ready, but also counts the requests and CPU that come after.
func (st *stage) measurePhase(ctx context.Context, work func() error) (phase, error) {
	cpu := st.toolCPU()
	clusterCPU := cpuOf(st.controlPlane)
	began := time.Now()
	if err := work(); err != nil {
		return phase{}, err
	}
	took := time.Since(began)
	if err := st.awaitCalm(ctx, children(os.Getpid())); err != nil {
		return phase{}, err
	}
	count := st.scenario.releases
	measured := phase{
		took: took, cpu: (st.toolCPU() - cpu) / time.Duration(count), clusterCPU: (cpuOf(st.controlPlane) - clusterCPU) / time.Duration(count),
	}
	requests, err := st.box.Audit(sandbox.Query{User: toolUser, Since: began})
	if measured.requests = float64(len(requests)) / float64(count); st.requests {
		printRequests(requests, count)
	}
	return measured, err
}

// verify checks that every object is there, with the revision's value wherever helm put it, and that the records say so.
func (st *stage) verify(ctx context.Context, s sample, revision int) error {
	if !strings.Contains(s.manifest, marker(revision)) {
		return fmt.Errorf("the value %s reaches no object; give another with -change", st.change)
	}
	marked := func(object map[string]any) bool {
		text, _ := json.Marshal(object)
		return strings.Contains(string(text), marker(revision))
	}
	listed := map[manifest.ID]bool{}
	live := map[manifest.ID]bool{}
	for release := range st.scenario.releases {
		objects, err := s.objectsOf(release)
		if err != nil {
			return err
		}
		for _, object := range objects {
			id := object.ID()
			if kind := (manifest.ID{Group: id.Group, Kind: id.Kind, Namespace: id.Namespace}); !listed[kind] {
				if listed[kind], err = true, st.list(ctx, object.GroupVersionKind(), id.Namespace,
					func(id manifest.ID, found map[string]any) { live[id] = marked(found) }); err != nil {
					return err
				}
			}
			if hasMarker, exists := live[id]; !exists || hasMarker != marked(object.Object) {
				return fmt.Errorf("%s is missing, or not at revision %d", id, revision)
			}
		}
	}
	records, err := st.admin.Metadata.Resource(schema.GroupVersionResource{Version: "v1", Resource: "secrets"}).
		List(ctx, metav1.ListOptions{LabelSelector: fmt.Sprintf("owner=helm,status=deployed,version=%d,name!=%s", revision, sampleName)})
	if err == nil && len(records.Items) != st.scenario.releases {
		err = fmt.Errorf("%d of %d releases have a deployed revision %d", len(records.Items), st.scenario.releases, revision)
	}
	return err
}

func (st *stage) list(ctx context.Context, kind schema.GroupVersionKind, namespace string, found func(manifest.ID, map[string]any)) error {
	resource, err := st.admin.Discovery.Resource(ctx, kind)
	if err != nil {
		return err
	}
	list, err := st.admin.In(resource, namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for i := range list.Items {
		found(manifest.IDOf(&list.Items[i]), list.Items[i].Object)
	}
	return nil
}
