package preflight

import (
	"context"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	authorizationv1client "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/component-helpers/auth/rbac/validation"
)

const (
	every = "*"
	// A rules review must name a namespace. None can have this name, so the answer has only cluster-wide rules.
	noNamespace = "-"
)

// Permission is one verb on one resource, as RBAC spells them.
type Permission struct {
	// Namespace is empty for the whole cluster.
	Namespace string
	Verb      string
	// Resource may have a subresource, as in pods/log.
	Resource schema.GroupResource
	// Name is empty for all objects.
	Name string
	// URL stands in place of Resource for a path such as /metrics.
	URL string
}

func (p Permission) rule() rbacv1.PolicyRule {
	if p.URL != "" {
		return rbacv1.PolicyRule{Verbs: []string{p.Verb}, NonResourceURLs: []string{p.URL}}
	}
	rule := rbacv1.PolicyRule{Verbs: []string{p.Verb}, APIGroups: []string{p.Resource.Group}, Resources: []string{p.Resource.Resource}}
	if p.Name != "" {
		rule.ResourceNames = []string{p.Name}
	}
	return rule
}

func (p Permission) attributes() *authorizationv1.ResourceAttributes {
	resource, subresource, _ := strings.Cut(p.Resource.Resource, "/")
	return &authorizationv1.ResourceAttributes{
		Namespace: p.Namespace, Verb: p.Verb, Group: p.Resource.Group, Resource: resource, Subresource: subresource, Name: p.Name,
	}
}

func (p Permission) coveredBy(rules []rbacv1.PolicyRule) bool {
	covered, _ := validation.Covers(rules, []rbacv1.PolicyRule{p.rule()})
	return covered
}

// permissionsOf breaks a role's rules down, for a grant in a namespace.
func permissionsOf(rules []rbacv1.PolicyRule, namespace string) []Permission {
	var permissions []Permission
	for _, rule := range rules {
		for _, single := range validation.BreakdownRule(rule) {
			permission := Permission{Verb: single.Verbs[0], URL: strings.Join(single.NonResourceURLs, "")}
			if len(single.Resources) > 0 {
				permission.Namespace = namespace
				permission.Name = strings.Join(single.ResourceNames, "")
				permission.Resource = schema.GroupResource{Group: single.APIGroups[0], Resource: single.Resources[0]}
			}
			permissions = append(permissions, permission)
		}
	}
	return permissions
}

func everything(namespace string) Permission {
	return Permission{Namespace: namespace, Verb: every, Resource: schema.GroupResource{Group: every, Resource: every}}
}

// access finds out what one identity may do. It asks whether that is everything, then for its rules in a namespace,
// and about single permissions only where an authorizer cannot list its rules.
type access struct {
	reviews authorizationv1client.AuthorizationV1Interface
	answers map[Permission]answer
	rules   map[string]ruleList
}

type answer struct {
	allowed bool
	err     error
}

type ruleList struct {
	rules []rbacv1.PolicyRule
	// listed says that RBAC's rules are known, and complete that no other authorizer has a say.
	listed, complete bool
}

func newAccess(reviews authorizationv1client.AuthorizationV1Interface) *access {
	return &access{reviews: reviews, answers: map[Permission]answer{}, rules: map[string]ruleList{}}
}

func (a *access) allows(ctx context.Context, p Permission) (bool, error) {
	if all, err := a.ask(ctx, everything("")); all || err != nil {
		return all, err
	}
	if p.Resource == (schema.GroupResource{Resource: "namespaces"}) && p.Name != "" && p.Verb != "create" {
		// A request for a namespace counts as one inside it.
		p.Namespace = p.Name
	}
	list, err := a.rulesIn(ctx, p.Namespace)
	if covered := p.coveredBy(list.rules); covered || list.complete || err != nil {
		return covered, err
	}
	anyName := p
	anyVerb := p
	anyName.Name = ""
	anyVerb.Name = ""
	anyVerb.Verb = every
	questions := []Permission{everything(p.Namespace), anyVerb, anyName, p}
	if p.URL != "" {
		questions = []Permission{p}
	}
	for _, question := range questions {
		if allowed, err := a.ask(ctx, question); allowed || err != nil {
			return allowed, err
		}
	}
	return false, nil
}

func (a *access) allowsAll(ctx context.Context, permissions []Permission) (bool, error) {
	for _, permission := range permissions {
		if allowed, err := a.allows(ctx, permission); !allowed {
			return false, err
		}
	}
	return true, nil
}

// holds is the test for granting a permission, in which only RBAC's own rules count.
func (a *access) holds(ctx context.Context, p Permission) (bool, error) {
	list, err := a.rulesIn(ctx, p.Namespace)
	if list.listed || err != nil {
		return p.coveredBy(list.rules), err
	}
	return a.allows(ctx, p)
}

func (a *access) ask(ctx context.Context, p Permission) (bool, error) {
	known, asked := a.answers[p]
	if !asked {
		spec := authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: p.attributes()}
		if p.URL != "" {
			spec = authorizationv1.SelfSubjectAccessReviewSpec{
				NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: p.Verb, Path: p.URL},
			}
		}
		review, err := a.reviews.SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{Spec: spec},
			metav1.CreateOptions{})
		known = answer{allowed: err == nil && review.Status.Allowed, err: err}
		a.answers[p] = known
	}
	return known.allowed, known.err
}

func (a *access) rulesIn(ctx context.Context, namespace string) (ruleList, error) {
	if namespace == "" {
		namespace = noNamespace
	}
	if list, asked := a.rules[namespace]; asked {
		return list, nil
	}
	question := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: namespace}}
	review, err := a.reviews.SelfSubjectRulesReviews().Create(ctx, question, metav1.CreateOptions{})
	var list ruleList
	if err == nil {
		list.listed = true
		list.complete = !review.Status.Incomplete
		for _, rule := range review.Status.ResourceRules {
			list.rules = append(list.rules, rbacv1.PolicyRule{
				Verbs: rule.Verbs, APIGroups: rule.APIGroups, Resources: rule.Resources, ResourceNames: rule.ResourceNames,
			})
		}
		for _, rule := range review.Status.NonResourceRules {
			list.rules = append(list.rules, rbacv1.PolicyRule{Verbs: rule.Verbs, NonResourceURLs: rule.NonResourceURLs})
		}
	}
	a.rules[namespace] = list
	return list, unlessAnswer(err)
}
