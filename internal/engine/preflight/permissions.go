package preflight

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// Need is a permission and what it is needed for.
type Need struct {
	Permission
	// Object is the object that needs it. Without one, Purpose says what does.
	Object, Purpose string
	// granting says that the object passes the permission on.
	granting bool
}

// NeedsOf returns verbs on one object.
func NeedsOf(id manifest.ID, resource schema.GroupResource, verbs ...string) []Need {
	needs := make([]Need, len(verbs))
	for i, verb := range verbs {
		needs[i] = Need{Permission: Permission{Namespace: id.Namespace, Verb: verb, Resource: resource, Name: id.Name}, Object: id.String()}
	}
	return needs
}

// RecordNeeds returns verbs on Helm's records and skeg's state, which are Secrets with ever new names.
func RecordNeeds(namespace string, verbs ...string) []Need {
	needs := NeedsOf(manifest.ID{Namespace: namespace}, schema.GroupResource{Resource: "secrets"}, verbs...)
	for i := range needs {
		needs[i].Object = ""
		needs[i].Purpose = "the release's records"
	}
	return needs
}

// writing returns what the write itself needs. An apply that creates is judged by name, a plain create is not.
func (s Step) writing() []Permission {
	create := Permission{Namespace: s.GetNamespace(), Verb: "create", Resource: s.Resource}
	if s.Posted {
		return []Permission{create}
	}
	create.Name = s.GetName()
	patch := create
	patch.Verb = "patch"
	if s.Creates {
		return []Permission{create, patch}
	}
	return []Permission{patch}
}

// needs returns the ordinary permissions for a step, and for waiting and cleaning up after it.
func (s Step) needs() []Need {
	id := s.ID()
	var verbs []string
	if !s.Posted || id.Runs() || s.Deletes {
		verbs = append(verbs, "get")
	}
	if _, expires, _ := unstructured.NestedFieldNoCopy(s.Object.Object, "spec", "ttlSecondsAfterFinished"); expires && s.Posted && id.IsJob() {
		verbs = append(verbs, "patch")
	}
	if s.Deletes {
		verbs = append(verbs, "delete")
	}
	needs := NeedsOf(id, s.Resource, verbs...)
	for _, permission := range s.writing() {
		needs = append(needs, Need{Permission: permission, Object: id.String()})
	}
	return needs
}

func (c *Checker) checkPermissions(ctx context.Context, findings []plan.Finding) ([]plan.Finding, error) {
	missing, doubts, err := c.missingPermissions(ctx, findings)
	if cluster.IsAPIError(err) {
		return append(findings, finding.Unchecked(finding.PolicyUnknown, "",
			"permissions were checked only by dry runs, because the server answers no access review: "+err.Error())), nil
	}
	if err != nil {
		return nil, err
	}
	findings = slices.DeleteFunc(findings, func(f plan.Finding) bool {
		return refusesRights(f) && slices.ContainsFunc(missing, func(need Need) bool { return need.Object == f.Object })
	})
	return slices.Concat(findings, c.describeMissing(missing), doubts), nil
}

// refusesRights recognises a dry run that failed for want of a permission. Without bind, a missing role is one such.
func refusesRights(f plan.Finding) bool {
	return f.Code == finding.Forbidden ||
		(f.Code == finding.AdmissionDenied && strings.Contains(f.Message, "roles.rbac.authorization.k8s.io") &&
			strings.HasSuffix(f.Message, "not found"))
}

func (c *Checker) missingPermissions(ctx context.Context, dryRuns []plan.Finding) (missing []Need, doubts []plan.Finding, err error) {
	if all, err := c.access.ask(ctx, everything("")); all || err != nil {
		return nil, nil, err
	}
	needs := slices.Clone(c.Needs)
	for _, step := range c.Steps {
		needs = append(needs, step.needs()...)
	}
	for _, need := range needs {
		allowed, err := c.access.allows(ctx, need.Permission)
		if err != nil {
			return nil, nil, err
		}
		if !allowed {
			missing = append(missing, need)
		}
	}
	for _, g := range c.grants() {
		lacking, doubt, err := c.missingToGrant(ctx, g, dryRuns)
		if err != nil {
			return nil, nil, err
		}
		missing = append(missing, lacking...)
		doubts = append(doubts, doubt...)
	}
	return missing, doubts, nil
}

// describeMissing makes one finding for each resource and namespace.
func (c *Checker) describeMissing(missing []Need) []plan.Finding {
	groups := map[string][]Need{}
	for _, need := range missing {
		scope := "cluster-wide"
		if need.Namespace != "" {
			scope = "in namespace " + need.Namespace
		}
		key := cmp.Or(need.URL, need.Resource.String()) + " " + scope
		groups[key] = append(groups[key], need)
	}
	var findings []plan.Finding
	for _, what := range slices.Sorted(maps.Keys(groups)) {
		findings = append(findings, c.describeGroup(what, groups[what]))
	}
	return findings
}

func (c *Checker) describeGroup(what string, needs []Need) plan.Finding {
	// skeg itself looks up the release's own Secrets, to recover generated values. Their names say more than that purpose.
	ofObjects := sets.New[Permission]()
	for _, need := range needs {
		if need.Object != "" && need.Name != "" && !need.granting {
			ofObjects.Insert(need.Permission)
		}
	}
	var verbs, objects, users, granters, names []string
	for _, need := range needs {
		verbs = append(verbs, need.Verb)
		objects = append(objects, need.Object)
		if need.granting {
			granters = append(granters, need.Object)
			names = append(names, need.Name)
		} else if need.Object != "" || !ofObjects.Has(need.Permission) {
			users = append(users, cmp.Or(need.Object, need.Purpose))
		}
	}
	message := fmt.Sprintf("%s may not %s %s", c.Actor, strings.Join(distinct(verbs), ", "), what)
	remedy := "Grant that. `skeg rbac` prints all that the release needs."
	if len(users) > 0 {
		message += "; needed for " + some(users)
	}
	if len(granters) > 0 {
		message += "; needed to grant it through " + some(granters)
		if !slices.Contains(names, "") {
			message += " (names: " + c.Secrets.Text(some(names)) + ")"
		}
		remedy += " To write a role without holding its permissions takes escalate on it, and to bind it takes bind."
	}
	// An object that is written comes before one that only passes the permission on.
	return finding.Error(finding.Forbidden, cmp.Or(objects...), message, remedy)
}
