package preflight

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// Rights is a set of permissions.
type Rights map[Permission]bool

// Add adds the needs' permissions.
func (r Rights) Add(needs ...Need) {
	for _, need := range needs {
		r[need.Permission] = true
	}
}

// Rights returns the least with which the operation can be carried out.
func (o Operation) Rights() Rights {
	rights := Rights{}
	rights.Add(o.Needs...)
	for _, step := range o.Steps {
		rights.Add(step.needs()...)
	}
	for _, step := range o.Steps {
		// Only the claims themselves say which of them a StatefulSet or a custom resource has.
		if id := step.ID(); id.Namespace != "" && (id.IsCustom() || len(claimTemplates(step.Unstructured)) > 0) {
			rights[Permission{Namespace: id.Namespace, Verb: "list", Resource: corev1.Resource("persistentvolumeclaims")}] = true
		}
	}
	for _, g := range o.grants() {
		rights.Add(g.leastNeeds()...)
	}
	return rights
}

// DiagnosisRights returns the reads that let skeg say why the operation's objects are not ready.
func (o Operation) DiagnosisRights() Rights {
	rights := Rights{}
	add := func(namespace, verb, resource, name string) {
		rights[Permission{Namespace: namespace, Verb: verb, Resource: schema.ParseGroupResource(resource), Name: name}] = true
	}
	for _, step := range o.Steps {
		if namespace := step.GetNamespace(); namespace != "" {
			add(namespace, "get", "namespaces", namespace)
			add(namespace, "list", "events", "")
		}
		if step.ID().IsCore("PersistentVolumeClaim") {
			add("", "get", "storageclasses.storage.k8s.io", "")
		}
	}
	for _, w := range o.workloads() {
		namespace := w.GetNamespace()
		add(namespace, "list", "pods", "")
		add(namespace, "get", "pods/log", "")
		if w.GetKind() == "Deployment" {
			add(namespace, "list", "replicasets.apps", "")
		}
		if w.Hook == nil && !w.passes() {
			add(namespace, "list", "horizontalpodautoscalers.autoscaling", "")
		}
		if slices.ContainsFunc(w.pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.PersistentVolumeClaim != nil || volume.Ephemeral != nil }) {
			add(namespace, "get", "persistentvolumeclaims", "")
			add("", "get", "storageclasses.storage.k8s.io", "")
		}
	}
	return rights
}

// Stable joins the rights of two renders. Where each has names that the other lacks,
// the chart makes names up, and the permission must hold for any.
func Stable(first, second Rights) Rights {
	joined := maps.Clone(first)
	varying := Rights{}
	maps.Copy(joined, second)
	for permission := range first {
		if !second[permission] {
			permission.Name = ""
			varying[permission] = true
		}
	}
	for permission := range second {
		if !first[permission] {
			if permission.Name = ""; varying[permission] {
				joined[permission] = true
			}
		}
	}
	return joined
}

// hasBroader reports whether another permission in the set includes p.
func (r Rights) hasBroader(p Permission) bool {
	broader := []Permission{p}
	for _, widen := range []func(*Permission){
		func(p *Permission) { p.Namespace = "" }, func(p *Permission) { p.Name = "" }, func(p *Permission) { p.Verb = every },
		func(p *Permission) { p.Resource.Group = every }, func(p *Permission) { p.Resource.Resource = every },
	} {
		for _, other := range broader {
			widen(&other)
			broader = append(broader, other)
		}
	}
	return slices.ContainsFunc(broader, func(other Permission) bool { return other != p && r[other] })
}

// Without returns the rights that held does not include.
func (r Rights) Without(held Rights) Rights {
	rest := maps.Clone(r)
	maps.DeleteFunc(rest, func(p Permission, _ bool) bool { return held[p] || held.hasBroader(p) })
	return rest
}

// Rules returns the rights as few and sorted rules for each namespace. Those under "" are cluster-wide.
func (r Rights) Rules() map[string][]rbacv1.PolicyRule {
	verbs := map[Permission][]string{}
	for permission := range r {
		if !r.hasBroader(permission) {
			target := permission
			target.Verb = ""
			verbs[target] = append(verbs[target], permission.Verb)
		}
	}
	rules := map[string][]rbacv1.PolicyRule{}
	for _, target := range slices.SortedFunc(maps.Keys(verbs), func(a, b Permission) int {
		return cmp.Or(strings.Compare(a.URL, b.URL), strings.Compare(a.Resource.Group, b.Resource.Group),
			strings.Compare(a.Resource.Resource, b.Resource.Resource), strings.Compare(a.Name, b.Name))
	}) {
		rule := target.rule()
		rule.Verbs = distinct(verbs[target])
		rules[target.Namespace] = merge(rules[target.Namespace], rule)
	}
	return rules
}

