package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/skeg-dev/skeg/internal/engine/preflight"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// rbacLabel says of each printed role and binding which part it belongs to.
const rbacLabel = "skeg.dev/rbac"

// RBAC is the objects that give a release its rights, in the order in which to apply them.
type RBAC struct {
	// Missing are the namespaces and the account that the roles and bindings need.
	Missing []runtime.Object
	// Required is for the account that acts for the release, and so is Optional, which only improves diagnosis.
	Required, Optional []runtime.Object
	// SCCs is for the accounts of the release's pods.
	SCCs     []runtime.Object
	Findings []plan.Finding
}

func (l *rightsCollector) objects(ctx context.Context, account string, uses []preflight.SCCUse) (*RBAC, error) {
	name := "skeg:" + l.release.Namespace + ":" + l.release.Name
	subject := rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: l.release.Namespace, Name: account}
	required := l.required.Rules()
	optional := l.diagnosis.Without(l.required).Rules()
	result := &RBAC{
		Required: grantAll(name, "required", subject, required), Optional: grantAll(name+":diagnosis", "optional", subject, optional),
	}
	for _, use := range uses {
		pods := rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: use.Namespace, Name: use.Account}
		result.SCCs = append(result.SCCs, grantAll(name+":scc:"+use.Account, "scc", pods,
			map[string][]rbacv1.PolicyRule{use.Namespace: use.Rules})...)
	}
	namespaces := slices.Concat(slices.Collect(maps.Keys(required)), slices.Collect(maps.Keys(optional)), []string{subject.Namespace})
	for _, namespace := range slices.Compact(slices.Sorted(slices.Values(namespaces))) {
		missing, err := l.missingNamespace(ctx, namespace)
		if err != nil {
			return nil, err
		}
		result.Missing = append(result.Missing, missing...)
	}
	_, err := l.client.Core.ServiceAccounts(subject.Namespace).Get(ctx, account, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		result.Missing = append(result.Missing, &corev1.ServiceAccount{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceAccount"},
			ObjectMeta: metav1.ObjectMeta{Namespace: subject.Namespace, Name: account},
		})
		err = nil
	}
	return result, err
}

// missingNamespace returns a namespace that has to exist before a Role can. The account then need not create namespaces.
func (l *rightsCollector) missingNamespace(ctx context.Context, name string) ([]runtime.Object, error) {
	if name == "" {
		return nil, nil
	}
	created := name == l.owner.Namespace && l.release.Spec.CreateNamespace
	own, inChart := l.first.contents.Find(manifest.ID{Kind: "Namespace", Name: name})
	switch _, err := l.client.Core.Namespaces().Get(ctx, name, metav1.GetOptions{}); {
	case err == nil, apierrors.IsForbidden(err) && !created:
		return nil, nil
	case !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err):
		return nil, fmt.Errorf("read namespace %s: %w", name, err)
	}
	namespace := &corev1.Namespace{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}, ObjectMeta: metav1.ObjectMeta{Name: name}}
	if created {
		namespace.Labels = map[string]string{"name": name}
		if metadata := l.release.Spec.NamespaceMetadata; metadata != nil {
			namespace.Labels = labels.Merge(namespace.Labels, metadata.Labels)
			namespace.Annotations = metadata.Annotations
		}
	}
	if inChart {
		// With the release's marks on it, the install takes it for its own.
		namespace.Labels = labels.Merge(namespace.Labels, own.GetLabels())
		namespace.Annotations = labels.Merge(namespace.Annotations, own.GetAnnotations())
	}
	return []runtime.Object{namespace}, nil
}

// grantAll returns a role and a binding for each namespace's rules, and cluster-wide ones for those under "".
func grantAll(name, part string, subject rbacv1.Subject, rules map[string][]rbacv1.PolicyRule) []runtime.Object {
	var objects []runtime.Object
	kindOf := func(kind string) metav1.TypeMeta {
		return metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind}
	}
	for _, namespace := range slices.Sorted(maps.Keys(rules)) {
		metadata := metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{rbacLabel: part}}
		subjects := []rbacv1.Subject{subject}
		role := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name}
		if namespace == "" {
			role.Kind = "ClusterRole"
			objects = append(objects,
				&rbacv1.ClusterRole{TypeMeta: kindOf(role.Kind), ObjectMeta: metadata, Rules: rules[namespace]},
				&rbacv1.ClusterRoleBinding{TypeMeta: kindOf("ClusterRoleBinding"), ObjectMeta: metadata, Subjects: subjects, RoleRef: role})
			continue
		}
		objects = append(objects,
			&rbacv1.Role{TypeMeta: kindOf(role.Kind), ObjectMeta: metadata, Rules: rules[namespace]},
			&rbacv1.RoleBinding{TypeMeta: kindOf("RoleBinding"), ObjectMeta: metadata, Subjects: subjects, RoleRef: role})
	}
	return objects
}
