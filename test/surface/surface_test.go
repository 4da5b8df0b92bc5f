// Package surface_test keeps what users depend on from changing by accident, and the references true to the code.
package surface_test

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/cli"
	"github.com/skeg-dev/skeg/internal/dev/surface"
)

const root = "../.."

var freeze = flag.Bool("freeze", false, "add what is new to the files in testdata")

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}

func TestSurfaceIsFrozen(t *testing.T) {
	facts, err := surface.Facts(t.Context(), root)
	require.NoError(t, err)
	files, err := os.ReadDir("testdata")
	require.NoError(t, err)
	require.Len(t, files, len(facts), "each list of facts has a file in testdata, which may start empty")
	for _, file := range files {
		t.Run(file.Name(), func(t *testing.T) { compare(t, filepath.Join("testdata", file.Name()), facts[file.Name()]) })
	}
	for _, fact := range facts["go.txt"] {
		assert.NotRegexp(t, `\binternal/|helm\.sh/`, fact, "the Go API names no internal type, and none of Helm's, whose next major version would break it")
	}
}

func compare(t *testing.T, path string, now []string) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	frozen := strings.FieldsFunc(string(text), func(c rune) bool { return c == '\n' || c == '\r' })
	gone, added := without(frozen, now), without(now, frozen)
	switch {
	case len(gone) > 0:
		t.Errorf("These are removed or changed, and that breaks users:\n- %s\nThese are new:\n+ %s\n"+
			"Bring the old ones back; adding beside them is no break. If no user can notice, as when a limit is raised, "+
			"delete the lines from test/surface/%s by hand and run `make freeze`. See docs/reference/stability.md.",
			strings.Join(gone, "\n- "), strings.Join(added, "\n+ "), path)
	case *freeze:
		require.NoError(t, os.WriteFile(path, []byte(strings.Join(now, "\n")+"\n"), 0o600))
	case len(added) > 0:
		t.Errorf("These are new:\n+ %s\nAdding is no break, but once they are released, removing or changing them is. "+
			"If they are meant to stay, run `make freeze` and commit test/surface/%s.", strings.Join(added, "\n+ "), path)
	}
}

func TestReferenceIsCurrent(t *testing.T) {
	pages, err := surface.Reference(root)
	require.NoError(t, err)
	for name, want := range pages {
		got, err := os.ReadFile(filepath.Join(root, "docs", "reference", name))
		require.NoError(t, err, "run `make generate`")
		if want != strings.ReplaceAll(string(got), "\r\n", "\n") {
			t.Errorf("docs/reference/%s is out of date; run `make generate` and commit the result", name)
		}
	}
}

func TestEveryCommandHasAnExampleThatParses(t *testing.T) {
	for _, command := range surface.Tree(cli.Commands()) {
		name := command.CommandPath()
		assert.NotEmpty(t, command.Short, name)
		assert.Contains(t, command.Example, name, "the help of %s needs an example of it", name)
		for line := range strings.Lines(command.Example) {
			_, call, _ := strings.Cut(line, "skeg ")
			if end := strings.IndexAny(call, "|>)"); end >= 0 {
				call = call[:end]
			}
			called, args, err := cli.Commands().Find(strings.Fields(call))
			require.NoError(t, err, line)
			require.NoError(t, called.ParseFlags(args), line)
			require.NoError(t, called.ValidateFlagGroups(), line)
			require.NoError(t, called.ValidateArgs(called.Flags().Args()), line)
		}
	}
}
