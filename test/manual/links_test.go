package manual

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/skeg-dev/skeg/internal/dev/testenv"
)

// links returns the page's relative links, each as a path from the root with its anchor.
func links(page Page) (found []Text) {
	link, code := regexp.MustCompile(`\]\(([^)\s]+)\)`), codeSpan()
	for _, line := range page.Prose {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(line.Text, ""), -1) {
			if target := match[1]; strings.HasPrefix(target, "#") {
				found = append(found, Text{page.Path + target, line.Line})
			} else if !strings.Contains(target, "://") {
				found = append(found, Text{path.Join(path.Dir(page.Path), target), line.Line})
			}
		}
	}
	return found
}

// anchors returns the names that GitHub gives the page's headings.
func anchors(page Page) (names []string) {
	heading, dropped, seen := regexp.MustCompile(`^#+ (.*)`), regexp.MustCompile(`\]\([^)]*\)|[^\pL\pN _-]`), map[string]int{}
	for _, line := range page.Prose {
		if match := heading.FindStringSubmatch(line.Text); match != nil {
			name := strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
			if seen[name]++; seen[name] > 1 {
				name = fmt.Sprintf("%s-%d", name, seen[name]-1)
			}
			names = append(names, name)
		}
	}
	return names
}

func brokenLinks(root string, page Page) (faults []string) {
	for _, link := range links(page) {
		file, anchor, anchored := strings.Cut(link.Text, "#")
		if _, err := os.Stat(filepath.Join(root, file)); err != nil || !filepath.IsLocal(file) {
			faults = append(faults, fmt.Sprintf("%s: the repository has no %s", page.Place(link.Line), file))
		} else if anchored {
			if target, err := Read(root, file); err != nil || !slices.Contains(anchors(target), anchor) {
				faults = append(faults, fmt.Sprintf("%s: %s has no heading #%s", page.Place(link.Line), file, anchor))
			}
		}
	}
	return faults
}

func TestLinksResolve(t *testing.T) {
	t.Parallel()
	for _, page := range pages(t) {
		for _, fault := range brokenLinks(testenv.Root(t), page) {
			t.Error(fault)
		}
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	t.Parallel()
	page := parse(t, "[a](../README.md#skeg) [b](https://example.com/x) `[c](code)`\n[d](gone.md)\n[`e`](../README.md#gone)\n[f](../..)\n")
	assert.Equal(t, []string{
		"docs/sample.md:2: the repository has no docs/gone.md",
		"docs/sample.md:3: README.md has no heading #gone",
		"docs/sample.md:4: the repository has no ..",
	}, brokenLinks(testenv.Root(t), page))
}

func TestEveryPageIsReachedFromTheREADME(t *testing.T) {
	t.Parallel()
	unreached := map[string]Page{}
	for _, page := range pages(t) {
		unreached[page.Path] = page
	}
	for queue := []string{"README.md"}; len(queue) > 0; queue = queue[1:] {
		for _, link := range links(unreached[queue[0]]) {
			file, _, _ := strings.Cut(link.Text, "#")
			queue = append(queue, file, path.Join(file, "README.md"))
		}
		delete(unreached, queue[0])
	}
	for name := range unreached {
		t.Errorf("no link leads to %s", name)
	}
}
