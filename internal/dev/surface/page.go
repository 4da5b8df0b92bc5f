package surface

import (
	"fmt"
	"strings"
)

// page builds a Markdown page.
type page struct{ text strings.Builder }

func newPage(title, source, intro string) *page {
	p := &page{}
	fmt.Fprintf(&p.text, "<!-- Written by `make generate` from %s. Edit that, not this page. -->\n", source)
	p.block("# " + title)
	p.block(intro)
	return p
}

func (p *page) String() string { return p.text.String() }

func (p *page) block(text string) { p.text.WriteString("\n" + text + "\n") }

func (p *page) table(heading []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	lines := []string{"| " + strings.Join(heading, " | ") + " |", strings.Repeat("|---", len(heading)) + "|"}
	for _, row := range rows {
		line := "|"
		for _, cell := range row {
			line += " " + strings.ReplaceAll(strings.Join(strings.Fields(cell), " "), "|", `\|`) + " |"
		}
		lines = append(lines, line)
	}
	p.block(strings.Join(lines, "\n"))
}

// prose keeps what is outside backticks from being read as markup.
func prose(text string) string {
	parts := strings.Split(text, "`")
	for i := 0; i < len(parts); i += 2 {
		parts[i] = strings.NewReplacer("<", `\<`, "*", `\*`).Replace(parts[i])
	}
	return strings.Join(parts, "`")
}

// code lists words as code.
func code(words ...string) string {
	if joined := strings.Join(words, "`, `"); joined != "" {
		return "`" + joined + "`"
	}
	return ""
}

func yes(is bool) string {
	if is {
		return "yes"
	}
	return ""
}
