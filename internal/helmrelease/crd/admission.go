package crd

import (
	_ "embed"

	rbacv1 "k8s.io/api/rbac/v1"
)

//go:embed admission-policy.yaml
var admissionPolicy string

// Names that the admission policy, the operator's chart and the operator share.
const (
	// AdmissionPolicyName names the policy and its binding.
	AdmissionPolicyName = "escalate.helmreleases.skeg.dev"
	// AdmissionRoleName names the role and binding that tell the policy how an operator runs.
	AdmissionRoleName = "skeg:admission"
	// AdmissionUser is the one whose rights the policy asks about. No such account exists.
	AdmissionUser = "system:serviceaccount:skeg-admission:policy"
)

// AdmissionPolicy returns, as YAML, the ValidatingAdmissionPolicy and its binding, which ask for the verb escalate.
func AdmissionPolicy() []byte {
	return []byte(admissionPolicy)
}

// OperatorMode is what the admission policy must know of an operator.
type OperatorMode struct {
	// Tenants says that releases outside Namespace act as a default account.
	Tenants   bool
	Namespace string
	// Account is the operator's ServiceAccount as NAMESPACE:NAME, or "" if it runs as another kind of user.
	Account string
	// LegacyAPIs says that it serves the Flux Helm Operator's resources.
	LegacyAPIs bool
}

// Rules words the mode as the rights of [AdmissionUser]. The chart's skeg.rules.admission does the same.
func (m OperatorMode) Rules() (rules []rbacv1.PolicyRule) {
	add := func(verb string, groups []string, names ...string) {
		rules = append(rules, rbacv1.PolicyRule{
			APIGroups: groups, Resources: []string{"helmreleases"}, Verbs: []string{verb}, ResourceNames: names,
		})
	}
	own := []string{"skeg.dev"}
	if m.Account != "" {
		add("operator-account", own, m.Account)
	}
	if m.Tenants {
		add("tenant-mode", own)
		add("operator-namespace", own, m.Namespace)
	}
	if m.LegacyAPIs {
		add("serve", []string{"helm.fluxcd.io", "flux.weave.works"})
	}
	return rules
}
