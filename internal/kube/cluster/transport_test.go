package cluster_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/skeg-dev/skeg/internal/kube/cluster"
)

func TestTheReaderSendsNoWrite(t *testing.T) {
	var arrived []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		arrived = append(arrived, request.Method+" "+request.URL.Query().Get("dryRun")+" "+request.Header.Get("Impersonate-User"))
		w.WriteHeader(http.StatusTeapot)
	}))
	defer server.Close()
	clients, err := cluster.Connect(&rest.Config{Host: server.URL}, time.Minute)
	require.NoError(t, err)
	clients, err = clients.AsServiceAccount("apps", "deployer")
	require.NoError(t, err)

	ctx, reader := t.Context(), clients.Reader
	resource := cluster.Resource{GroupVersionResource: schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}}
	object := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Namespace", "metadata": map[string]any{"name": "a"}}}
	_, err = reader.Apply(ctx, resource, object, cluster.ForReal)
	require.ErrorContains(t, err, "it would write")
	_, err = reader.Create(ctx, resource, object, cluster.ForReal)
	require.ErrorContains(t, err, "it would write")
	require.ErrorContains(t, reader.Delete(ctx, resource, object), "it would write")
	_, err = reader.Apply(ctx, resource, object, cluster.DryRun)
	require.True(t, cluster.IsAPIError(err))
	assert.Equal(t, []string{"PATCH All system:serviceaccount:apps:deployer"}, arrived)
}
