package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
)

const (
	recordPrefix = "sh.helm.release.v1."
	stateSecret  = "skeg.state.v1." + releaseName
	// ordinaryObjects stands, in an order of events, for a run of objects that are not hooks.
	ordinaryObjects = "(objects)"
)

// comparison takes the same steps with helm and then with skeg, in the same namespace, and compares what each left.
type comparison struct {
	steps []step
	// generated lists, by Kind/name, the fields that differ between any two renders. List indexes are written [].
	generated map[string][]string
	// unordered matches events that are left out of the order.
	unordered *regexp.Regexp
}

type step struct {
	name  string
	do    func(tool) result
	fails bool
	// check looks at the step's outcome under each tool, so that a comparison cannot pass by both doing nothing.
	check func(tool, outcome)
}

func deployStep(name string, r rollout) step {
	return step{name: name, do: func(t tool) result { return t.deploy(r) }}
}

func uninstallStep(r rollout) step {
	return step{name: "uninstall", do: func(t tool) result { return t.uninstall(r) }}
}

// helmStep runs helm whichever tool made the release.
func helmStep(args ...string) step {
	return step{name: "helm " + args[0], do: func(t tool) result { return t.runHelm(args...) }}
}

func (s step) failing() step {
	s.fails = true
	return s
}

func (s step) then(check func(tool, outcome)) step {
	s.check = check
	return s
}

// outcome is the state after a step.
type outcome struct {
	result result
	// objects holds every object that the tool has ever written and that still exists, flattened, by Kind/namespace/name.
	objects map[string]map[string]string
	// generated holds the values that objects masks, by "Kind/name path".
	generated map[string]string
	// order lists the step's creations and deletions of hooks, such as "create jobs/migrate", around ordinaryObjects.
	order   []string
	records []record
}

// run returns the outcome of each step under helm and under skeg.
func (c comparison) run(h *harness) (helm, skeg []outcome) {
	h.t.Helper()
	helm = c.play(h.tool("helm"))
	skeg = c.play(h.tool("skeg"))
	for i, step := range c.steps {
		assert.Empty(h.t, objectDifferences(helm[i].objects, skeg[i].objects), "live objects after %s", step.name)
		assert.Equal(h.t, helm[i].order, skeg[i].order, "order of hooks in %s; expected is helm's", step.name)
		assert.Equal(h.t, c.summarise(helm[i].records), c.summarise(skeg[i].records), "records after %s; expected is helm's", step.name)
	}
	return helm, skeg
}

func (c comparison) play(t tool) []outcome {
	t.t.Helper()
	began := time.Now()
	defer t.sweep(began)
	var outcomes []outcome
	var earlier []record
	for _, step := range c.steps {
		stepBegan := time.Now()
		o := outcome{result: step.do(t), records: t.records(releaseName)}
		if step.fails {
			o.result.fails()
		} else {
			o.result.ok()
		}
		o.order = c.order(t.changes(stepBegan), slices.Concat(earlier, o.records))
		o.objects, o.generated = c.snapshot(t, began)
		if step.check != nil {
			step.check(t, o)
		}
		t.t.Logf("%s: %s took %s: %v", t.name, step.name, time.Since(stepBegan).Round(100*time.Millisecond), o.order)
		outcomes, earlier = append(outcomes, o), o.records
	}
	return outcomes
}

// changes returns the successful writes of helm and skeg since a time.
func (h *harness) changes(since time.Time) []sandbox.Request {
	return slices.DeleteFunc(h.audit(sandbox.Query{Since: since, Writes: true}), func(r sandbox.Request) bool {
		return r.User != h.user("helm") && r.User != h.user("skeg") || r.Code >= http.StatusMultipleChoices
	})
}

func isBookkeeping(r sandbox.Request) bool {
	return r.Resource == "secrets" && (strings.HasPrefix(r.Name, recordPrefix) || r.Name == stateSecret || r.Name == "skeg.kept.v1."+releaseName)
}

