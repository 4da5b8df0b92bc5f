package helmoperator

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/release/common"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/chart/source"
	"github.com/skeg-dev/skeg/internal/chart/values"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/helmrelease/fluxv1"
	"github.com/skeg-dev/skeg/internal/operator"
	"github.com/skeg-dev/skeg/internal/phrase"
	"github.com/skeg-dev/skeg/internal/redact"
)

const (
	fieldManager = "skeg"
	messageLimit = 4096
	// A generation whose failures keep changing their words must not fill the memory.
	rememberedWarnings = 256

	yes, no, unknown = metav1.ConditionTrue, metav1.ConditionFalse, metav1.ConditionUnknown
)

func cloned(status fluxv1.Status) fluxv1.Status {
	status.Conditions = slices.Clone(status.Conditions)
	return status
}

// revisionOf is what the old operator called a revision: the commit, or else the chart's version.
func revisionOf(chart *source.Chart) string { return cmp.Or(chart.Commit, chart.Version) }

func (p *reconciliation) set(kind string, status metav1.ConditionStatus, reason, message string) {
	now := metav1.Now().Rfc3339Copy()
	was := p.old.Status.Condition(kind)
	condition := fluxv1.Condition{
		Type: kind, Status: status, Reason: reason, Message: phrase.Cut(message, messageLimit), LastUpdateTime: now, LastTransitionTime: now,
	}
	if was.Status == status {
		if was.Reason == reason && was.Message == condition.Message {
			return
		}
		condition.LastTransitionTime = was.LastTransitionTime
	}
	if at := slices.IndexFunc(p.old.Status.Conditions, func(c fluxv1.Condition) bool { return c.Type == kind }); at >= 0 {
		p.old.Status.Conditions[at] = condition
	} else {
		p.old.Status.Conditions = append(p.old.Status.Conditions, condition)
	}
}

func (p *reconciliation) unset(kind string) {
	p.old.Status.Conditions = slices.DeleteFunc(p.old.Status.Conditions, func(c fluxv1.Condition) bool { return c.Type == kind })
}

// enter sets a phase, with the conditions that the old operator gave it.
func (p *reconciliation) enter(phase fluxv1.Phase, message string) {
	if p.key.api == fluxv1.Beta {
		p.enterBeta(phase, message)
		return
	}
	status := &p.old.Status
	set := func(kind string, to metav1.ConditionStatus) { p.set(kind, to, string(phase), message) }
	status.Phase = phase
	switch phase {
	case fluxv1.ChartFetchFailed:
		set(fluxv1.ConditionChartFetched, no)
	case fluxv1.Installing, fluxv1.Upgrading:
		set(fluxv1.ConditionDeployed, unknown)
		p.unset(fluxv1.ConditionTested)
	case fluxv1.Deployed:
		set(fluxv1.ConditionDeployed, yes)
	case fluxv1.DeployFailed:
		set(fluxv1.ConditionDeployed, no)
	case fluxv1.Testing:
		set(fluxv1.ConditionTested, unknown)
	case fluxv1.Tested:
		set(fluxv1.ConditionTested, yes)
	case fluxv1.TestFailed:
		set(fluxv1.ConditionTested, no)
	case fluxv1.Succeeded:
		set(fluxv1.ConditionReleased, yes)
	case fluxv1.RollingBack:
		set(fluxv1.ConditionRolledBack, unknown)
	case fluxv1.RolledBack:
		set(fluxv1.ConditionRolledBack, yes)
		status.RollbackCount++
	case fluxv1.RollbackFailed:
		set(fluxv1.ConditionRolledBack, no)
	}
	if phase == fluxv1.ChartFetchFailed || phase == fluxv1.DeployFailed || phase == fluxv1.Failed ||
		(phase == fluxv1.TestFailed && !p.old.Spec.Test.IgnoreFailures) {
		set(fluxv1.ConditionReleased, no)
	}
}

