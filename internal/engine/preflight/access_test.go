package preflight

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	authorizationv1client "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"
)

// The sandbox has only RBAC, so a small server plays a webhook authorizer, which cannot list its rules.
func TestAccessUnderAnAuthorizerThatListsNoRules(t *testing.T) {
	var mu sync.Mutex
	var asked []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if strings.HasSuffix(r.URL.Path, "rulesreviews") {
			assert.NoError(t, json.NewEncoder(w).Encode(authorizationv1.SelfSubjectRulesReview{Status: authorizationv1.SubjectRulesReviewStatus{Incomplete: true}}))
			return
		}
		var review authorizationv1.SelfSubjectAccessReview
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&review))
		q := review.Spec.ResourceAttributes
		mu.Lock()
		defer mu.Unlock()
		asked = append(asked, strings.Join([]string{q.Namespace, q.Verb, q.Resource, q.Name}, "/"))
		review.Status.Allowed = q.Resource == "configmaps" || (q.Verb == "get" && q.Name == "db")
		assert.NoError(t, json.NewEncoder(w).Encode(review))
	}))
	defer server.Close()
	reviews, err := authorizationv1client.NewForConfig(&rest.Config{Host: server.URL, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: "application/json"}})
	require.NoError(t, err)

	access := newAccess(reviews)
	for _, row := range []struct {
		verb, resource, name string
		want                 bool
	}{
		{"get", "configmaps", "a", true}, {"patch", "configmaps", "b", true},
		{"get", "secrets", "db", true}, {"get", "secrets", "other", false}, {"get", "secrets", "other", false},
	} {
		permission := Permission{Namespace: "apps", Verb: row.verb, Resource: schema.GroupResource{Resource: row.resource}, Name: row.name}
		allowed, err := access.allows(t.Context(), permission)
		require.NoError(t, err)
		assert.Equal(t, row.want, allowed, "%v", row)
		held, err := access.holds(t.Context(), permission)
		require.NoError(t, err)
		assert.False(t, held, "only what RBAC grants may be passed on")
	}
	assert.Equal(t, []string{
		"/*/*/", "apps/*/*/", "apps/*/configmaps/", "apps/*/secrets/", "apps/get/secrets/", "apps/get/secrets/db", "apps/get/secrets/other",
	}, asked)
}
