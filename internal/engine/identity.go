package engine

import (
	"cmp"
	"context"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
)

// IsTenant reports whether the releases of a namespace must be kept from the operator's rights and credentials.
func (e *Engine) IsTenant(namespace string) bool {
	return e.options.DefaultServiceAccount != "" && namespace != e.options.OperatorNamespace
}

// homeAccount names the ServiceAccount as which a release reads what lies beside its HelmRelease, or returns "".
// Anyone may write a release that has one, so it must get nothing of the operator's. The admission policy guards the others.
func (e *Engine) homeAccount(release *v1.HelmRelease) string {
	if release.Spec.KubeConfig == nil && release.Spec.ServiceAccountName != "" {
		return release.Spec.ServiceAccountName
	}
	if e.IsTenant(release.Namespace) {
		return e.options.DefaultServiceAccount
	}
	return ""
}

// isConfined reports whether a release may learn only what its own account can.
func (e *Engine) isConfined(release *v1.HelmRelease) bool {
	return e.IsTenant(release.Namespace) || (e.options.ConfineAccounts && e.homeAccount(release) != "")
}

// AsCaller returns an engine that reads sources as the caller and has no default account,
// and the account that the release would have had by default, or "".
func (e *Engine) AsCaller(release *v1.HelmRelease) (caller *Engine, defaultAccount string) {
	if e.IsTenant(release.Namespace) && release.Spec.KubeConfig == nil {
		defaultAccount = e.options.DefaultServiceAccount
	}
	caller = e.With(e.options)
	caller.asCaller = true
	return caller, defaultAccount
}

// account names the ServiceAccount that a release acts as on the cluster that it goes to, or returns "".
// On a remote cluster a tenant has only the rights of its own kubeconfig, so the default does not apply there.
func (e *Engine) account(release *v1.HelmRelease) string {
	if release.Spec.KubeConfig == nil && e.IsTenant(release.Namespace) && !e.asCaller {
		return cmp.Or(release.Spec.ServiceAccountName, e.options.DefaultServiceAccount)
	}
	return release.Spec.ServiceAccountName
}

// actingFor returns the engine of the cluster that a release goes to,
// and the clients through which its objects and records are read and written there.
func (e *Engine) actingFor(ctx context.Context, release *v1.HelmRelease) (*Engine, cluster.Clients, error) {
	there, err := e.at(ctx, release)
	if err != nil {
		return nil, cluster.Clients{}, err
	}
	clients := there.clients
	if account := e.account(release); account != "" {
		clients, err = clients.AsServiceAccount(release.Namespace, account)
	}
	return there, clients, err
}

// homeReader returns the client through which a release reads what lies beside its HelmRelease. It is nil offline.
func (e *Engine) homeReader(release *v1.HelmRelease) (*cluster.Client, error) {
	account := e.homeAccount(release)
	if e.home.Reader == nil || account == "" || e.asCaller {
		return e.home.Reader, nil
	}
	clients, err := e.home.AsServiceAccount(release.Namespace, account)
	return clients.Reader, err
}

// MaySee reports whether a release may learn anything about another HelmRelease.
func (e *Engine) MaySee(ctx context.Context, release *v1.HelmRelease, other types.NamespacedName) (bool, error) {
	if other.Namespace == release.Namespace || !e.isConfined(release) {
		return true, nil
	}
	client, err := e.homeReader(release)
	if err != nil {
		return false, err
	}
	review, err := client.Reviews.SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: "get", Group: v1.GroupVersion.Group, Resource: HelmReleases().Resource, Namespace: other.Namespace, Name: other.Name,
		}},
	}, metav1.CreateOptions{})
	if err != nil {
		return false, fmt.Errorf("ask whether the release may read the HelmRelease %s: %w", other, err)
	}
	return review.Status.Allowed, nil
}
