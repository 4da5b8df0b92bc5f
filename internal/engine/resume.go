package engine

import (
	"fmt"

	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/plan"
)

// planResume plans what is left of the open operation.
func (p *planner) planResume() {
	operation := p.stored.State.Operation
	contents := p.stored.Latest.Contents
	p.perform(operation, contents).Resume = true
	p.result.Resumes = true
	p.result.Reason = fmt.Sprintf("the %s of revision %d is unfinished", operation.Action, operation.Revision)
	if operation.Action == plan.ActionUninstall {
		p.result.Revision = 0
	}
	for _, write := range operation.Postponed {
		p.result.Changes = append(p.result.Changes, changeOf(write.Op, write.Object))
	}
	for _, i := range operation.Unwritten() {
		write := operation.Writes[i]
		if object, ok := contents.Find(write.ID); ok && write.Op != "" {
			p.result.Changes = append(p.result.Changes, changeOf(write.Op, object.Unstructured))
		}
	}
	deletes := operation.Deletes
	for _, target := range deletes[len(deletes)-operation.Remaining(storage.PhaseDelete, len(deletes)):] {
		p.result.Changes = append(p.result.Changes, plan.Change{
			Op: plan.OpDelete, APIVersion: p.apis.PreferredVersion(target.GroupKind()), Kind: target.Kind, Namespace: target.Namespace,
			Name: target.Name,
		})
	}
	for _, run := range operation.Hooks {
		if run.Completed.IsZero() {
			p.result.Hooks = append(p.result.Hooks, hookOf(run.Event, plan.OpCreate, contents.Hooks[run.Hook]))
		}
	}
	if operation.Inputs != nil {
		p.result.Notes = p.secrets.Text(p.stored.Latest.Info.Notes)
	}
}
