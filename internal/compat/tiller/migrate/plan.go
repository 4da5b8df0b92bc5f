package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/release/common"
	helm "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/plan"
)

// Tiller has no heartbeat. An operation that began this long ago has had three of the usual timeouts.
const abandonedAfter = 15 * time.Minute

// ErrOtherNamespace says that the release is not in the namespace that the request names.
var ErrOtherNamespace = errors.New("the release of this name that Tiller has is in another namespace")

// Actions of a plan.
const (
	ActionConvert = "convert"
	ActionNone    = "none"
)

// Request names one release to convert.
type Request struct {
	Source Source
	// Target reaches the release's namespace and objects.
	Target cluster.Clients
	Name   string
	// Namespace, if set, must be the release's. Tiller's names are cluster-wide, so a name alone could be anyone's.
	Namespace string
	// DryRun makes [Release] stop at the plan.
	DryRun bool
}

// Plan is what converting one release takes.
type Plan struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
	Storage   string `json:"storage"`
	Action    string `json:"action"`
	// Reason says why there is nothing to do.
	Reason    string     `json:"reason,omitempty"`
	Revisions []Revision `json:"revisions,omitempty"`
	// Marks lists the objects that get Helm's marks of ownership.
	Marks    []string       `json:"marks,omitempty"`
	Findings []plan.Finding `json:"findings,omitempty"`

	request Request
	entries []entry
	stored  storage.Snapshot
	marks   []mark
	// taken says that Helm has a release of this name that Tiller's records cannot be added to.
	taken bool
	// gone says that the release was uninstalled behind Tiller's back.
	gone bool
}

// Revision is one record to write.
type Revision struct {
	Revision int    `json:"revision"`
	Chart    string `json:"chart"`
	// TillerStatus is such as DEPLOYED, and Status what Helm's record gets.
	TillerStatus string        `json:"tillerStatus"`
	Status       common.Status `json:"status"`
	// Note says why the status is not a plain translation.
	Note string `json:"note,omitempty"`

	entry    entry
	rendered time.Time
}

// Pending reports whether the plan writes anything.
func (p Plan) Pending() bool { return p.Action == ActionConvert }

// Blocked reports whether a finding bars the plan.
func (p Plan) Blocked() bool { return plan.Release{Findings: p.Findings}.Blocked() }

func (p *Plan) block(code, object, message, remedy string) {
	p.Findings = append(p.Findings, finding.Error(code, object, message, remedy))
}

func (p *Plan) warn(code, object, message, remedy string) {
	p.Findings = append(p.Findings, finding.Warning(code, object, message, remedy))
}

func (p *Plan) store(client *cluster.Client) storage.Store {
	return storage.Store{Client: client, Namespace: p.Namespace, Release: p.Name}
}

// NewPlan reads both sets of records and the release's objects, and writes nothing.
func NewPlan(ctx context.Context, request Request) (Plan, error) {
	entries, err := request.Source.history(ctx, request.Name)
	if err != nil {
		return Plan{}, err
	}
	p := Plan{Name: request.Name, Storage: entries[0].storage, Action: ActionNone, request: request, entries: entries}
	if err := p.decide(ctx); err != nil {
		return Plan{}, fmt.Errorf("plan the migration of release %s: %w", request.Name, err)
	}
	p.Findings = finding.Arrange(p.Findings, nil)
	return p, nil
}

func (p *Plan) decide(ctx context.Context) error {
	latest, err := p.read(ctx, p.entries[len(p.entries)-1])
	if latest == nil {
		return err
	}
	if wanted := p.request.Namespace; wanted != "" && wanted != latest.Namespace {
		return fmt.Errorf("%w than %s; correct the release's name or namespace", ErrOtherNamespace, wanted)
	}
	p.Namespace = latest.Namespace
	if p.stored, err = p.store(p.request.Target.Reader).Load(ctx); apierrors.IsForbidden(err) {
		p.block(finding.Forbidden, "", err.Error(), secretRights)
		return nil
	} else if err != nil {
		return err
	}
	if err := p.compare(ctx, latest); err != nil || p.Reason != "" || p.Blocked() {
		return err
	}
	if err := p.checkDestination(ctx, latest); err != nil || p.Reason != "" {
		return err
	}
	p.Action = ActionConvert
	p.checkIdle(latest)
	standing, err := p.planRevisions(ctx)
	if err != nil || p.Blocked() {
		return err
	}
	return p.planMarks(ctx, standing)
}

const secretRights = "Migrate as someone who may get, list, create, update and delete Secrets in the release's namespace."

