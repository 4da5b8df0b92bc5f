package engine

import (
	"context"
	"slices"

	"helm.sh/helm/v4/pkg/release/common"
	helm "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/render"
	"github.com/skeg-dev/skeg/internal/engine/secrecy"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

const storedWarnings = 20

// planRevision plans an install or upgrade. A release that never succeeded is installed again, not upgraded,
// so that its install hooks run.
func (p *planner) planRevision(ctx context.Context, in *Inputs, options PlanOptions, reason string) error {
	action := plan.ActionInstall
	number := p.result.BaseRevision + 1
	if p.stored.Deployed != nil {
		action = plan.ActionUpgrade
	}
	p.result.Reason = reason
	p.secrets.Add(in.Layers.Secrets...)
	kept, err := p.takeBack(ctx)
	if err != nil {
		return err
	}
	job := p.renderJob(in, render.Release{Revision: number, IsUpgrade: action == plan.ActionUpgrade})
	if err := p.holdAgainstHelm(ctx, &job); err != nil {
		return err
	}
	job.Input.Rotate = options.Rotate
	p.collectForbidden = true
	p.mayStartEmpty = options.Force
	target, result, err := p.renderTarget(ctx, in, job, p.lookup)
	if err == nil && p.dropMisleadingCopies(target.contents) {
		target, result, err = p.renderTarget(ctx, in, job, p.lookup)
	}
	if err != nil {
		return err
	}
	input := job.Input
	output := &result.Output
	p.findings = slices.Concat(p.findings, output.Findings, result.ValueFindings)
	p.result.Values = result.ValueChanges

	operation := p.newOperation(action, number)
	operation.Held = output.Held
	operation.Attempt = attempt(in)
	operation.Inputs = &storage.RevisionInputs{
		AttemptID: storage.NewAttemptID(number), InputsDigest: in.own, Global: in.Layers.GlobalDigest,
		Chart:        v1.ChartStatus{Name: in.Chart.Name, Version: in.Chart.Version, Digest: in.Chart.Digest, Commit: in.Chart.Commit},
		ChartContent: in.Chart.ContentDigest, IsUpgrade: input.Release.IsUpgrade, Capabilities: (*storage.Capabilities)(result.Capabilities),
		Regenerated: input.Regenerate, SecretPaths: result.SecretPaths, LookedUp: p.noteLookups(target.contents),
	}
	p.state.Secrets = p.unheldSecrets(output, target.text.String()+output.Notes)
	p.state.SecretPaths = slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.state.SecretPaths, result.SecretPaths))))
	record := &helm.Release{Chart: output.Chart, Config: result.Values, Info: &helm.Info{Notes: output.Notes}}
	if err := p.planTarget(ctx, operation, target, record); err != nil {
		return err
	}
	operation.Deletes = append(operation.Deletes, kept...)
	p.hideSecretValues()
	if err := p.reviewHeldValues(ctx, output, target.contents); err != nil {
		return err
	}
	if len(output.Rotated) > 0 {
		p.findings = append(p.findings, p.rotationReaches(ctx)...)
	}
	operation.Inputs.Warnings = lasting(p.findings, in.findings)
	return nil
}

// target is the objects that a new revision brings.
type target struct {
	text     manifest.Text
	contents *manifest.Contents
	// crdDirObjects are the objects of crds/.
	crdDirObjects []manifest.Object
	// alternate is contents with other fresh values, or nil if it has none.
	alternate *manifest.Contents
}

// planTarget plans the way from what is live to a new revision. Installs, upgrades and rollbacks all come here.
func (p *planner) planTarget(ctx context.Context, operation *storage.Operation, t target, record *helm.Release) error {
	secrecy.LearnSecretData(p.secrets, t.contents)
	p.completeRecord(record, operation, t.text)
	work := p.perform(operation, t.contents)
	work.Record = record
	p.result.Revision = operation.Revision
	p.result.Chart = record.Chart.Name()
	p.result.Version = record.Chart.Metadata.Version
	p.result.Objects = t.contents.Objects
	p.result.Notes = p.secrets.Text(record.Info.Notes)

	objects := p.newObjectPlanner(t)
	for _, step := range []func(context.Context) error{
		objects.planNamespace, objects.planShared, objects.planWrites, objects.planHooks, objects.planPrune,
		objects.checkVolumes, objects.copyDropped, objects.announceSaves, objects.planBackup, objects.planRefill, objects.check,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	p.result.provides = Provided{definitions: objects.coming, namespaces: objects.newNamespaces}
	p.noteUnfinished(operation)
	p.state.Claims = claimNames(t.contents.All(), claimNames(p.stored.Latest.All(), p.state.Claims))
	p.digestInputs = append(p.digestInputs, t.masked())
	return p.checkSizes(record)
}

// noteUnfinished adds to the state what the operation may leave behind, and what it adopts, should it not finish.
func (p *planner) noteUnfinished(operation *storage.Operation) {
	p.state.PruneCandidates = slices.Clip(p.state.PruneCandidates)
	p.state.PendingAdoptions = slices.Clip(p.state.PendingAdoptions)
	known := sets.New(p.state.PruneCandidates...)
	addCandidate := func(id manifest.ID) {
		if !known.Has(id) {
			known.Insert(id)
			p.state.PruneCandidates = append(p.state.PruneCandidates, id)
		}
	}
	for _, write := range operation.Writes {
		addCandidate(write.ID)
		if write.Op == plan.OpAdopt {
			p.state.PendingAdoptions = append(p.state.PendingAdoptions, write.ID)
		}
	}
	for _, deleted := range operation.Deletes {
		addCandidate(deleted.ID)
	}
}

func (p *planner) completeRecord(record *helm.Release, operation *storage.Operation, text manifest.Text) {
	record.Name = p.owner.Name
	record.Namespace = p.owner.Namespace
	record.Version = operation.Revision
	record.Manifest = text.Manifest
	record.Hooks = text.Hooks
	record.ApplyMethod = string(helm.ApplyMethodServerSideApply)
	record.SetStatus(common.Status("pending-"+operation.Action), "The "+string(operation.Action)+" is under way")
	if p.stored.Latest != nil {
		record.Labels = p.stored.Latest.Labels
		record.Info.FirstDeployed = p.stored.Latest.Info.FirstDeployed
	}
}

// lasting returns the warnings that only a render reveals, so that status can keep showing them.
func lasting(findings, foundEveryTime []plan.Finding) []plan.Finding {
	var kept []plan.Finding
	for _, f := range finding.Arrange(findings, nil) {
		transient := slices.Contains(foundEveryTime, f) ||
			slices.Contains([]string{
				finding.ReleaseBusy, finding.VolumeMissing, finding.ReferenceMissing, finding.QuotaExceeded, finding.CertificateNotRenewable,
			}, f.Code) ||
			f.Code == finding.GeneratedValuesKept
		if f.Severity == plan.SeverityWarning && !transient && len(kept) < storedWarnings {
			kept = append(kept, f)
		}
	}
	return kept
}
