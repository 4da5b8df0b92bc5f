package storage

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/release/common"

	"github.com/skeg-dev/skeg/plan"
)

// The sample is frozen: whatever this package becomes, it must read all of it.
func TestStateOfFormat1Opens(t *testing.T) {
	text, err := os.ReadFile("testdata/state-v1.json")
	require.NoError(t, err)
	raw := json.RawMessage(text)
	packed, err := pack(&raw)
	require.NoError(t, err)
	state, err := decodeState(packed)
	require.NoError(t, err)
	again, err := json.Marshal(state)
	require.NoError(t, err)
	assert.JSONEq(t, string(text), string(again))
	assert.Equal(t, ".spec.containers[name=web].image", state.FieldConflicts[0].Path.String())
	assert.Equal(t, "Job/apps/migrate", state.Operation.RunningHook().String())

	_, err = decodeState(bytes.Replace(text, []byte(`"version": 1`), []byte(`"version": 2`), 1))
	require.ErrorContains(t, err, "upgrade skeg")
	_, err = decodeState(packed[:len(packed)/2])
	require.ErrorContains(t, err, "damaged")
}

func headers(statuses ...common.Status) []Header {
	list := make([]Header, len(statuses))
	for i, status := range statuses {
		list[i] = Header{Revision: i + 1, Status: status}
	}
	return list
}

func TestSurplus(t *testing.T) {
	const good, old, bad = common.StatusDeployed, common.StatusSuperseded, common.StatusFailed
	for _, row := range []struct {
		why     string
		headers []Header
		limit   int
		want    []int
	}{
		{"the oldest go", headers(old, old, old, good), 2, []int{1, 2}},
		{"0 keeps all", headers(old, good), 0, nil},
		{"the last good one is spared", headers(good, bad, bad, bad), 2, []int{2, 3}},
		{"even beyond the limit", headers(good, bad), 1, nil},
	} {
		var got []int
		for _, header := range Surplus(row.headers, row.limit) {
			got = append(got, header.Revision)
		}
		assert.Equal(t, row.want, got, row.why)
	}
}

// Each row is what a process leaves when it dies between two writes.
func TestSettle(t *testing.T) {
	const stamp = "2-ATTEMPT"
	for _, row := range []struct {
		why            string
		second         Header
		open, recorded bool
	}{
		{why: "before the record, nothing has happened"},
		{"with a pending record it goes on", Header{Revision: 2, AttemptID: stamp, Status: common.StatusPendingUpgrade}, true, true},
		{"with a deployed one the old revision is still to be superseded", Header{Revision: 2, AttemptID: stamp, Status: common.StatusDeployed}, true, true},
		{"with a failed one it is over", Header{Revision: 2, AttemptID: stamp, Status: common.StatusFailed}, false, true},
		{"helm's revision of that number is not ours", Header{Revision: 2, Status: common.StatusPendingUpgrade}, false, false},
	} {
		snapshot := Snapshot{Headers: headers(common.StatusDeployed), State: State{Operation: &Operation{Action: plan.ActionUpgrade, Revision: 2, Inputs: &RevisionInputs{AttemptID: stamp}}}}
		if row.second.Revision != 0 {
			snapshot.Headers = append(snapshot.Headers, row.second)
		}
		snapshot.recoverOperation()
		assert.Equal(t, []bool{row.open, row.recorded}, []bool{snapshot.State.Operation != nil, snapshot.State.Last != nil}, row.why)
	}
}