// read returns no record and no error for a damaged one, and adds a finding.
func (p *Plan) read(ctx context.Context, e entry) (*helm.Release, error) {
	record, err := p.request.Source.read(ctx, e)
	if damage, ok := errors.AsType[damagedError](err); ok {
		p.lose(e, finding.InvalidObject, "the record is damaged: "+damage.Error())
		return nil, nil
	}
	return record, err
}

// lose reports a revision that cannot be converted. Only one that describes what runs now bars the rest.
func (p *Plan) lose(e entry, code, why string) {
	object := p.request.Source.describe(e)
	if e == p.entries[len(p.entries)-1] || e.revision == p.deployed() {
		p.block(code, object, why, "The release cannot do without this revision. Restore the record from a backup, or let Tiller make a new revision.")
	} else {
		p.warn(code, object, fmt.Sprintf("%s; revision %d is left out", why, e.revision), "")
	}
}

// compare settles the cases in which Helm's records leave nothing to write.
func (p *Plan) compare(ctx context.Context, latest *helm.Release) error {
	last, exists := p.stored.Last()
	if !exists {
		return nil
	}
	helms, err := p.store(p.request.Target.Reader).Get(ctx, last.Revision)
	if err != nil {
		return err
	}
	// The record that Tiller had last when it was converted. Another tool leaves no label, and is taken to have had them all.
	converted, _ := strconv.Atoi(helms.Labels[engine.TillerRevisionLabel])
	then := latest
	if at := slices.IndexFunc(p.entries, func(e entry) bool { return e.revision == converted }); at >= 0 {
		if then, err = p.read(ctx, p.entries[at]); then == nil {
			return err
		}
	}
	uninstalled := !helms.Info.Deleted.Equal(then.Info.Deleted) &&
		(last.Status == common.StatusUninstalled || last.Status == common.StatusUninstalling)
	switch tillerWentOn := latest.Version > converted && (converted > 0 || latest.Info.LastDeployed.After(helms.Info.LastDeployed)); {
	case !helms.Info.FirstDeployed.Equal(then.Info.FirstDeployed):
		p.taken = true
		p.block(finding.ReleaseConflict, "", fmt.Sprintf("namespace %s has a Helm release named %s that did not come from these records",
			p.Namespace, p.Name),
			"If that release replaced Tiller's, there is nothing to migrate. Otherwise one of the two must go first.")
	case !tillerWentOn:
		p.Reason = "it has been converted"
	case last.Revision != converted || uninstalled:
		p.taken = true
		p.block(finding.ReleaseConflict, "", fmt.Sprintf("since it was converted, both Helm and Tiller have changed it, Tiller last with revision %d", latest.Version),
			"Stop whatever still calls Tiller for it. Then go on with Helm's records, or delete them and migrate again to keep Tiller's.")
	}
	return nil
}

// checkDestination asks the server whether it would take a record.
func (p *Plan) checkDestination(ctx context.Context, latest *helm.Release) error {
	if err := chartutil.ValidateReleaseName(p.Name); err != nil {
		p.block(finding.InvalidObject, "", "Helm does not take the name: "+err.Error(),
			"Install the chart under another name, with spec.adopt set to Unowned.")
	}
	trial := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{GenerateName: "sh.helm.release.v1.trial-"}, Type: "helm.sh/release.v1"}
	_, err := p.request.Target.Reader.Core.Secrets(p.Namespace).Create(ctx, trial, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	switch missing := apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause); {
	case missing && latest.Info.Status == common.StatusUninstalled:
		p.Reason = "it was deleted, and so was its namespace"
		p.gone = true
	case missing:
		p.gone = true
		p.block(finding.NamespaceMissing, "Namespace/"+p.Namespace, "it is gone, and Helm keeps a release's records in its namespace",
			"Create it to keep the history, or leave this release out.")
	case apierrors.IsForbidden(err):
		p.block(finding.Forbidden, "", err.Error(), secretRights)
	case err != nil:
		return fmt.Errorf("try a record in namespace %s: %w", p.Namespace, err)
	}
	return nil
}

func (p *Plan) checkIdle(latest *helm.Release) {
	began := latest.Info.LastDeployed
	if latest.Info.Status == common.StatusUninstalling {
		began = latest.Info.Deleted
	} else if !latest.Info.Status.IsPending() {
		return
	}
	if until := began.Add(abandonedAfter); time.Now().Before(until) {
		p.block(finding.ReleaseBusy, "", fmt.Sprintf("revision %d is %s, so Tiller may still be working on it", latest.Version,
			latest.Info.Status),
			"Wait for it. From "+until.UTC().Format(time.RFC3339)+" it counts as abandoned.")
	}
}
