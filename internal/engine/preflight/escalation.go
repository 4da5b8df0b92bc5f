package preflight

import (
	"context"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// grant is the write of a role or a binding. Besides the ordinary verbs, the server wants
// either escalate or bind on the role, or every permission that the role has.
type grant struct {
	Step
	role     manifest.ID
	shortcut Permission
	// planned is the role if the operation has written it by then.
	planned *rbacv1.ClusterRole
}

func isRole(id manifest.ID) bool {
	return id.Group == rbacv1.GroupName && (id.Kind == "Role" || id.Kind == "ClusterRole")
}

func isBinding(id manifest.ID) bool {
	return id.Group == rbacv1.GroupName && (id.Kind == "RoleBinding" || id.Kind == "ClusterRoleBinding")
}

func boundRole(binding manifest.Object) manifest.ID {
	role := manifest.ID{Group: rbacv1.GroupName, Kind: text(binding.Object, "roleRef", "kind"), Name: text(binding.Object, "roleRef", "name")}
	if role.Kind == "Role" {
		role.Namespace = binding.GetNamespace()
	}
	return role
}

func (o Operation) grants() []grant {
	var grants []grant
	for i, step := range o.Steps {
		g := grant{Step: step, role: step.ID()}
		verb := "escalate"
		written := []Step{step}
		if isBinding(step.ID()) {
			g.role = boundRole(step.Object)
			verb = "bind"
			written = o.before(i)
		}
		if !isRole(g.role) {
			continue
		}
		resource := schema.GroupResource{Group: rbacv1.GroupName, Resource: strings.ToLower(g.role.Kind) + "s"}
		g.shortcut = Permission{Namespace: step.GetNamespace(), Verb: verb, Resource: resource, Name: g.role.Name}
		for _, earlier := range written {
			if earlier.ID() == g.role {
				role, _ := decode[rbacv1.ClusterRole](earlier.Object.Object)
				g.planned = &role
			}
		}
		grants = append(grants, g)
	}
	return grants
}

func (g grant) shortcutNeed() []Need {
	return []Need{{Permission: g.shortcut, Object: g.ID().String()}}
}

func (g grant) passedOn(rules []rbacv1.PolicyRule) []Need {
	var needs []Need
	for _, permission := range permissionsOf(rules, g.GetNamespace()) {
		needs = append(needs, Need{Permission: permission, Object: g.ID().String(), granting: true})
	}
	return needs
}

// leastNeeds prefers holding a role's permissions, since escalate would allow granting any other too.
func (g grant) leastNeeds() []Need {
	if g.planned == nil || g.planned.AggregationRule != nil {
		return g.shortcutNeed()
	}
	return g.passedOn(g.planned.Rules)
}

func (c *Checker) missingToGrant(ctx context.Context, g grant, dryRuns []plan.Finding) ([]Need, []plan.Finding, error) {
	// The server has judged an accepted write itself, but a binding only against the role as it is now.
	if g.After != nil && (isRole(g.ID()) || g.planned == nil ||
		(g.Before != nil && equality.Semantic.DeepEqual(g.Before.Object, g.After.Object))) {
		return nil, nil, nil
	}
	if allowed, err := c.access.allows(ctx, g.shortcut); allowed || err != nil {
		return nil, nil, err
	}
	if g.planned == nil {
		return c.missingToBindLive(ctx, g, dryRuns)
	}
	if g.planned.AggregationRule != nil {
		return g.shortcutNeed(), nil, nil
	}
	missing, err := c.notHeld(ctx, g.passedOn(g.planned.Rules))
	return missing, nil, err
}

// missingToBindLive names only bind, so that the rules of a role that the account may not read stay unseen.
func (c *Checker) missingToBindLive(ctx context.Context, g grant, dryRuns []plan.Finding) ([]Need, []plan.Finding, error) {
	reveal, err := c.mayReveal(ctx, g.GetNamespace())
	if err != nil || !reveal {
		return g.shortcutNeed(), nil, err
	}
	role, err := c.readRole(ctx, g.role)
	if err != nil {
		return nil, nil, err
	}
	refused := slices.ContainsFunc(dryRuns, func(f plan.Finding) bool { return refusesRights(f) && f.Object == g.ID().String() })
	switch {
	case role.presence == unknown && !refused:
		return nil, []plan.Finding{finding.Unchecked(finding.PolicyUnknown, g.ID().String(),
			"it takes bind on "+g.role.String()+" or all the permissions of that role, which may not be read")}, nil
	case role.presence != present:
		return g.shortcutNeed(), nil, nil
	}
	if missing, err := c.notHeld(ctx, g.passedOn(role.rules)); len(missing) == 0 {
		return nil, nil, err
	}
	return g.shortcutNeed(), nil, nil
}

func (c *Checker) notHeld(ctx context.Context, needs []Need) ([]Need, error) {
	var missing []Need
	for _, need := range needs {
		held, err := c.access.holds(ctx, need.Permission)
		if err != nil {
			return nil, err
		}
		if !held {
			missing = append(missing, need)
		}
	}
	return missing, nil
}

type liveRole struct {
	presence presence
	rules    []rbacv1.PolicyRule
}

func (c *Checker) readRole(ctx context.Context, id manifest.ID) (liveRole, error) {
	if role, read := c.roles[id]; read {
		return role, nil
	}
	var role liveRole
	live, _, err := c.Caller.Find(ctx, id, "v1")
	switch {
	case live != nil:
		decoded, _ := decode[rbacv1.ClusterRole](live.Object)
		role = liveRole{presence: present, rules: decoded.Rules}
	case err == nil:
		role.presence = absent
	}
	c.roles[id] = role
	return role, unlessAnswer(err)
}
