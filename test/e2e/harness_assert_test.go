package e2e

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/plan"
)

// changesOf lists a plan's changes as "op Kind/name".
func changesOf(release plan.Release) []string {
	changes := []string{}
	for _, change := range release.Changes {
		changes = append(changes, fmt.Sprintf("%s %s/%s", change.Op, change.Kind, change.Name))
	}
	return changes
}

// changedFields maps each changed field of a plan, as "Kind/name .path", to its change.
func changedFields(release plan.Release) map[string]plan.Field {
	fields := map[string]plan.Field{}
	for _, change := range release.Changes {
		for _, changed := range change.Fields {
			fields[change.Kind+"/"+change.Name+" "+changed.Path] = changed
		}
	}
	return fields
}

// editAs sends a merge patch, written in YAML, as another field manager.
func (h *harness) editAs(manager, kind, name, patch string, subresource ...string) {
	h.t.Helper()
	h.patchAs(manager, types.MergePatchType, kind, name, patch, subresource...)
}

func (h *harness) patchAs(manager string, patchType types.PatchType, kind, name, patch string, subresource ...string) {
	h.t.Helper()
	data, err := yaml.YAMLToJSON([]byte(patch))
	require.NoError(h.t, err)
	_, err = h.resource(kind).Patch(h.t.Context(), name, patchType, data, metav1.PatchOptions{FieldManager: manager}, subresource...)
	require.NoError(h.t, err)
}

// waitForPasses waits until the operator has begun that many more looks at a release. With a short interval,
// it is the way to know that the operator has had its chance to do something.
func (h *harness) waitForPasses(release string, passes int) {
	h.t.Helper()
	since := time.Now()
	h.waitFor(fmt.Sprintf("%d passes over %s", passes, release), func() bool {
		// A release at rest has no plans, and is looked at with all others in a list of the records.
		return len(slices.DeleteFunc(h.audit(sandbox.Query{User: h.user("operator"), Resource: "secrets", Since: since}), func(r sandbox.Request) bool {
			return !strings.Contains(r.URI, "?labelSelector=owner%3Dhelm&limit")
		})) > passes || len(h.audit(sandbox.Query{User: h.user("operator"), Namespace: h.namespace, Verb: "get", Name: "skeg.state.v1." + release, Since: since})) >= passes
	})
}

// waitForEvent waits for an Event of a HelmRelease, and returns its message.
func (h *harness) waitForEvent(release, reason string) (message string) {
	h.t.Helper()
	h.waitFor("the Event "+reason, func() bool {
		events, err := h.client.CoreV1().Events(h.namespace).List(h.t.Context(), metav1.ListOptions{
			FieldSelector: "involvedObject.kind=HelmRelease,involvedObject.name=" + release + ",reason=" + reason,
		})
		require.NoError(h.t, err)
		for _, event := range events.Items {
			message = event.Message
		}
		return len(events.Items) > 0
	})
	return message
}

// objectWrites returns a program's writes to one object.
func (h *harness) objectWrites(program, resource, name string, since time.Time) []sandbox.Request {
	h.t.Helper()
	return slices.DeleteFunc(h.writes(program, since), func(request sandbox.Request) bool {
		return request.Resource != resource || request.Name != name
	})
}