// enterBeta does the same for the older resource, which has no phases and reasons of its own.
func (p *reconciliation) enterBeta(phase fluxv1.Phase, message string) {
	const success = "HelmSuccess"
	switch phase {
	case fluxv1.ChartFetchFailed:
		p.set(fluxv1.ConditionChartFetched, no, p.bySource("GitRepoNotCloned", "RepoFetchFailed"), message)
	case fluxv1.Installing, fluxv1.Upgrading:
		p.set(fluxv1.ConditionReleased, unknown, string(phase), message)
	case fluxv1.DeployFailed, fluxv1.Failed:
		reason := "HelmUpgradeFailed"
		if p.old.Status.Revision == "" {
			reason = "HelmInstallFailed"
		}
		p.set(fluxv1.ConditionReleased, no, reason, message)
	case fluxv1.Succeeded:
		p.set(fluxv1.ConditionReleased, yes, success, message)
	case fluxv1.RolledBack:
		p.set(fluxv1.ConditionRolledBack, yes, success, message)
	case fluxv1.RollbackFailed:
		p.set(fluxv1.ConditionRolledBack, no, "HelmRollbackFailed", message)
	}
}

func (p *reconciliation) bySource(git, repository string) string {
	if p.old.Spec.Chart.FromGit() {
		return git
	}
	return repository
}

// underWay returns Installing or Upgrading if the status says that one began and has not ended.
func (p *reconciliation) underWay() fluxv1.Phase {
	if p.old.Status.ReleaseName != p.old.ReleaseName() {
		return "" // The status is about another release.
	}
	for _, kind := range []string{fluxv1.ConditionDeployed, fluxv1.ConditionReleased} {
		if condition := p.old.Status.Condition(kind); condition.Status == unknown {
			return fluxv1.Phase(condition.Reason)
		}
	}
	return ""
}

func (p *reconciliation) hasFailed() bool {
	return p.old.Status.Condition(fluxv1.ConditionReleased).Status == no
}

func (p *reconciliation) markFetched(chart *source.Chart) {
	reason := string(fluxv1.ChartFetched)
	if p.key.api == fluxv1.Beta {
		reason = p.bySource("GitRepoCloned", "RepoChartInCache")
	} else if p.old.Status.Phase == "" {
		p.old.Status.Phase = fluxv1.ChartFetched
	}
	p.set(fluxv1.ConditionChartFetched, yes, reason, "fetched "+chart.Name+" "+chart.Version)
	if chart.Stale != nil {
		p.announceOnce(corev1.EventTypeWarning, "SourceStale", "using the last known chart: "+chart.Stale.Error())
	}
}

func (p *reconciliation) markRelease(status common.Status) {
	p.old.Status.ReleaseStatus = status.String()
	if p.key.api == fluxv1.Beta {
		p.old.Status.ReleaseStatus = strings.ToUpper(strings.NewReplacer("uninstall", "delet", "-", "_").Replace(status.String()))
	}
}

// attempt notes the start of an install or upgrade.
func (p *reconciliation) attempt(phase fluxv1.Phase, in *engine.Inputs, message string) {
	status := &p.old.Status
	if p.key.api == fluxv1.V1 {
		// Another declaration gets all of its retries.
		if status.ObservedGeneration != p.old.Generation || status.LastAttemptedRevision != revisionOf(in.Chart) {
			status.RollbackCount = 0
		}
		status.LastAttemptedRevision = revisionOf(in.Chart)
	}
	status.ReleaseName = p.old.ReleaseName()
	p.enter(phase, message)
	p.log.Info(message)
}

func (p *reconciliation) succeed(in *engine.Inputs, revision int) {
	status := &p.old.Status
	status.ReleaseName = p.old.ReleaseName()
	status.ObservedGeneration = p.old.Generation
	status.Revision = revisionOf(in.Chart)
	status.RollbackCount = 0
	if p.key.api == fluxv1.Beta {
		status.ValuesChecksum = checksum(in.Layers)
	}
	message := fmt.Sprintf("%s %s is released as revision %d", in.Chart.Name, in.Chart.Version, revision)
	if released := status.Condition(fluxv1.ConditionReleased); released.Status != yes || released.Message != message {
		reason := "ReleaseSynced"
		if p.key.api == fluxv1.Beta {
			reason = "ChartSynced"
		}
		p.announce(corev1.EventTypeNormal, reason, message)
	}
	if status.Is(fluxv1.ConditionRolledBack) && status.Condition(fluxv1.ConditionTested).Status == no && !p.old.Spec.Test.IgnoreFailures {
		p.unset(fluxv1.ConditionTested) // It is about the revision that was undone.
	}
	p.unset(fluxv1.ConditionRolledBack)
	p.enter(fluxv1.Deployed, "the objects are deployed")
	p.enter(fluxv1.Succeeded, message)
	p.memory.failedOn = ""
}

