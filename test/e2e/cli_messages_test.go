package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCommandsSayWhatToDoNext(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	assert.Contains(t, h.skeg("plan").ok().stderr, "No HelmRelease found in namespace "+h.namespace)
	assert.Contains(t, h.skeg("status").ok().stderr, "skeg import helm")
	h.skeg("import", "flux", "--profile", "aws").fails("unknown flag")

	operator := h.startOperator()
	h.applyRelease("web", h.servedChart(h.writeChart("app", "1.0.0", templates(configMapYAML("web", "a: b")))))
	h.waitForReady("web", 1)
	h.skeg("delete", "web").fails("kubectl delete shr web -n " + h.namespace)
	assert.Equal(t, 1, strings.Count(h.skeg("status", "web").ok().stdout, "revision 1 is deployed"), "a condition does not repeat the heading")

	operator.stop()
	h.skeg("suspend", "web").ok()
	shown := h.skeg("status", "web").ok().stdout
	assert.Contains(t, shown, "web: Ready, revision 1 is deployed")
	assert.Contains(t, shown, "`skeg resume` hands it back")
	assert.NotContains(t, shown, "SourceReady", "no operator keeps the conditions true")
	var listed struct{ Releases []struct{ Suspended bool } }
	require.NoError(t, json.Unmarshal([]byte(h.skeg("status", "-o", "json").ok().stdout), &listed))
	assert.Equal(t, []struct{ Suspended bool }{{true}}, listed.Releases)
}

func TestBundleFileIsReplacedWhole(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	at := func(name string) string { return filepath.Join(h.dir, name) }
	chart := localChart(h.writeChart("app", "1.0.0", templates(configMapYAML("web", "a: "+strings.Repeat("b", 20_000)))))
	h.pack("real.json", bundledYAML("first", chart))
	first := h.readFile("real.json")
	require.NoError(t, os.Chmod(at("real.json"), 0o640))
	require.NoError(t, os.Symlink("real.json", at("link.json")))

	// A limit on the size of files stands in for a disk that fills.
	h.start("skeg", "/bin/sh", "-c", `ulimit -f 8; exec "$@"`, "sh", h.skegPath(), "bundle", "-f", "platform", "--out", "link.json").wait().fails("--out")
	assert.Equal(t, first, h.readFile("real.json"))

	h.pack("link.json", bundledYAML("second", chart))
	assert.Contains(t, h.readFile("real.json"), `"second"`, "it writes through a link")
	info, err := os.Stat(at("real.json"))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o640), info.Mode().Perm())
	left, err := filepath.Glob(at("*.json*"))
	require.NoError(t, err)
	assert.Equal(t, []string{at("link.json"), at("real.json")}, left)
}
