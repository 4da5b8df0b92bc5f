package engine

import (
	"github.com/skeg-dev/skeg/plan"
)

// hideInFindings covers the checks that quote a field without knowing that a secret may reach it.
func (p *planner) hideInFindings(findings []plan.Finding) {
	for i := range findings {
		findings[i].Message = p.secrets.Quoting(findings[i].Message)
		findings[i].Remedy = p.secrets.Name(findings[i].Remedy)
	}
}

// hideInFinal is for findings that no check looks at again.
func (p *planner) hideInFinal(findings []plan.Finding) {
	p.hideInFindings(findings)
	for i, found := range findings {
		findings[i].Object = p.secrets.Name(found.Object)
	}
}

// hideInResult is the last step of a plan, since the checks find objects by their names.
func (p *planner) hideInResult() {
	result := &p.result.Release
	p.hideInFinal(result.Findings)
	if report := p.result.DriftReport; report != nil {
		p.hideInFinal(report.Drift)
		for i, verdict := range report.Unready {
			report.Unready[i] = verdict.HidingNames(p.secrets)
		}
	}
	for i, change := range result.Changes {
		result.Changes[i].Name = p.secrets.Name(change.Name)
		result.Changes[i].Reason = p.secrets.Quoting(change.Reason)
	}
	for i, hook := range result.Hooks {
		result.Hooks[i].Name = p.secrets.Name(hook.Name)
	}
}
