package e2e

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/restmapper"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
)

// testManager is the field manager of everything that the harness writes.
const testManager = "e2e"

// cluster holds the administrator's clients for a sandbox.
type cluster struct {
	box     *sandbox.Sandbox
	client  kubernetes.Interface
	dynamic dynamic.Interface
	mapper  meta.ResettableRESTMapper
}

func connect(box *sandbox.Sandbox) (*cluster, error) {
	client, err := kubernetes.NewForConfig(box.Config())
	if err != nil {
		return nil, err
	}
	dynamicClient, err := dynamic.NewForConfig(box.Config())
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(client.Discovery()))
	return &cluster{box: box, client: client, dynamic: dynamicClient, mapper: mapper}, err
}

// resourceFor takes a kind as kubectl does: Deployment, deployments, or Widget.example.com.
// A custom kind needs its group, since another test may serve the same name in another.
func (c *cluster) resourceFor(kind, version, namespace string) (dynamic.ResourceInterface, error) {
	partial := schema.ParseGroupResource(strings.ToLower(kind)).WithVersion(version)
	gvk, err := c.kindFor(partial)
	if meta.IsNoMatchError(err) {
		c.mapper.Reset()
		gvk, err = c.kindFor(partial)
	}
	if err != nil {
		return nil, err
	}
	mapping, err := c.mapper.RESTMapping(gvk.GroupKind(), gvk.Version)
	if err != nil {
		return nil, err
	}
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		namespace = ""
	}
	return c.dynamic.Resource(mapping.Resource).Namespace(namespace), nil
}

func (c *cluster) kindFor(partial schema.GroupVersionResource) (schema.GroupVersionKind, error) {
	gvk, err := c.mapper.KindFor(partial)
	builtIn := scheme.Scheme.IsGroupRegistered(gvk.Group) || gvk.Group == "apiextensions.k8s.io" || gvk.Group == "apiregistration.k8s.io"
	if err == nil && partial.Group == "" && !builtIn {
		return gvk, fmt.Errorf("%s is a custom kind; name its group, as in %s", partial.Resource, gvk.GroupKind())
	}
	return gvk, err
}

func (c *cluster) applyObject(ctx context.Context, object *unstructured.Unstructured, namespace string) (*unstructured.Unstructured, error) {
	gvk := object.GroupVersionKind()
	resource, err := c.resourceFor(gvk.GroupKind().String(), gvk.Version, cmp.Or(object.GetNamespace(), namespace))
	if err != nil {
		return nil, err
	}
	return resource.Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: testManager, Force: true})
}

func parseObjects(documents string) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for reader := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(documents))); ; {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		object := &unstructured.Unstructured{}
		if err := errors.Join(err, utilyaml.Unmarshal(document, &object.Object)); err != nil {
			return nil, fmt.Errorf("parse %q: %w", document, err)
		}
		if len(object.Object) > 0 {
			objects = append(objects, object)
		}
	}
}

// apply applies YAML documents by force, server-side. It waits for the kinds of new CRDs,
// and deletes cluster-wide objects when the test ends.
func (h *harness) apply(documents string) {
	h.t.Helper()
	h.waitUntil(func() (bool, string) {
		err := h.tryApply(documents)
		if meta.IsNoMatchError(err) {
			return false, err.Error()
		}
		require.NoError(h.t, err)
		return true, ""
	})
}

// tryApply is apply for documents that the server may refuse.
func (h *harness) tryApply(documents string) error {
	h.t.Helper()
	objects, err := parseObjects(documents)
	require.NoError(h.t, err)
	for _, object := range objects {
		live, err := h.applyObject(h.t.Context(), object, h.namespace)
		if err != nil {
			return err
		}
		if live.GetNamespace() == "" {
			h.removeAtEnd(live.GroupVersionKind().GroupKind().String(), live.GetName())
		}
		if live.GetKind() == "CustomResourceDefinition" {
			h.waitForObject(live.GetKind(), live.GetName(), func(crd *unstructured.Unstructured) bool {
				return conditionStatus(crd, "Established") == "True"
			})
		}
	}
	return nil
}

