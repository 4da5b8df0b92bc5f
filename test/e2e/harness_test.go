package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
)

// Deadlines are generous: they only bound a test that is failing anyway.
const (
	waitTimeout = 3 * time.Minute
	// slowWait is when a wait says what it is waiting for, so that a failing test is understood long before it ends.
	slowWait       = 10 * time.Second
	commandTimeout = 10 * time.Minute
	pollInterval   = 100 * time.Millisecond
)

var waitLimit = flag.Duration("wait", waitTimeout, "how long a test waits for a condition; lower it to see a failure sooner")

// harness is one test's view of a sandbox. Its methods fail the test on error, so call them from the test's goroutine.
type harness struct {
	*cluster

	t *testing.T
	// namespace is new for this test, and is the default of every helper and every command.
	// Its name is unique, so it also serves to name cluster-wide objects.
	namespace string
	// dir is the working folder of commands, and holds the files that the test writes.
	dir string

	id       string
	identity *sandbox.User
	env      []string
	stdin    string
}

// newHarness gives the test a namespace in the shared sandbox.
// The namespace is never deleted: that costs more than most tests, and the sandbox is thrown away.
func newHarness(t *testing.T) *harness {
	t.Helper()
	return harnessOn(t, shared)
}

// newHarnessWithOwnSandbox starts another control plane, without skeg's CRD. That takes several seconds of CPU.
func newHarnessWithOwnSandbox(t *testing.T, options sandbox.Options) *harness {
	t.Helper()
	box, err := sandbox.Start(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, box.Stop()) })
	c, err := connect(box)
	require.NoError(t, err)
	return harnessOn(t, c)
}

func harnessOn(t *testing.T, c *cluster) *harness {
	t.Helper()
	h := &harness{cluster: c, t: t, dir: t.TempDir()}
	h.namespace = h.newNamespace()
	h.id = h.namespace
	return h
}

// uniqueName returns a new DNS label that hints at the test.
func (h *harness) uniqueName() string {
	hint := regexp.MustCompile(`[^a-z]+`).ReplaceAllString(strings.ToLower(strings.TrimPrefix(h.t.Name(), "Test")), "")
	return hint[:min(len(hint), 16)] + "-" + rand.String(6)
}

// newNamespace creates a namespace in which pods can be created at once.
func (h *harness) newNamespace() string {
	h.t.Helper()
	name := h.uniqueName()
	objects, err := parseObjects("{apiVersion: v1, kind: Namespace, metadata: {name: " + name + "}}")
	require.NoError(h.t, err)
	_, err = h.applyObject(h.t.Context(), objects[0], "")
	require.NoError(h.t, err)
	h.waitFor("the default service account", func() bool { return h.in(name).exists("ServiceAccount", "default") })
	return name
}

// in returns the harness with another default namespace. "" lists and audits across all namespaces.
func (h *harness) in(namespace string) *harness {
	other := *h
	other.namespace = namespace
	return &other
}

// as returns the harness with commands running as a user who has only the rights that RBAC gives it.
func (h *harness) as(user string, groups ...string) *harness {
	other := *h
	other.identity = &sandbox.User{Name: user, Groups: groups}
	return &other
}

// withEnv returns the harness with more NAME=value settings for commands.
func (h *harness) withEnv(env ...string) *harness {
	other := *h
	other.env = slices.Concat(h.env, env)
	return &other
}

// withStdin returns the harness with input for commands.
func (h *harness) withStdin(stdin string) *harness {
	other := *h
	other.stdin = stdin
	return &other
}

// waitFor polls until done returns true.
func (h *harness) waitFor(what string, done func() bool) {
	h.t.Helper()
	h.waitUntil(func() (bool, string) { return done(), what })
}

// waitUntil is waitFor with a description that can quote what was last seen.
func (h *harness) waitUntil(check func() (done bool, what string)) {
	h.t.Helper()
	for began, told := time.Now(), false; ; time.Sleep(pollInterval) {
		done, what := check()
		switch waited := time.Since(began); {
		case done:
			return
		case waited > *waitLimit:
			h.t.Fatalf("waited %s in vain for %s", *waitLimit, what)
		case waited > slowWait && !told:
			told = true
			h.t.Logf("after %s, still waiting for %s", slowWait, what)
		}
	}
}

// writeFile writes a file under h.dir and returns its absolute path.
func (h *harness) writeFile(name, content string) string {
	h.t.Helper()
	path := filepath.Join(h.dir, name)
	require.NoError(h.t, os.MkdirAll(filepath.Dir(path), 0o750))
	require.NoError(h.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// releasePods gives outcome to the namespace's pods that are marked to hang, present and future.
func (h *harness) releasePods(outcome sandbox.Outcome) {
	h.t.Helper()
	require.NoError(h.t, h.box.ReleasePods(h.t.Context(), h.namespace, outcome))
}

// setOutcome changes what one unfinished pod does.
func (h *harness) setOutcome(pod string, outcome sandbox.Outcome) {
	h.t.Helper()
	require.NoError(h.t, h.box.SetOutcome(h.t.Context(), h.namespace, pod, outcome))
}

// user names whom "skeg", "helm", "helm3" or "operator" runs as in this test, for audit queries.
func (h *harness) user(program string) string {
	if h.identity != nil {
		return h.identity.Name
	}
	return fmt.Sprintf("%s@%s", program, h.id)
}

// audit returns the matching requests, oldest first. The query is not limited to h.namespace.
func (h *harness) audit(query sandbox.Query) []sandbox.Request {
	h.t.Helper()
	requests, err := h.box.Audit(query)
	require.NoError(h.t, err)
	return requests
}

// writes returns what a program (see user) has tried to change, anywhere, since a time. Dry runs are left out.
func (h *harness) writes(program string, since time.Time) []sandbox.Request {
	h.t.Helper()
	return h.audit(sandbox.Query{User: h.user(program), Since: since, Writes: true})
}