// order looks only at creations and deletions, since skeg does not write an object that has not changed.
func (c comparison) order(changes []sandbox.Request, records []record) []string {
	hooks := map[string]bool{}
	for _, record := range records {
		for _, hook := range record.Hooks {
			resource, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: hook.Kind})
			hooks[resource.Resource+"/"+hook.Name] = true
		}
	}
	var order []string
	for _, r := range changes {
		if isBookkeeping(r) || r.Code != http.StatusCreated && r.Verb != "delete" {
			continue
		}
		event := ordinaryObjects
		if object := r.Resource + "/" + r.Name; hooks[object] && r.Verb == "delete" {
			event = "delete " + object
		} else if hooks[object] {
			event = "create " + object
		}
		repeated := event == ordinaryObjects && len(order) > 0 && order[len(order)-1] == event
		if !repeated && (c.unordered == nil || !c.unordered.MatchString(event)) {
			order = append(order, event)
		}
	}
	return order
}

// target is an object that a request addressed.
type target struct {
	resource        schema.GroupVersionResource
	namespace, name string
}

func targetOf(r sandbox.Request) target {
	if r.Resource == "namespaces" {
		r.Namespace = ""
	}
	return target{schema.GroupVersionResource{Group: r.Group, Version: r.Version, Resource: r.Resource}, r.Namespace, r.Name}
}

func (h *harness) clientFor(t target) dynamic.ResourceInterface {
	return h.dynamic.Resource(t.resource).Namespace(t.namespace)
}

func (c comparison) snapshot(t tool, since time.Time) (objects map[string]map[string]string, generated map[string]string) {
	objects, generated = map[string]map[string]string{}, map[string]string{}
	targets := map[target]bool{}
	for _, r := range t.changes(since) {
		if !isBookkeeping(r) {
			targets[targetOf(r)] = true
		}
	}
	listIndex := regexp.MustCompile(`\.\d+\b`)
	for target := range targets {
		live := t.findIn(t.clientFor(target), target.name)
		if live == nil || live.GetDeletionTimestamp() != nil {
			continue
		}
		name, fields := live.GetKind()+"/"+live.GetName(), declaredFields(live)
		if masked := c.generated[name]; len(masked) > 0 {
			for path, value := range fields {
				if slices.Contains(masked, listIndex.ReplaceAllString(path, "[]")) {
					generated[name+" "+path], fields[path] = value, "(generated)"
				}
			}
		}
		objects[live.GetKind()+"/"+live.GetNamespace()+"/"+live.GetName()] = fields
	}
	return objects, generated
}

// serverAssigned matches, for each kind, the fields that the control plane fills in.
var serverAssigned = map[string]*regexp.Regexp{
	"Deployment":            regexp.MustCompile(`^metadata\.annotations\.deployment\.kubernetes\.io/revision$`),
	"DaemonSet":             regexp.MustCompile(`^metadata\.annotations\.deprecated\.daemonset\.template\.generation$`),
	"Job":                   regexp.MustCompile(`controller-uid$`),
	"Pod":                   regexp.MustCompile(`^metadata\.labels\.topology\.|^spec\.(nodeName|volumes\.\d+\.name|containers\.\d+\.volumeMounts\.\d+\.name)$`),
	"PersistentVolumeClaim": regexp.MustCompile(`^spec\.volumeName$`),
	"Service":               regexp.MustCompile(`^spec\.(clusterIP|clusterIPs\.\d+|healthCheckNodePort|ports\.\d+\.nodePort)$`),
}

// declaredFields flattens an object without what the server assigns. Of managedFields it keeps who applied the object,
// since that decides what a later upgrade can remove.
func declaredFields(live *unstructured.Unstructured) map[string]string {
	var appliers []string
	for _, entry := range live.GetManagedFields() {
		if entry.Operation == "Apply" && entry.Subresource == "" {
			appliers = append(appliers, entry.Manager)
		}
	}
	delete(live.Object, "status")
	for _, name := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
		unstructured.RemoveNestedField(live.Object, "metadata", name)
	}
	if live.GetKind() == "CustomResourceDefinition" && live.GetAnnotations()["meta.helm.sh/release-name"] == "" {
		live.SetAnnotations(withoutSkegKeys(live.GetAnnotations())) // A listed difference, for objects from crds/ only.
	}
	fields := flatten(live.Object)
	fields["(applied by)"] = strings.Join(appliers, ", ")
	if assigned := serverAssigned[live.GetKind()]; assigned != nil {
		maps.DeleteFunc(fields, func(path, _ string) bool { return assigned.MatchString(path) })
	}
	return fields
}

