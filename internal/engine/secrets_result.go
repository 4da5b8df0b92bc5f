package engine

import "github.com/skeg-dev/skeg/plan"

// hideInFindings covers the checks that quote a field without knowing that a secret may reach it.
func (p *planner) hideInFindings(findings []plan.Finding) {
	for i := range findings {
		findings[i].Message, findings[i].Remedy = p.secrets.Quoting(findings[i].Message), p.secrets.Name(findings[i].Remedy)
	}
}

// hideInResult is the last step of a plan, since the checks find objects by their names.
func (p *planner) hideInResult() {
	result := &p.result.Release
	p.hideInFindings(result.Findings)
	for i, found := range result.Findings {
		result.Findings[i].Object = p.secrets.Name(found.Object)
	}
	for i, change := range result.Changes {
		result.Changes[i].Name, result.Changes[i].Reason = p.secrets.Name(change.Name), p.secrets.Quoting(change.Reason)
	}
	for i, hook := range result.Hooks {
		result.Hooks[i].Name = p.secrets.Name(hook.Name)
	}
}
