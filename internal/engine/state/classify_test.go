package state

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"helm.sh/helm/v4/pkg/release/common"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/plan"
)

// deployedAsDeclared is a release whose revision 2 skeg has deployed from the present declaration.
func deployedAsDeclared() Input {
	revision := &storage.Revision{Header: storage.Header{Revision: 2, Status: common.StatusDeployed, AttemptID: "2-a"}}
	stored := &storage.Release{Latest: revision, Deployed: revision}
	stored.State.Last = &storage.RevisionInputs{AttemptID: "2-a", ChartContent: "chart", InputsDigest: "inputs"}
	return Input{Stored: stored, Declared: &Digests{Chart: "chart", Inputs: "inputs", Attempt: "attempt"}, Now: time.Unix(1000, 0)}
}

type edit = func(*Input)

func absent(in *Input)      { in.Stored = &storage.Release{} }
func unreadable(in *Input)  { in.Unreadable = true }
func unresolved(in *Input)  { in.Declared = nil }
func force(in *Input)       { in.Force = true }
func rotate(in *Input)      { in.Rotate = true }
func newChart(in *Input)    { in.Declared.Chart = "other" }
func newInputs(in *Input)   { in.Declared.Inputs = "other" }
func newAttempt(in *Input)  { in.Declared.Attempt = "other" }
func byHelm(in *Input)      { in.Stored.Latest.AttemptID = "" }
func noState(in *Input)     { in.Stored.State.Last = nil }
func rolledBack(in *Input)  { in.Stored.State.Last.InputsDigest = "" }
func neverWorked(in *Input) { in.Stored.Deployed = nil }
func reportDrift(in *Input) { in.Spec.Drift = &v1.Drift{Mode: v1.DriftReport} }
func rollsBack(in *Input)   { in.Spec.FailurePolicy = v1.FailureRollback }
func stops(in *Input)       { in.Spec.FailurePolicy = v1.FailureStop }

func failed(in *Input) {
	in.Stored.Latest.Status = common.StatusFailed
	in.Stored.Deployed = &storage.Revision{Header: storage.Header{Revision: 1, Status: common.StatusDeployed}}
	in.Failures = &storage.Failures{Attempt: "attempt", Count: 1, Revision: 2}
}

func latestIs(status common.Status) edit { return func(in *Input) { in.Stored.Latest.Status = status } }
func retries(count int32) edit           { return func(in *Input) { in.Spec.MaxRetries = &count } }
func renewIn(wait time.Duration) edit    { return func(in *Input) { in.RenewAt = in.Now.Add(wait) } }

func open(action plan.Action) edit {
	return func(in *Input) {
		in.Stored.State.Operation = &storage.Operation{Action: action}
		in.Stored.Latest.Status = common.Status("pending-" + action)
	}
}

func TestClassify(t *testing.T) {
	outOfDate := func(reason Reason) State { return State{Kind: OutOfDate, Reason: reason} }
	upgrading := open(plan.ActionUpgrade)
	for _, row := range []struct {
		reason string
		edits  []edit
		want   State
	}{
		{"only global values or APIs can still differ", nil, State{Kind: NeedsRenderCheck}},
		{"nothing is stored", []edit{absent}, outOfDate(NotInstalled)},
		{"forbidden records are not taken for none", []edit{absent, unreadable}, outOfDate(RecordsUnreadable)},
		{"a new chart changes the inputs too, and is the better reason", []edit{newChart, newInputs}, outOfDate(ChartChanged)},
		{"values changed", []edit{newInputs}, outOfDate(ValuesChanged)},
		{"a person insists", []edit{force}, outOfDate(Forced)},
		{"a rotation is the more exact request", []edit{force, rotate}, outOfDate(RotationRequested)},
		{"an uninstall stopped half way", []edit{latestIs(common.StatusUninstalling)}, outOfDate(UninstallUnfinished)},
		{"helm installed it", []edit{byHelm, noState}, outOfDate(TakeOver)},
		{"a rollback is not what is declared", []edit{rolledBack}, outOfDate(RolledBack)},
		{"a helm upgrade is drift", []edit{byHelm}, outOfDate(ForeignRevision)},
		{"drift that is only reported stays", []edit{byHelm, reportDrift}, State{Kind: InSync}},
		{"a new declaration replaces helm's revision in any mode", []edit{byHelm, reportDrift, newInputs}, outOfDate(ValuesChanged)},
		{"a certificate is due", []edit{renewIn(-time.Second)}, outOfDate(RenewalDue)},
		{"a certificate is not yet due", []edit{renewIn(time.Second)}, State{Kind: NeedsRenderCheck}},

		{"a renewal waits for the open operation", []edit{upgrading, renewIn(-time.Second)}, State{Kind: NeedsRenderCheck}},
		{"new values displace the open operation", []edit{upgrading, newInputs}, outOfDate(ValuesChanged)},
		{"an operation is finished without the chart", []edit{upgrading, unresolved}, State{Kind: InProgress}},
		{"no revision is made without the chart", []edit{absent, unresolved, force}, State{Kind: InSync}},

		{"a failure is retried by default", []edit{failed}, outOfDate(NotDeployed)},
		{"Stop allows no retry", []edit{failed, stops}, State{Kind: RetriesExhausted}},
		{"maxRetries overrides the policy", []edit{failed, stops, retries(1)}, outOfDate(NotDeployed)},
		{"the first attempt is no retry", []edit{failed, retries(0)}, State{Kind: RetriesExhausted}},
		{"an attempt that has begun is not given up", []edit{failed, stops, upgrading}, State{Kind: NeedsRenderCheck}},
		{"a changed spec may cure the failure", []edit{failed, stops, newAttempt}, outOfDate(NotDeployed)},
		{"force overrides the policy", []edit{failed, rollsBack, force}, outOfDate(Forced)},
		{"so does a rotation", []edit{failed, rollsBack, rotate}, outOfDate(RotationRequested)},
		{"without the chart it is not known that the attempt is the same", []edit{failed, stops, unresolved}, State{Kind: InSync}},
		{"failures end with the release", []edit{failed, stops, absent}, outOfDate(NotInstalled)},

		{"a failed upgrade is rolled back", []edit{failed, rollsBack}, State{Kind: RollbackDue}},
		{"a rollback needs no chart", []edit{failed, rollsBack, unresolved}, State{Kind: RollbackDue}},
		{"a failed install has nothing to go back to", []edit{failed, rollsBack, neverWorked}, State{Kind: RetriesExhausted}},
		{"helm's revision is never rolled back", []edit{failed, rollsBack, byHelm}, State{Kind: RetriesExhausted}},
		{"the rollback is finished first", []edit{failed, rollsBack, rolledBack, open(plan.ActionRollback)}, State{Kind: RollingBack}},
		{
			"what was rolled back is not tried again",
			[]edit{failed, rollsBack, rolledBack, latestIs(common.StatusDeployed)}, State{Kind: RetriesExhausted},
		},
	} {
		in := deployedAsDeclared()
		for _, edit := range row.edits {
			edit(&in)
		}
		assert.Equal(t, row.want, Classify(in), row.reason)
	}
}

func TestEveryReasonHasItsOwnWords(t *testing.T) {
	seen := map[string]bool{"": true}
	for reason := NotInstalled; reason <= APIsChanged; reason++ {
		words := reason.Describe(2, common.StatusFailed)
		assert.False(t, seen[words], "reason %d: %q", reason, words)
		seen[words] = true
	}
}