// merge adds a rule for one resource to one that differs only in its resources or only in its names.
func merge(rules []rbacv1.PolicyRule, rule rbacv1.PolicyRule) []rbacv1.PolicyRule {
	for i, other := range rules {
		named := len(rule.ResourceNames) > 0
		switch {
		case !slices.Equal(other.Verbs, rule.Verbs) || !slices.Equal(other.APIGroups, rule.APIGroups) || named != (len(other.ResourceNames) > 0):
		case !named:
			rules[i].Resources = append(other.Resources, rule.Resources...)
			rules[i].NonResourceURLs = append(other.NonResourceURLs, rule.NonResourceURLs...)
			return rules
		case slices.Equal(other.Resources, rule.Resources):
			rules[i].ResourceNames = append(other.ResourceNames, rule.ResourceNames...)
			return rules
		}
	}
	return append(rules, rule)
}

// SCCUse is the right of a pod's account to use SCCs.
type SCCUse struct {
	Namespace, Account string
	Rules              []rbacv1.PolicyRule
}

// LeastSCCs returns the narrowest SCC for each account whose pods need more than every account gets, or than the chart gives it.
func (c *Checker) LeastSCCs(ctx context.Context) ([]SCCUse, []plan.Finding, error) {
	if !isOpenShift(c.APIs) {
		return nil, nil, nil
	}
	known, err := readCatalogue(ctx, c.Caller, c.APIs, c.Steps)
	if err != nil {
		return nil, nil, err
	}
	c.roles = map[manifest.ID]liveRole{}
	var findings []plan.Finding
	if known.assumed {
		findings = append(findings, finding.Unchecked(finding.PolicyUnknown, "", "pods were "+assumedSCCs))
	}
	namespaces, wanting, err := c.wantingSCCs(ctx, known)
	if err != nil {
		return nil, nil, err
	}
	var uses []SCCUse
	for _, account := range slices.SortedFunc(maps.Keys(wanting), func(a, b podAccount) int { return strings.Compare(a.user(), b.user()) }) {
		rights := Rights{}
		namespace := namespaces[account.namespace]
		for _, name := range known.narrowest(namespace, wanting[account]) {
			rights[useOf("", name)] = true
		}
		if len(rights) == 0 {
			found := (&constraints{Checker: c, catalogue: known}).describe(namespace, wanting[account], false)
			found.Severity = plan.SeverityWarning
			findings = append(findings, found)
			continue
		}
		uses = append(uses, SCCUse{Namespace: account.namespace, Account: account.name, Rules: rights.Rules()[""]})
	}
	return uses, findings, nil
}

func (c *Checker) wantingSCCs(ctx context.Context, known *catalogue) (map[string]metav1.ObjectMeta, map[podAccount][]workload, error) {
	namespaces := map[string]metav1.ObjectMeta{}
	wanting := map[podAccount][]workload{}
	forAll := slices.DeleteFunc(defaultSCCs(), func(s scc) bool { return len(s.Groups) == 0 })
	for _, w := range c.workloads() {
		account := podAccount{namespace: w.GetNamespace(), name: w.account()}
		namespace, read := namespaces[account.namespace]
		if !read {
			namespace = metav1.ObjectMeta{Name: account.namespace}
			if live, err := c.Caller.Core.Namespaces().Get(ctx, account.namespace, metav1.GetOptions{}); err == nil {
				namespace = live.ObjectMeta
			} else if err = unlessAnswer(err); err != nil {
				return nil, nil, err
			}
			namespaces[account.namespace] = namespace
		}
		planned, err := c.plannedRules(ctx, account, w.Stage)
		if err != nil {
			return nil, nil, err
		}
		if underSCC(namespace, w) && !slices.ContainsFunc(known.admitting(namespace, w), func(s scc) bool {
			return account.listedIn(s) || useOf("", s.Name).coveredBy(planned) ||
				slices.ContainsFunc(forAll, func(free scc) bool { return free.Name == s.Name })
		}) {
			wanting[account] = append(wanting[account], w)
		}
	}
	return namespaces, wanting, nil
}