func withoutSkegKeys(annotations map[string]string) map[string]string {
	maps.DeleteFunc(annotations, func(key, _ string) bool { return strings.HasPrefix(key, "skeg.dev/") })
	if len(annotations) == 0 {
		return nil
	}
	return annotations
}

// objectDifferences returns one line for each object that only one side has, and for each field that differs.
func objectDifferences(helm, skeg map[string]map[string]string) string {
	var lines []string
	for _, object := range keysOfEither(helm, skeg) {
		if helm[object] == nil || skeg[object] == nil {
			lines = append(lines, fmt.Sprintf("%s: exists with helm: %t, with skeg: %t", object, helm[object] != nil, skeg[object] != nil))
			continue
		}
		if maps.Equal(helm[object], skeg[object]) {
			continue
		}
		for _, path := range keysOfEither(helm[object], skeg[object]) {
			if want, got := describeField(helm[object], path), describeField(skeg[object], path); want != got {
				lines = append(lines, fmt.Sprintf("%s %s: helm %.200s, skeg %.200s", object, path, want, got))
			}
		}
	}
	return strings.Join(lines, "\n")
}

func describeField(fields map[string]string, path string) string {
	if value, ok := fields[path]; ok {
		return fmt.Sprintf("%q", value)
	}
	return "(absent)"
}

func keysOfEither[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// summarise returns what must match in the records. The stored text must too, unless the chart generates some of it.
func (c comparison) summarise(records []record) []string {
	var lines []string
	for _, r := range records {
		lines = append(lines, fmt.Sprintf("revision %d: %s, %s %s, values %v", r.Revision, r.Info.Status, r.Chart.Metadata.Name, r.Chart.Metadata.Version, r.Values))
		for _, hook := range r.Hooks {
			if r.Info.Status == "uninstalling" && hook.LastRun.Phase == "Running" {
				hook.LastRun.Phase = "Failed" // helm exits before it stores the failure of a pre-delete hook.
			}
			if hook.LastRun.Phase != "" {
				lines = append(lines, fmt.Sprintf("  hook %s/%s %v: %s", hook.Kind, hook.Name, hook.Events, hook.LastRun.Phase))
			}
		}
		if len(c.generated) == 0 {
			lines = append(lines, strings.Split(r.Manifest+r.Info.Notes, "\n")...)
		}
	}
	return lines
}

// sweep deletes what the tools have created since a time, and the claims of their StatefulSets.
func (h *harness) sweep(since time.Time) {
	h.t.Helper()
	var targets []target
	for _, r := range h.changes(since) {
		if r.Code == http.StatusCreated && r.Name != "" && !slices.Contains(targets, targetOf(r)) {
			targets = append(targets, targetOf(r))
		}
	}
	claims := schema.GroupVersionResource{Version: "v1", Resource: "persistentvolumeclaims"}
	for _, claim := range h.list(claims.Resource, "") {
		targets = append(targets, target{claims, h.namespace, claim.GetName()})
	}
	targets = slices.DeleteFunc(targets, func(t target) bool {
		err := h.clientFor(t).Delete(h.t.Context(), t.name, deleteInBackground())
		if !apierrors.IsNotFound(err) {
			require.NoError(h.t, err)
		}
		return err != nil
	})
	for _, t := range targets {
		h.waitFor(fmt.Sprint(t, " to be gone"), func() bool { return h.findIn(h.clientFor(t), t.name) == nil })
	}
	h.waitFor("the pods to be gone", func() bool { return len(h.list("Pod", "")) == 0 })
}
