package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
)

const (
	soakLanes        = 25
	soakKillsPerLane = 8
	soakRestarts     = 5
)

// soak kills skeg at random moments in many releases at once, while the API server is killed now and then.
type soak struct {
	// up is held for reading by whatever needs the API server to answer, which skeg does not.
	up               sync.RWMutex
	kills, restarts  atomic.Int64
	operations, open atomic.Int64
}

// TestSoak is the long run of docs/reliability.md.
func TestSoak(t *testing.T) {
	seed, err := strconv.ParseUint(os.Getenv("SKEG_SOAK_SEED"), 10, 64)
	if err != nil {
		t.Skip("set SKEG_SOAK_SEED to a number, and -parallel to 25, for this run of several minutes")
	}
	root := newHarnessWithOwnSandbox(t, sandbox.Options{})
	root.skeg("install", "--crds-only").ok()
	s := &soak{}
	t.Cleanup(func() {
		t.Logf("seed %d: %d operations, %d kills of which %d left a revision open, %d restarts of the API server",
			seed, s.operations.Load(), s.kills.Load(), s.open.Load(), s.restarts.Load())
	})
	for lane := range soakLanes {
		t.Run(fmt.Sprint("lane ", lane), func(t *testing.T) {
			t.Parallel()
			s.up.RLock()
			defer s.up.RUnlock()
			l := &soakLane{soak: s, harness: harnessOn(t, root.cluster), random: rand.New(rand.NewPCG(seed, uint64(lane))), operator: lane%2 == 1}
			if lane < soakRestarts {
				l.restartAt = 1 + l.random.IntN(soakKillsPerLane)
			}
			for l.killed < soakKillsPerLane {
				l.live()
			}
		})
	}
}

type soakLane struct {
	*soak
	*harness
	random    *rand.Rand
	operator  bool
	killed    int
	restartAt int
}

// exposed lets the API server be restarted while do runs.
func (l *soakLane) exposed(do func()) {
	l.up.RUnlock()
	defer l.up.RLock()
	do()
}

// disturb kills a process at a random moment after it has begun to work, unless it ends first.
func (l *soakLane) disturb(p *process, begun func() bool) {
	l.waitFor("the operation to begin", func() bool { return begun() || !p.running() })
	l.exposed(func() {
		time.Sleep(time.Duration(l.random.IntN(1500)) * time.Millisecond)
		if !p.running() {
			return
		}
		if l.killed++; l.killed == l.restartAt {
			l.up.Lock()
			defer l.up.Unlock()
			require.NoError(l.t, l.box.RestartAPIServer(l.t.Context()))
			l.restarts.Add(1)
		}
		p.kill()
		l.kills.Add(1)
	})
	if statuses := l.statuses("app"); len(statuses) > 0 && statuses[len(statuses)-1] != "deployed" {
		l.open.Add(1)
	}
}

// operate brings the release to a spec, or with none removes it.
func (l *soakLane) operate(revision int, spec ...string) {
	l.operations.Add(1)
	begun := func() bool { return len(l.records("app")) == revision }
	if spec == nil {
		begun = func() bool { statuses := l.statuses("app"); return len(statuses) < 2 || statuses[1] != "deployed" }
	}
	if !l.operator {
		args := []string{"delete", "app"}
		if spec != nil {
			args = []string{"apply", "-f", l.writeRelease("app", spec...)}
		}
		l.disturb(l.startSkeg(args...), begun)
		l.exposed(func() { l.waitFor("a run that succeeds", func() bool { return l.skeg(args...).code == 0 }) })
		return
	}
	if spec == nil {
		l.remove(shr, "app")
	} else {
		l.applyRelease("app", spec...)
	}
	l.disturb(l.startOperator(), begun)
	operator := l.startOperator()
	defer operator.kill()
	for done := false; !done; {
		l.exposed(func() { time.Sleep(time.Second) })
		if !operator.running() {
			// It does not start while the API server is down. A pod would be restarted too.
			operator = l.startOperator()
		}
		if resource := l.find(shr, "app"); spec == nil {
			done = resource == nil
		} else {
			done = conditionStatus(resource, "Ready") == "True" && field(resource, "status", "revision") == fmt.Sprint(revision)
		}
	}
	operator.kill()
}

// live installs, upgrades and uninstalls, and checks each end state.
func (l *soakLane) live() {
	t, began := l.t, time.Now()
	chart := l.servedChart(l.noteChart("1.0.0", passwordSecretYAML("app", "password"), deploymentYAML("web", sandbox.Succeed), configMapYAML("only-{{ .Values.note }}", ""),
		podYAML("task", sandbox.Succeed, hook("post-install,pre-upgrade,pre-delete", "hook-succeeded")...)))
	l.operate(1, chart)
	require.Equal(t, []string{"deployed"}, l.statuses("app"))
	identity := func() []string {
		return []string{l.secretValue("app", "password"), l.uid("Secret", "app"), l.uid("Deployment", "web")}
	}
	installed := identity()
	l.operate(2, chart, "values: {note: two}")
	require.Equal(t, []string{"superseded", "deployed"}, l.statuses("app"))
	assert.Equal(t, installed, identity())
	assert.Equal(t, []bool{false, true}, []bool{l.exists("ConfigMap", "only-one"), l.exists("ConfigMap", "only-two")})
	l.operate(0)
	assert.Empty(t, l.list("Secret", ""))
	assert.False(t, l.exists("Deployment", "web"))

	var runs int
	for _, request := range l.audit(sandbox.Query{Namespace: l.namespace, Resource: "pods", Name: "task", Writes: true, Since: began}) {
		if request.Code == http.StatusCreated && request.Subresource == "" {
			runs++
		}
	}
	// A killed API server may not have logged its last request.
	assert.LessOrEqual(t, runs, 3, "no hook runs twice")
}
