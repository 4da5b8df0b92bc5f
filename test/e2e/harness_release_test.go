package e2e

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
)

// shr is skeg's own kind, for get, patch, remove and the like.
const shr = "helmreleases.skeg.dev"

// releaseYAML declares a HelmRelease in h.namespace. Each part of spec is unindented YAML, such as "timeout: 2s".
func (h *harness) releaseYAML(name string, spec ...string) string {
	body := strings.ReplaceAll(strings.Join(spec, "\n"), "\n", "\n  ")
	return fmt.Sprintf("apiVersion: skeg.dev/v1\nkind: HelmRelease\nmetadata:\n  name: %s\n  namespace: %s\nspec:\n  %s\n", name, h.namespace, body)
}

// writeRelease writes releaseYAML to NAME.yaml, for the CLI, and returns the path.
func (h *harness) writeRelease(name string, spec ...string) string {
	h.t.Helper()
	return h.writeFile(name+".yaml", h.releaseYAML(name, spec...))
}

// applyRelease applies releaseYAML to the cluster, for the operator.
func (h *harness) applyRelease(name string, spec ...string) {
	h.t.Helper()
	h.apply(h.releaseYAML(name, spec...))
}

func (h *harness) helmRelease(name string) *skegv1.HelmRelease {
	h.t.Helper()
	release := &skegv1.HelmRelease{}
	require.NoError(h.t, runtime.DefaultUnstructuredConverter.FromUnstructured(h.get(shr, name).Object, release))
	return release
}

// waitForRelease waits until a HelmRelease's status describes its current spec and satisfies done.
func (h *harness) waitForRelease(name string, done func(*skegv1.HelmRelease) bool) (release *skegv1.HelmRelease) {
	h.t.Helper()
	h.waitUntil(func() (bool, string) {
		release = h.helmRelease(name)
		status, err := yaml.Marshal(release.Status)
		require.NoError(h.t, err)
		return release.Status.ObservedGeneration == release.Generation && done(release),
			fmt.Sprintf("shr %s at generation %d, whose status is:\n%s", name, release.Generation, status)
	})
	return release
}

// waitForCondition waits for a condition of the current generation. An empty reason matches any.
func (h *harness) waitForCondition(name, conditionType string, status metav1.ConditionStatus, reason string) metav1.Condition {
	h.t.Helper()
	var found *metav1.Condition
	h.waitForRelease(name, func(release *skegv1.HelmRelease) bool {
		found = meta.FindStatusCondition(release.Status.Conditions, conditionType)
		return found != nil && found.ObservedGeneration == release.Generation &&
			found.Status == status && found.Reason == cmp.Or(reason, found.Reason)
	})
	return *found
}

// waitForReady waits until a HelmRelease is Ready at the given revision of Helm's.
func (h *harness) waitForReady(name string, revision int) *skegv1.HelmRelease {
	h.t.Helper()
	return h.waitForRelease(name, func(release *skegv1.HelmRelease) bool {
		return release.Status.Revision == revision && meta.IsStatusConditionTrue(release.Status.Conditions, skegv1.ConditionReady)
	})
}

// record is one of Helm's stored revisions. It is decoded here, so that it does not depend on the code under test.
type record struct {
	Revision int `json:"version"`
	Info     struct{ Status, Description, Notes string }
	Chart    struct {
		Metadata struct{ Name, Version string }
	}
	Values   map[string]any `json:"config"`
	Manifest string
	Hooks    []struct {
		Kind, Name string
		Events     []string
		LastRun    struct{ Phase string } `json:"last_run"`
	}
}

// records returns the stored revisions of a release in h.namespace, oldest first.
func (h *harness) records(release string) []record {
	h.t.Helper()
	secrets, err := h.client.CoreV1().Secrets(h.namespace).List(h.t.Context(), metav1.ListOptions{LabelSelector: "owner=helm,name=" + release})
	require.NoError(h.t, err)
	records := make([]record, len(secrets.Items))
	for i, secret := range secrets.Items {
		unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(secret.Data["release"])))
		require.NoError(h.t, err)
		require.NoError(h.t, json.NewDecoder(unzipped).Decode(&records[i]))
		require.Equal(h.t, records[i].Info.Status, secret.Labels["status"], "status label of %s", secret.Name)
	}
	slices.SortFunc(records, func(a, b record) int { return a.Revision - b.Revision })
	return records
}

// statuses returns Helm's status of each stored revision, oldest first, such as superseded, deployed.
func (h *harness) statuses(release string) []string {
	h.t.Helper()
	var statuses []string
	for _, record := range h.records(release) {
		statuses = append(statuses, record.Info.Status)
	}
	return statuses
}
