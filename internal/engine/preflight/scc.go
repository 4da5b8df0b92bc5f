package preflight

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

const (
	authenticated = "system:authenticated"
	sccRolePrefix = "system:openshift:scc:"
)

func sccKind() schema.GroupKind {
	return schema.GroupKind{Group: "security.openshift.io", Kind: "SecurityContextConstraints"}
}

func useOf(namespace, name string) Permission {
	return Permission{
		Namespace: namespace, Verb: "use", Resource: schema.GroupResource{
			Group: sccKind().Group, Resource: "securitycontextconstraints",
		}, Name: name,
	}
}

// isOpenShift reports whether the cluster admits pods by SCCs.
func isOpenShift(apis *cluster.APIs) bool { return apis.PreferredVersion(sccKind()) != "" }

// catalogue is the SCCs by which pods are judged, the narrowest first.
type catalogue struct {
	all []scc
	// assumed says that these are the defaults, because the cluster's could not be read.
	assumed bool
}

const assumedSCCs = "judged against OpenShift's default SCCs, because the cluster's may not be read"

// readCatalogue adds the SCCs that the steps write to the cluster's.
func readCatalogue(ctx context.Context, client *cluster.Client, apis *cluster.APIs, steps []Step) (*catalogue, error) {
	resource, _ := apis.Preferred(sccKind())
	items, err := client.List(ctx, resource, "", "")
	result := &catalogue{assumed: err != nil}
	if result.assumed {
		result.all = defaultSCCs()
	}
	for _, item := range items {
		result.add(item.Object)
	}
	for _, step := range steps {
		if step.ID().GroupKind() == sccKind() {
			result.add(step.Object.Object)
		}
	}
	result.sort()
	return result, unlessAnswer(err)
}

func (c *catalogue) sort() {
	slices.SortFunc(c.all, func(a, b scc) int {
		return cmp.Or(slices.Compare(a.breadth(), b.breadth()), strings.Compare(a.Name, b.Name))
	})
}

func (c *catalogue) add(object map[string]any) {
	if added, ok := decode[scc](object); ok {
		c.all = append(slices.DeleteFunc(c.all, func(s scc) bool { return s.Name == added.Name }), added)
	}
}

// admitting returns the SCCs that admit the pods of all the workloads.
func (c *catalogue) admitting(namespace metav1.ObjectMeta, workloads ...workload) []scc {
	return slices.DeleteFunc(slices.Clone(c.all), func(s scc) bool {
		return slices.ContainsFunc(workloads, func(w workload) bool { return len(s.refuses(&w.pod, namespace)) > 0 })
	})
}

// narrowest names the one SCC that admits all the workloads, or else one for each. It is empty if some have none.
func (c *catalogue) narrowest(namespace metav1.ObjectMeta, workloads []workload) []string {
	if common := c.admitting(namespace, workloads...); len(common) > 0 {
		return []string{common[0].Name}
	}
	var names []string
	for _, w := range workloads {
		own := c.admitting(namespace, w)
		if len(own) == 0 {
			return nil
		}
		names = append(names, own[0].Name)
	}
	return distinct(names)
}

// underSCC reports whether SCC admission looks at a pod at all.
func underSCC(namespace metav1.ObjectMeta, w workload) bool {
	system := []string{"default", "kube-system", "kube-public", "openshift", "openshift-infra", "openshift-node"}
	level := namespace.Labels["openshift.io/run-level"]
	return level != "0" && level != "1" && !slices.Contains(system, namespace.Name) &&
		(w.pod.Spec.OS == nil || w.pod.Spec.OS.Name != corev1.Windows)
}

// podAccount is the service account that a pod runs as.
type podAccount struct{ namespace, name string }

func (a podAccount) user() string { return "system:serviceaccount:" + a.namespace + ":" + a.name }

func (a podAccount) groups() []string {
	return []string{authenticated, "system:serviceaccounts", "system:serviceaccounts:" + a.namespace}
}

func (a podAccount) listedIn(s scc) bool {
	return slices.Contains(s.Users, a.user()) || slices.ContainsFunc(a.groups(), func(group string) bool {
		return slices.Contains(s.Groups, group)
	})
}

