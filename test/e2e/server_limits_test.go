package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skeg-dev/skeg/internal/finding"
	skegcluster "github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/release"
)

func TestWhatIsTooLargeBlocksThePlan(t *testing.T) {
	t.Parallel()
	noise := make([]byte, 765<<10)
	_, _ = rand.Read(noise)
	for name, row := range map[string]struct {
		chart files
		want  []string
	}{
		"notes":       {files{"templates/NOTES.txt": base64.StdEncoding.EncodeToString(noise)}, []string{finding.RecordTooLarge, "release record"}},
		"held values": {templates(metadataYAML("v1", "Secret", "seed", nil) + "data: {seed: {{ randBytes 550000 }} }"), []string{finding.RecordTooLarge, "held values"}},
		"annotations": {templates(configMapYAML("a", "", `long: {{ repeat 270000 "a" }}`)), []string{finding.InvalidObject, "262144"}},
		"label":       {templates(metadataYAML("v1", "ConfigMap", "a", nil) + `  labels: {long: {{ repeat 64 "a" }} }`), []string{finding.InvalidObject, "63"}},
		"request":     {templates(configMapYAML("a", `long: {{ repeat 3200000 "a" }}`)), []string{"ConfigMap/", "3145728"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHarness(t)
			h.tool("skeg").deploy(rollout{chart: h.writeChart("app", "1.0.0", row.chart)}).fails(row.want...)
			assert.Empty(t, h.writes("skeg", time.Time{}))
		})
	}
}

func TestObjectThatEtcdRefusesFailsAtOnce(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.apply(h.widgetCRDYAML("colour"))
	// etcd refuses the first, and the server's client for etcd the second.
	for _, size := range []int{1_700_000, 2_300_000} {
		chart := h.rolloutOf("1.0.0", h.widgetYAML("large", fmt.Sprintf(`colour: {{ repeat %d "a" }}`, size)))
		output := h.tool("skeg").deploy(chart).fails("by default etcd stores no object over 1536 KiB").output()
		assert.NotContains(t, output, "waiting")
	}
	assert.Equal(t, []string{"failed", "failed"}, h.statuses(releaseName))
}

func TestLongestNamesFit(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.startOperator()
	name, releaseName := strings.Repeat("n", 253), strings.Repeat("r", 53)
	h.applyRelease(name, h.servedChart(h.noteChart("1.0.0")), "releaseName: "+releaseName)
	h.waitForReady(name, 1)
	h.waitForEvent(name, "Installed")
	assert.Equal(t, []string{"deployed"}, h.statuses(releaseName))
	h.remove(shr, name)
	h.waitUntilGone(shr, name)
	assert.Empty(t, h.list("Secret", ""))
}

// expiring answers each request for a next page as a server does that has compacted the list's snapshot.
// That takes the real one five minutes. It is the real one that takes the token on offer.
type expiring struct {
	next    http.RoundTripper
	expired *atomic.Int32
}

func (e expiring) RoundTrip(request *http.Request) (*http.Response, error) {
	const newest = -1
	var token struct {
		Version  string `json:"v"`
		Snapshot int64  `json:"rv"`
		Start    string `json:"start"`
	}
	text, _ := base64.RawURLEncoding.DecodeString(request.URL.Query().Get("continue"))
	if json.Unmarshal(text, &token) != nil || token.Snapshot == newest {
		return e.next.RoundTrip(request)
	}
	e.expired.Add(1)
	token.Snapshot = newest
	text, _ = json.Marshal(token)
	status := apierrors.NewResourceExpired("the continue parameter is too old").ErrStatus
	status.TypeMeta, status.Continue = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, base64.RawURLEncoding.EncodeToString(text)
	body, err := json.Marshal(status)
	return &http.Response{
		StatusCode: http.StatusGone, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(bytes.NewReader(body)), Request: request,
	}, err
}

func TestListsGoOnPastAnExpiredPage(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	const count = 260
	documents := make([]string, count)
	for i := range documents {
		documents[i] = metadataYAML("v1", "Secret", fmt.Sprint("s", i), nil)
	}
	h.apply(joinYAML(documents...))
	var expired atomic.Int32
	config := h.box.Config()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return expiring{next, &expired} })

	clients, err := skegcluster.Connect(config, time.Minute)
	require.NoError(t, err)
	items, err := clients.Reader.ListMetadata(t.Context(), "secrets", h.namespace, "")
	require.NoError(t, err)
	assert.Len(t, items, count)

	client := h.libraryClient(config, release.Options{})
	planned, err := client.Plan(t.Context(), h.libraryRelease("app", "1.0.0",
		configMapYAML("census", `seen: "{{ len (lookup "v1" "Secret" .Release.Namespace "").items }}"`)))
	require.NoError(t, err)
	require.NoError(t, client.Apply(t.Context(), planned))
	assert.Equal(t, fmt.Sprint(count), field(h.get("ConfigMap", "census"), "data", "seen"))
	assert.EqualValues(t, 2, expired.Load())
}
