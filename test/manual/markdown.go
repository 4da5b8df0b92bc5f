// Package manual reads the repository's Markdown, so that tests can check and run what it shows.
package manual

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// Text is a piece of a page, and the line on which it starts.
type Text struct {
	Text string
	Line int
}

// Block is a fenced code block.
type Block struct {
	Language string
	Lines    []Text
	// NotRun is set by a comment on the line before the fence: <!-- not run: REASON -->.
	NotRun bool
}

// Page is a Markdown file.
type Page struct {
	// Path starts at the root of the repository.
	Path   string
	Blocks []Block
	// Prose is the lines outside the blocks.
	Prose []Text
}

// Read parses the page at path, which starts at root.
func Read(root, path string) (Page, error) {
	data, err := os.ReadFile(filepath.Join(root, path))
	if err != nil {
		return Page{}, err
	}
	return Parse(path, string(data))
}

// Parse splits a page into blocks and prose.
func Parse(path, markdown string) (Page, error) {
	page := Page{Path: path}
	opening := regexp.MustCompile("^( *)(```+)(\\w*)$")
	var indent, fence, previous string
	for i, line := range strings.Split(markdown, "\n") {
		switch match := opening.FindStringSubmatch(line); {
		case fence != "" && line == indent+fence:
			fence = ""
		case fence != "":
			block := &page.Blocks[len(page.Blocks)-1]
			block.Lines = append(block.Lines, Text{strings.TrimPrefix(line, indent), i + 1})
		case match != nil:
			indent = match[1]
			fence = match[2]
			page.Blocks = append(page.Blocks, Block{Language: match[3], NotRun: strings.HasPrefix(previous, "<!-- not run: ")})
		default:
			page.Prose = append(page.Prose, Text{line, i + 1})
		}
		previous = line
	}
	if fence != "" {
		return page, fmt.Errorf("%s: the last code block is not closed", path)
	}
	return page, nil
}

// Place names a line as editors and compilers do.
func (p Page) Place(line int) string {
	return fmt.Sprintf("%s:%d", p.Path, line)
}

// Content returns the block's lines, each with its line feed.
func (b Block) Content() string {
	var content strings.Builder
	for _, line := range b.Lines {
		content.WriteString(line.Text + "\n")
	}
	return content.String()
}

// File returns the name that a YAML block gives itself in a comment on its first line, or "".
func (b Block) File() string {
	if match := regexp.MustCompile(`^# (\S+\.yaml)\n`).FindStringSubmatch(b.Content()); match != nil && b.Language == "yaml" {
		return match[1]
	}
	return ""
}