func (a podAccount) boundBy(object manifest.Object, namespace string) bool {
	binding, _ := decode[rbacv1.RoleBinding](object.Object)
	return (binding.Namespace == "" || binding.Namespace == namespace) &&
		slices.ContainsFunc(binding.Subjects, func(subject rbacv1.Subject) bool {
			return map[string]bool{
				rbacv1.ServiceAccountKind: subject.Name == a.name && cmp.Or(subject.Namespace, binding.Namespace) == a.namespace,
				rbacv1.UserKind:           subject.Name == a.user(),
				rbacv1.GroupKind:          slices.Contains(a.groups(), subject.Name),
			}[subject.Kind]
		})
}

// rulesFor returns the rules that the bindings among objects give the account in a namespace. Roles that are not among them are read.
func (c *Checker) rulesFor(
	ctx context.Context, account podAccount, namespace string, objects []manifest.Object,
) ([]rbacv1.PolicyRule, error) {
	var rules []rbacv1.PolicyRule
	for _, binding := range objects {
		if !isBinding(binding.ID()) || !account.boundBy(binding, namespace) {
			continue
		}
		id := boundRole(binding)
		if at := slices.IndexFunc(objects, func(object manifest.Object) bool { return object.ID() == id }); at >= 0 {
			role, _ := decode[rbacv1.ClusterRole](objects[at].Object)
			rules = append(rules, role.Rules...)
		} else if name, forSCC := strings.CutPrefix(id.Name, sccRolePrefix); forSCC {
			rules = append(rules, useOf("", name).rule())
		} else if isRole(id) && id.Name != "" {
			role, err := c.readRole(ctx, id)
			if err != nil {
				return nil, err
			}
			rules = append(rules, role.rules...)
		}
	}
	return rules, nil
}

// plannedRules returns the rules that the release itself has given the account by the end of a stage.
func (c *Checker) plannedRules(ctx context.Context, account podAccount, stage Stage) ([]rbacv1.PolicyRule, error) {
	var written []manifest.Object
	for _, step := range c.upTo(stage) {
		written = append(written, step.Object)
	}
	if stage >= StageObjects {
		written = append(written, c.Declared...)
	}
	return c.rulesFor(ctx, account, account.namespace, written)
}

// constraints judges pods by SCCs, for their own account.
type constraints struct {
	*Checker
	*catalogue
	asked map[string]presence
}

func (c *constraints) check(ctx context.Context, namespace metav1.ObjectMeta, workloads []workload) (findings []plan.Finding, err error) {
	if !isOpenShift(c.APIs) {
		return nil, nil
	}
	if c.catalogue == nil {
		if c.catalogue, err = readCatalogue(ctx, c.Caller, c.APIs, c.Steps); err != nil {
			return nil, err
		}
		c.asked = map[string]presence{}
		if c.assumed {
			findings = append(findings, finding.Unchecked(finding.PolicyUnknown, "", "pods were "+assumedSCCs))
		}
	}
	refused := map[string][]workload{}
	doubted := map[string]bool{}
	for _, w := range workloads {
		if !w.starts() || !underSCC(namespace, w) {
			continue
		}
		admission, err := c.admission(ctx, namespace, w)
		if err != nil {
			return nil, err
		}
		if admission != present {
			refused[w.account()] = append(refused[w.account()], w)
			doubted[w.account()] = doubted[w.account()] || admission == unknown
		}
	}
	for _, name := range slices.Sorted(maps.Keys(refused)) {
		findings = append(findings, c.describe(namespace, refused[name], doubted[name]))
	}
	return findings, nil
}

