package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/helmrelease/fluxv1"
)

// oldAPI is a test's view of one of the Flux Helm Operator's resources.
type oldAPI struct {
	*harness

	api fluxv1.API
	// kind is for get, patch, remove and the like.
	kind string
}

// old adds the CRD if it is missing. Other tests share it, so it stays.
func (h *harness) old(api fluxv1.API) oldAPI {
	h.t.Helper()
	objects, err := parseObjects(string(api.CRD()))
	require.NoError(h.t, err)
	if _, err = h.resource("CustomResourceDefinition").Create(h.t.Context(), objects[0], metav1.CreateOptions{FieldValidation: "Strict"}); !apierrors.IsAlreadyExists(err) {
		require.NoError(h.t, err)
	}
	h.waitForObject("CustomResourceDefinition", objects[0].GetName(), func(crd *unstructured.Unstructured) bool {
		return conditionStatus(crd, "Established") == "True"
	})
	return oldAPI{harness: h, api: api, kind: objects[0].GetName()}
}

// put applies a resource. Each part of spec is unindented YAML.
func (o oldAPI) put(name string, spec ...string) {
	o.t.Helper()
	o.apply(strings.Replace(o.releaseYAML(name, spec...), "skeg.dev/v1", string(o.api), 1))
}

// await waits for a status that is done.
func (o oldAPI) await(name string, done func(*fluxv1.HelmRelease) bool) (status fluxv1.Status) {
	o.t.Helper()
	o.waitUntil(func() (bool, string) {
		resource, err := fluxv1.Decode(o.get(o.kind, name).Object)
		require.NoError(o.t, err)
		status = resource.Status
		text, err := yaml.Marshal(status)
		require.NoError(o.t, err)
		return done(resource), fmt.Sprintf("%s at generation %d, whose status is:\n%s", name, resource.Generation, text)
	})
	return status
}

// condition waits until the present generation has a condition whose message contains a text.
func (o oldAPI) condition(name, kind string, status metav1.ConditionStatus, text string) fluxv1.Status {
	o.t.Helper()
	return o.await(name, func(r *fluxv1.HelmRelease) bool {
		found := r.Status.Condition(kind)
		return r.Status.ObservedGeneration == r.Generation && found.Status == status && strings.Contains(found.Message+"\n", text)
	})
}

func (o oldAPI) released(name string, revision int) fluxv1.Status {
	o.t.Helper()
	return o.condition(name, fluxv1.ConditionReleased, metav1.ConditionTrue, fmt.Sprintf("as revision %d\n", revision))
}

func (o oldAPI) failed(name, text string) fluxv1.Status {
	o.t.Helper()
	return o.condition(name, fluxv1.ConditionReleased, metav1.ConditionFalse, text)
}

func (o oldAPI) antecedentOf(kind, name string) string {
	o.t.Helper()
	return o.get(kind, name).GetAnnotations()[o.api.AntecedentKey()]
}

// startLegacyOperator has no Tiller, unless args enable v2. They must then give its address on loopback too.
func (h *harness) startLegacyOperator(args ...string) *process {
	h.t.Helper()
	return h.withEnv("HELM_VERSION=v3").startOperator(append([]string{"--legacy-apis", "--tiller-namespace", h.id}, args...)...)
}

// push calls an operator's push hook.
func (p *process) push() {
	t := p.h.t
	t.Helper()
	p.waitForOutput("listen=")
	address := regexp.MustCompile(`listen=(127\.0\.0\.1:\d+)`).FindStringSubmatch(p.output())[1]
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+address+"/api/v1/sync-git", nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	require.Equal(t, http.StatusOK, response.StatusCode)
}

// syncs counts an operator's finished syncs of a legacy release.
func (p *process) syncs(release string) (count float64) {
	p.h.t.Helper()
	for name, value := range p.series("flux_helm_operator_release_duration_seconds_count") {
		if strings.Contains(name, `release_name="`+release+`"`) {
			count += value
		}
	}
	return count
}

// resync makes an operator sync a legacy release from start to end, by its push hook.
func (p *process) resync(release string) {
	p.h.t.Helper()
	// The first to end may have begun before this call.
	wanted := p.syncs(release) + 2
	p.h.waitFor("two syncs of "+release, func() bool {
		p.push()
		return p.syncs(release) >= wanted
	})
}

// statusWrites counts the operator's writes to a legacy resource.
func (o oldAPI) statusWrites(name string, since time.Time) int {
	o.t.Helper()
	return len(o.objectWrites("operator", "helmreleases", name, since))
}
