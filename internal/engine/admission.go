package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/skeg-dev/skeg/internal/helmrelease/crd"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// ErrNoAdmissionPolicy says that nothing asks for the verb escalate.
var ErrNoAdmissionPolicy = errors.New("the ValidatingAdmissionPolicy " + crd.AdmissionPolicyName + " is not installed")

// PublishMode tells the admission policy how this operator runs, unless its chart has done so.
// served is the one namespace that it serves, or "" for all.
func (e *Engine) PublishMode(ctx context.Context, served string, legacyAPIs bool) error {
	policy := manifest.ID{Group: "admissionregistration.k8s.io", Kind: "ValidatingAdmissionPolicyBinding", Name: crd.AdmissionPolicyName}
	// An operator that may not look must assume that the policy is there.
	switch live, _, err := e.Reader().Find(ctx, policy, "v1"); {
	case err == nil && live == nil:
		return ErrNoAdmissionPolicy
	case err != nil && !apierrors.IsForbidden(err):
		return fmt.Errorf("read %s: %w", policy, err)
	}
	id := admissionRoleID(served, crd.AdmissionRoleName)
	live, _, err := e.Reader().Find(ctx, id, "v1")
	if err != nil {
		return fmt.Errorf("read %s: %w", id, err)
	}
	if live != nil && manifest.Owner(live) != "" {
		return nil
	}
	mode := crd.OperatorMode{Tenants: e.options.DefaultServiceAccount != "", Namespace: e.options.OperatorNamespace, LegacyAPIs: legacyAPIs}
	if mode.Account, err = e.ownAccount(ctx); err != nil {
		return err
	}
	if live == nil && len(mode.Rules()) == 0 {
		return nil
	}
	objects, err := admissionRole(id, mode)
	if err != nil {
		return err
	}
	for _, object := range objects {
		resource, err := e.Reader().Discovery.Resource(ctx, object.GroupVersionKind())
		if err == nil {
			_, err = e.clients.Writer.Apply(ctx, resource, object.Unstructured, cluster.ForReal)
		}
		if err != nil {
			return fmt.Errorf("write %s: %w", object.ID(), err)
		}
	}
	return nil
}

// ownAccount returns the caller's ServiceAccount as NAMESPACE:NAME, or "" for another kind of user.
func (e *Engine) ownAccount(ctx context.Context) (string, error) {
	reviews := cluster.Resource{GroupVersionResource: authenticationv1.SchemeGroupVersion.WithResource("selfsubjectreviews")}
	question := &unstructured.Unstructured{}
	question.SetGroupVersionKind(authenticationv1.SchemeGroupVersion.WithKind("SelfSubjectReview"))
	answer, err := e.clients.Writer.In(reviews, "").Create(ctx, question, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("ask who the operator is: %w", err)
	}
	user, _, _ := unstructured.NestedString(answer.Object, "status", "userInfo", "username")
	if account, isAccount := strings.CutPrefix(user, "system:serviceaccount:"); isAccount {
		return account, nil
	}
	return "", nil
}

func admissionRoleID(namespace, name string) manifest.ID {
	if namespace == "" {
		return manifest.ID{Group: rbacv1.GroupName, Kind: "ClusterRole", Name: name}
	}
	return manifest.ID{Group: rbacv1.GroupName, Kind: "Role", Namespace: namespace, Name: name}
}

// admissionRole returns the role that states a mode, and its binding. The cluster-wide kinds have the same fields.
func admissionRole(id manifest.ID, mode crd.OperatorMode) (objects []manifest.Object, err error) {
	meta := metav1.ObjectMeta{Namespace: id.Namespace, Name: id.Name}
	kind := func(kind string) metav1.TypeMeta {
		return metav1.TypeMeta{APIVersion: schema.GroupVersion{Group: id.Group, Version: "v1"}.String(), Kind: kind}
	}
	for _, typed := range []runtime.Object{
		&rbacv1.Role{TypeMeta: kind(id.Kind), ObjectMeta: meta, Rules: append([]rbacv1.PolicyRule{}, mode.Rules()...)},
		&rbacv1.RoleBinding{
			TypeMeta: kind(id.Kind + "Binding"), ObjectMeta: meta,
			RoleRef:  rbacv1.RoleRef{APIGroup: id.Group, Kind: id.Kind, Name: id.Name},
			Subjects: []rbacv1.Subject{{APIGroup: id.Group, Kind: rbacv1.UserKind, Name: crd.AdmissionUser}},
		},
	} {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
		if err != nil {
			return nil, err
		}
		objects = append(objects, manifest.Object{Unstructured: &unstructured.Unstructured{Object: fields}})
	}
	return objects, nil
}
