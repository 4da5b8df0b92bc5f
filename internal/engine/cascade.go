package engine

import (
	"context"
	"fmt"
	"slices"

	helm "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/engine/preflight"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// judgeDeletions weighs the dropped objects together with all else that the operation deletes, since a dependent
// may have an owner among each. It reports on the recreated objects and the hooks, and leaves the dropped ones to the caller.
func (o *objectPlanner) judgeDeletions(ctx context.Context, dropped, kept []*unstructured.Unstructured) (preflight.Verdicts, error) {
	replaced := o.replacedObjects()
	cascade := preflight.Cascade{
		Guard: o.dataGuard(), Readers: o.dataReaders(), Release: o.owner, Dropped: dropped, Replaced: replaced, Kept: kept,
	}
	verdicts, err := cascade.Judge(ctx)
	if err != nil {
		return verdicts, err
	}
	for _, object := range replaced {
		id := manifest.IDOf(object)
		how := "an immutable field changes, and it is not recreated because "
		if manifest.IsHook(object) {
			how = "it is a hook whose delete policy deletes it, and "
		}
		if loss, lossy := verdicts.Losses[id]; lossy {
			o.findings = append(o.findings, finding.Error(finding.DataKept, id.String(), how+loss.Reason, lossRemedy(id, loss)))
		}
	}
	if verdicts.Unchecked {
		o.findings = append(o.findings, finding.Unchecked(finding.DataKept, "",
			"skeg may not list the PersistentVolumeClaims or read their owners, so it did not see whether a deleted object owns one"))
	}
	return verdicts, nil
}

// replacedObjects returns, as declared, the live objects that are deleted to be made anew or as hooks.
func (o *objectPlanner) replacedObjects() (objects []*unstructured.Unstructured) {
	for _, write := range o.state.Operation.Writes {
		// A StatefulSet is deleted without its dependents, for its successor to adopt.
		adopts := write.Group == "apps" && write.Kind == "StatefulSet"
		if object, declared := o.target.contents.FindPlanned(write.ID); declared && write.Op == plan.OpRecreate && !adopts {
			objects = append(objects, object.Unstructured)
		}
	}
	for i, run := range o.state.Operation.Hooks {
		hook := o.target.contents.Hooks[run.Hook]
		if op := o.result.Hooks[i].Op; op != plan.OpCreate && isEverDeleted(hook) && !slices.Contains(objects, hook.Unstructured) {
			objects = append(objects, hook.Unstructured)
		}
	}
	return objects
}

func isEverDeleted(hook manifest.Hook) bool {
	return hook.DeletedOn(helm.HookBeforeHookCreation) || hook.DeletedOn(helm.HookSucceeded) || hook.DeletedOn(helm.HookFailed)
}

// reportLoss blocks an upgrade that drops the owner of data. Keeping that would leave a workload running that nobody manages.
// A rollback or an uninstall does keep it, as neither has a declaration that could be mended.
func (o *objectPlanner) reportLoss(id manifest.ID, loss preflight.Loss) {
	found := finding.Warning(finding.DataKept, id.String(), "it is kept, because "+loss.Reason, lossRemedy(id, loss))
	if action := o.result.Action; !id.HoldsData() && (action == plan.ActionUpgrade || action == plan.ActionInstall) {
		found.Severity = plan.SeverityError
		found.Message = "the release no longer has it, and " + loss.Reason
	}
	found.Message = o.secrets.Text(found.Message)
	o.findings = append(o.findings, found)
}

func lossRemedy(id manifest.ID, loss preflight.Loss) string {
	remedy := "To let it go, delete it by hand."
	if consent := preflight.ListConsent(loss.Consent); consent != "" {
		remedy = fmt.Sprintf("To let it go, %s before applying, or delete it by hand.", consent)
	}
	switch {
	case loss.Unseen:
		return "Grant list on persistentvolumeclaims, and get on their owners. " + remedy
	case loss.Owned && id.Kind == "StatefulSet":
		return "To keep the data, first apply persistentVolumeClaimRetentionPolicy.whenDeleted: Retain. " + remedy
	case loss.Owned:
		return "To keep the data, first remove its ownerReferences. " + remedy
	}
	return remedy
}

func consentRemedy(id manifest.ID) string {
	return lossRemedy(id, preflight.Loss{Consent: []manifest.ID{id}})
}