func (h *harness) resource(kind string) dynamic.ResourceInterface {
	h.t.Helper()
	resource, err := h.resourceFor(kind, "", h.namespace)
	require.NoError(h.t, err)
	return resource
}

// find returns an object, or nil when it or its kind does not exist. See resourceFor for the forms of kind.
func (h *harness) find(kind, name string) *unstructured.Unstructured {
	h.t.Helper()
	resource, err := h.resourceFor(kind, "", h.namespace)
	if meta.IsNoMatchError(err) && strings.Contains(kind, ".") {
		return nil // Only with a group, so that a misspelt kind cannot pass for an absent object.
	}
	require.NoError(h.t, err)
	return h.findIn(resource, name)
}

func (h *harness) findIn(resource dynamic.ResourceInterface, name string) *unstructured.Unstructured {
	h.t.Helper()
	object, err := resource.Get(h.t.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	require.NoError(h.t, err)
	return object
}

// get returns an object that must exist.
func (h *harness) get(kind, name string) *unstructured.Unstructured {
	h.t.Helper()
	object := h.find(kind, name)
	require.NotNil(h.t, object, "%s %s does not exist", kind, name)
	return object
}

func (h *harness) exists(kind, name string) bool {
	h.t.Helper()
	return h.find(kind, name) != nil
}

// list returns the objects that match a label selector, which may be empty.
func (h *harness) list(kind, selector string) []unstructured.Unstructured {
	h.t.Helper()
	list, err := h.resource(kind).List(h.t.Context(), metav1.ListOptions{LabelSelector: selector})
	require.NoError(h.t, err)
	return list.Items
}

// patch sends a merge patch written in YAML.
func (h *harness) patch(kind, name, patch string, subresource ...string) {
	h.t.Helper()
	data, err := yaml.YAMLToJSON([]byte(patch))
	require.NoError(h.t, err)
	options := metav1.PatchOptions{FieldManager: testManager}
	_, err = h.resource(kind).Patch(h.t.Context(), name, types.MergePatchType, data, options, subresource...)
	require.NoError(h.t, err)
}

// patcher returns a function that sends a merge patch written in YAML. Unlike the harness, it may be called from any goroutine.
func (h *harness) patcher(kind, name, patch string) func() {
	h.t.Helper()
	data, err := yaml.YAMLToJSON([]byte(patch))
	require.NoError(h.t, err)
	resource := h.resource(kind)
	return func() {
		_, err := resource.Patch(h.t.Context(), name, types.MergePatchType, data, metav1.PatchOptions{FieldManager: testManager})
		assert.NoError(h.t, err)
	}
}

// remove deletes an object and its dependents, and does not wait.
func (h *harness) remove(kind, name string) {
	h.t.Helper()
	require.NoError(h.t, h.resource(kind).Delete(h.t.Context(), name, deleteInBackground()))
}

// removeAtEnd deletes an object, if it exists, when the test ends. Use it for the cluster-wide objects of charts.
func (h *harness) removeAtEnd(kind, name string) {
	h.t.Cleanup(func() {
		resource, err := h.resourceFor(kind, "", h.namespace)
		if err == nil {
			err = resource.Delete(context.WithoutCancel(h.t.Context()), name, deleteInBackground())
		}
		if !apierrors.IsNotFound(err) && !meta.IsNoMatchError(err) {
			assert.NoError(h.t, err)
		}
	})
}

func deleteInBackground() metav1.DeleteOptions {
	return metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
}

// waitForObject waits until an object exists and satisfies done, which may be nil.
func (h *harness) waitForObject(kind, name string, done func(*unstructured.Unstructured) bool) (object *unstructured.Unstructured) {
	h.t.Helper()
	h.waitUntil(func() (bool, string) {
		if object = h.find(kind, name); object == nil {
			return false, fmt.Sprintf("%s %s to exist", kind, name)
		}
		return done == nil || done(object), fmt.Sprintf("%s %s, whose status is %v", kind, name, object.Object["status"])
	})
	return object
}

// waitForField waits until an object's field, as read by field, has a value.
func (h *harness) waitForField(kind, name, want string, path ...string) *unstructured.Unstructured {
	h.t.Helper()
	return h.waitForObject(kind, name, func(object *unstructured.Unstructured) bool { return field(object, path...) == want })
}

func (h *harness) waitUntilGone(kind, name string) {
	h.t.Helper()
	h.waitFor(fmt.Sprintf("%s %s to be gone", kind, name), func() bool { return !h.exists(kind, name) })
}

// secretValue returns one decoded entry of a Secret.
func (h *harness) secretValue(name, key string) string {
	h.t.Helper()
	secret, err := h.client.CoreV1().Secrets(h.namespace).Get(h.t.Context(), name, metav1.GetOptions{})
	require.NoError(h.t, err)
	require.Contains(h.t, secret.Data, key)
	return string(secret.Data[key])
}

// field returns a field as text, or "" when it is absent. An element of path may be an index into a list.
func field(object *unstructured.Unstructured, path ...string) string {
	return flatten(object.Object)[strings.Join(path, ".")]
}

// flatten maps the dotted path of every scalar, empty map and empty list to its text.
func flatten(value any) map[string]string {
	fields := map[string]string{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		if entries, ok := value.(map[string]any); ok && len(entries) > 0 {
			for key, entry := range entries {
				walk(path+"."+key, entry)
			}
		} else if items, ok := value.([]any); ok && len(items) > 0 {
			for i, item := range items {
				walk(fmt.Sprintf("%s.%d", path, i), item)
			}
		} else {
			fields[strings.TrimPrefix(path, ".")] = fmt.Sprint(value)
		}
	}
	walk("", value)
	return fields
}

// conditionStatus returns True, False, Unknown, or "" for a condition that the object lacks.
func conditionStatus(object *unstructured.Unstructured, conditionType string) string {
	conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
	for _, condition := range conditions {
		if fields := flatten(condition); fields["type"] == conditionType {
			return fields["status"]
		}
	}
	return ""
}

// applyPolicy binds a "Validating" or "Mutating" admission policy to creates and updates of a resource, such as
// configmaps, in h.namespace. rules is the policy's validations or mutations field, on one line.
// The policy takes effect about a second later, so wait for its effect. It returns the name of the policy and its binding.
func (h *harness) applyPolicy(kind, resource, rules string) string {
	h.t.Helper()
	mapping, err := h.mapper.RESTMapping(schema.GroupKind{Group: "admissionregistration.k8s.io", Kind: kind + "AdmissionPolicy"})
	require.NoError(h.t, err)
	policyField, bindingField := "failurePolicy: Fail", "validationActions: [Deny]"
	if kind == "Mutating" {
		policyField, bindingField = "reinvocationPolicy: Never", ""
	}
	name := h.uniqueName()
	h.apply(fmt.Sprintf(`
apiVersion: %[1]s
kind: %[2]sAdmissionPolicy
metadata: {name: %[3]s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[4]s}}
    resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [%[5]s], scope: Namespaced}]
  %[6]s
  %[7]s
---
apiVersion: %[1]s
kind: %[2]sAdmissionPolicyBinding
metadata: {name: %[3]s}
spec:
  policyName: %[3]s
  %[8]s
`, mapping.GroupVersionKind.GroupVersion(), kind, name, h.namespace, resource, rules, policyField, bindingField))
	return name
}

func TestTheHarnessRefusesACustomKindWithoutItsGroup(t *testing.T) {
	t.Parallel()
	_, err := shared.resourceFor("HelmRelease", "", "")
	require.ErrorContains(t, err, "name its group")
}