// checksum leaves secret values out, since whoever reads the status could test guesses at them.
func checksum(layers *values.Layers) string {
	var secrets redact.Redactor
	secrets.Add(layers.Secrets...)
	merged, _ := layers.Flat()
	text, _ := yaml.Marshal(merged) // They were parsed from YAML.
	return fmt.Sprintf("%x", sha256.Sum256([]byte(secrets.Text(string(text)))))
}

func (p *reconciliation) fail(phase fluxv1.Phase, message string) {
	known := slices.ContainsFunc(p.old.Status.Conditions, func(c fluxv1.Condition) bool {
		return c.Status == no && c.Message == phrase.Cut(message, messageLimit)
	})
	if !known {
		p.announce(corev1.EventTypeWarning, "FailedReleaseSync", message)
	}
	p.old.Status.ObservedGeneration = p.old.Generation
	p.enter(phase, message)
}

// giveUp reports a declaration that is not tried again, unless the status still tells of how it failed.
func (p *reconciliation) giveUp(message string) {
	p.old.Status.ObservedGeneration = p.old.Generation
	told := []fluxv1.Phase{"", fluxv1.DeployFailed, fluxv1.TestFailed, fluxv1.RolledBack, fluxv1.RollbackFailed}
	if !p.hasFailed() || !slices.Contains(told, p.old.Status.Phase) {
		p.fail(fluxv1.Failed, message)
	}
}

// refreshReleaseStatus shows what helm did between two syncs. What goes wrong here is the next sync's to report.
func (p *reconciliation) refreshReleaseStatus(ctx context.Context) {
	if p.old.Status.ReleaseName != p.old.ReleaseName() {
		return
	}
	if p.helm == fluxv1.Helm3 {
		if records, _ := p.records(ctx); len(records) > 0 && !records[len(records)-1].Interrupted {
			p.markRelease(records[len(records)-1].Status)
		}
	} else if p.tillerReads.Acquire(ctx, 1) == nil {
		defer p.tillerReads.Release(1)
		if current, err := p.tiller.Get(ctx, p.old.ReleaseName()); err == nil {
			p.markRelease(current.Status)
		}
	}
}

// writeStatus is the only writer of status, and writes only a change.
func (p *reconciliation) writeStatus(ctx context.Context) error {
	if p.gone {
		return nil
	}
	if !equality.Semantic.DeepEqual(p.old.Status, p.memory.status) {
		status, err := json.Marshal(p.old.Status)
		if err != nil {
			return err
		}
		patch := fmt.Appendf(nil, `[{"op":"test","path":"/metadata/uid","value":%q},{"op":"add","path":"/status","value":%s}]`,
			p.object.GetUID(), status)
		_, err = p.client.Resource(p.key.api.Resource()).Namespace(p.key.Namespace).
			Patch(ctx, p.key.Name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: fieldManager}, "status")
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("write the status: %w", err)
		}
		p.memory.status = cloned(p.old.Status)
	}
	p.memory.labels = p.metrics.showConditions(p.memory.labels, p.old)
	return nil
}

func (p *reconciliation) announce(kind, reason, message string) {
	operator.RecordEvent(p.log, p.events, p.object, kind, reason, message)
}

// announceOnce is for what every sync of one generation would say again.
func (p *reconciliation) announceOnce(kind, reason, message string) {
	m := p.memory
	if m.warned == nil || m.warnedAt != p.old.Generation || len(m.warned) > rememberedWarnings {
		m.warned = sets.New[string]()
		m.warnedAt = p.old.Generation
	}
	if !m.warned.Has(message) {
		m.warned.Insert(message)
		p.announce(kind, reason, message)
	}
}