// admission says whether there is an SCC that admits a workload's pods and that its account may use.
func (c *constraints) admission(ctx context.Context, namespace metav1.ObjectMeta, w workload) (presence, error) {
	account := podAccount{namespace: namespace.Name, name: w.account()}
	candidates := c.admitting(namespace, w)
	if slices.ContainsFunc(candidates, account.listedIn) {
		return present, nil
	}
	planned, err := c.plannedRules(ctx, account, w.Stage)
	if err != nil || slices.ContainsFunc(candidates, func(s scc) bool { return useOf("", s.Name).coveredBy(planned) }) {
		return present, err
	}
	result := absent
	for _, candidate := range candidates {
		usable, err := c.mayUse(ctx, account, candidate.Name, w.ID().IsCore("Pod"))
		if usable == present || err != nil {
			return present, err
		}
		result = min(result, usable)
	}
	if c.assumed && result == absent {
		return c.otherGrant(ctx, account, planned)
	}
	return result, nil
}

// mayUse asks the server. A bare Pod may also use the SCCs of whoever creates it.
func (c *constraints) mayUse(ctx context.Context, account podAccount, name string, bare bool) (presence, error) {
	use := useOf(account.namespace, name)
	if bare {
		if allowed, err := c.access.allows(ctx, use); allowed || unlessAnswer(err) != nil {
			return present, err
		}
	}
	allowed, err := c.reviewFor(ctx, account, use)
	switch {
	case allowed, err != nil && slices.ContainsFunc(defaultSCCs(), func(s scc) bool { return s.Name == name && account.listedIn(s) }):
		return present, unlessAnswer(err)
	case err != nil:
		return unknown, unlessAnswer(err)
	}
	return absent, nil
}

// otherGrant doubts a refusal by the default SCCs if a binding gives the account one that is not among them.
func (c *constraints) otherGrant(ctx context.Context, account podAccount, planned []rbacv1.PolicyRule) (presence, error) {
	if known, asked := c.asked[account.user()]; asked {
		return known, nil
	}
	var bindings []manifest.Object
	resource, _ := c.APIs.Preferred(schema.GroupKind{Group: rbacv1.GroupName, Kind: "RoleBinding"})
	items, err := c.Caller.List(ctx, resource, account.namespace, "")
	if err = unlessAnswer(err); err != nil {
		return unknown, err
	}
	for i := range items {
		bindings = append(bindings, manifest.Object{Unstructured: &items[i]})
	}
	live, err := c.rulesFor(ctx, account, account.namespace, bindings)
	c.asked[account.user()] = absent
	for _, granted := range permissionsOf(slices.Concat(live, planned), "") {
		if granted == useOf("", granted.Name) && !slices.ContainsFunc(c.all, func(s scc) bool { return s.Name == granted.Name }) {
			c.asked[account.user()] = unknown
		}
	}
	return c.asked[account.user()], err
}

func (c *constraints) describe(namespace metav1.ObjectMeta, workloads []workload, doubted bool) plan.Finding {
	account := manifest.ID{Kind: "ServiceAccount", Namespace: namespace.Name, Name: workloads[0].account()}
	var users, asks []string
	for _, w := range workloads {
		users = append(users, w.ID().String())
		for _, s := range defaultSCCs() {
			if s.Name == "restricted-v2" {
				asks = append(asks, s.refuses(&w.pod, namespace)...)
			}
		}
	}
	message := "no SCC admits the pods of " + some(users)
	remedy := "Change the pods' security context, or write an SCC for them."
	if names := c.narrowest(namespace, workloads); len(names) > 0 {
		message = fmt.Sprintf("it needs the SCC %s for the pods of %s", strings.Join(names, " and "), some(users))
		remedy = "Let the account use that SCC, as the output of `skeg rbac` does, or change the pods' security context."
	}
	if len(asks) > 0 {
		message += ", which ask for " + strings.Join(distinct(asks), ", ")
	}
	if c.assumed {
		message += " (" + assumedSCCs + ")"
	}
	found := finding.Error(finding.SCCDenied, account.String(), c.Secrets.Text(message), remedy)
	if doubted {
		found.Severity = plan.SeverityUnchecked
		found.Message = found.Message + "; whether it may use an SCC that admits them could not be told"
	} else if !slices.ContainsFunc(workloads, func(w workload) bool { return !w.uncertain }) {
		found.Severity = plan.SeverityWarning
	}
	return found
}
