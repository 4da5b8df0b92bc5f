package manual

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/dev/testenv"
)

// pages returns every Markdown file of the repository but the tests' own.
func pages(t *testing.T) (all []Page) {
	t.Helper()
	root := testenv.Root(t)
	require.NoError(t, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && slices.Contains([]string{".git", "bin", "testdata"}, entry.Name()) {
			return fs.SkipDir
		}
		if err != nil || path.Ext(name) != ".md" {
			return err
		}
		page, err := Read(root, name)
		all = append(all, page)
		return err
	}))
	return all
}

// checkPages reports each page's faults, and fails if check found nothing to look at.
func checkPages(t *testing.T, check func(Page) (faults []string, checked int)) {
	t.Helper()
	total := 0
	for _, page := range pages(t) {
		faults, checked := check(page)
		for _, fault := range faults {
			t.Error(fault)
		}
		total += checked
	}
	t.Logf("checked %d examples", total)
	assert.Positive(t, total)
}

func parse(t *testing.T, markdown string) Page {
	t.Helper()
	page, err := Parse("docs/sample.md", markdown)
	require.NoError(t, err)
	return page
}

func codeSpan() *regexp.Regexp { return regexp.MustCompile("`([^`]+)`") }

func TestShownOutputIsComparedWhole(t *testing.T) {
	t.Parallel()
	page := parse(t, "```console\n$ skeg plan \\\n  -f a\nfirst  line\n...\n  aged ... s\nsha256:4f...\n$ skeg apply\nerror: no\n```\n")
	commands := page.Blocks[0].Commands()
	require.Len(t, commands, 2)
	assert.Equal(t, []string{"skeg", "plan", "-f", "a"}, strings.Fields(commands[0].Script))
	assert.False(t, commands[0].Fails())
	assert.True(t, commands[1].Fails())
	for output, shown := range map[string]bool{
		"first line\n  aged 3 s\nsha256:00\n":         true,
		"first line\na\nb\n  aged 3 s\nsha256:00\n":   true,
		"first lane\n  aged 3 s\nsha256:00\n":         false,
		"first line\naged 3 s\nsha256:00\n":           false,
		"first line\n  aged 3\n s\nsha256:00\n":       false,
		"first line\n  aged 3 s\nsha256:00\nmore\n":   false,
		"before\nfirst line\n  aged 3 s\nsha256:00\n": false,
	} {
		assert.Equal(t, shown, commands[0].Shows(output), "%q", output)
	}
}
