package report

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/skeg-dev/skeg/plan"
)

// GitHub refuses a comment of more than 65,536 characters.
const markdownLimit = 60_000

// Text words a plan for a terminal or a log.
func Text(p plan.Plan, colour bool) string {
	var out strings.Builder
	for _, release := range p.Releases {
		out.WriteString(Release(release, colour) + "\n")
	}
	out.WriteString(paint(colour, "1", summary(p)) + "\n")
	if p.HasChanges() && !p.Blocked() {
		out.WriteString("Digest: " + p.Digest + "\n")
	}
	return out.String()
}

// Release words one release's plan.
func Release(release plan.Release, colour bool) string {
	var out strings.Builder
	out.WriteString(paint(colour, "1", Printable(release.Namespace+"/"+release.Name)+": "+headline(release)) + "\n")
	colours := map[rune]string{added: "32", removed: "31", changed: "33", hook: "36", failing: "1;31", warning: "35"}
	for _, one := range body(release) {
		out.WriteString(strings.Repeat("    ", one.depth) + "  " + paint(colour, colours[one.mark], string(one.mark)+" "+one.text) + "\n")
	}
	return out.String()
}

func paint(colour bool, code, text string) string {
	if !colour || code == "" {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}

// Markdown words a plan for a pull request. All text from charts and clusters stays inside code fences.
func Markdown(p plan.Plan) string {
	var out strings.Builder
	out.WriteString("### skeg plan\n\n**" + summary(p) + "**\n")
	var unchanged, omitted int
	for _, release := range p.Releases {
		lines := body(release)
		if release.Action == plan.ActionNone && len(lines) == 0 {
			unchanged++
			continue
		}
		if room := markdownLimit - out.Len(); room > 1000 {
			out.WriteString(markdownSection(release, lines, room-500))
		} else {
			omitted++
		}
	}
	if unchanged > 0 {
		fmt.Fprintf(&out, "\nUnchanged: %s.\n", count(unchanged, "release"))
	}
	if omitted > 0 {
		fmt.Fprintf(&out, "\nNot shown for lack of room: %s.\n", count(omitted, "release"))
	}
	if p.HasChanges() && !p.Blocked() {
		out.WriteString("\nDigest: `" + p.Digest + "`\n")
	}
	return out.String()
}

var (
	backticks = regexp.MustCompile("`+")
	notInName = regexp.MustCompile(`[^A-Za-z0-9./-]`)
)

func markdownSection(release plan.Release, lines lines, room int) string {
	var block strings.Builder
	block.WriteString("# " + headline(release) + "\n")
	for i, one := range lines {
		// The diff highlighter wants the mark in the first column.
		text := string(one.mark) + " " + strings.Repeat("    ", one.depth) + one.text + "\n"
		if block.Len()+len(text) > room {
			fmt.Fprintf(&block, "# ... and %s; run skeg plan to see them\n", count(len(lines)-i, "more line"))
			break
		}
		block.WriteString(text)
	}
	fence := "```"
	for _, run := range backticks.FindAllString(block.String(), -1) {
		if len(run) >= len(fence) {
			fence = run + "`"
		}
	}
	name := notInName.ReplaceAllString(release.Namespace+"/"+release.Name, "?")
	return fmt.Sprintf("\n#### `%s`: %s\n\n%sdiff\n%s%s\n", name, release.Action, fence, block.String(), fence)
}

func summary(p plan.Plan) string {
	ops := map[plan.Op]int{}
	var hooks, errors int
	for _, release := range p.Releases {
		hooks += len(release.Hooks)
		for _, change := range release.Changes {
			ops[change.Op]++
		}
		for _, found := range release.Findings {
			if found.Severity == plan.SeverityError {
				errors++
			}
		}
	}
	if errors > 0 {
		return "Blocked by " + count(errors, "error") + ". Nothing can be applied."
	}
	if !p.HasChanges() {
		return "No changes."
	}
	var parts []string
	for _, op := range []plan.Op{plan.OpCreate, plan.OpUpdate, plan.OpRecreate, plan.OpAdopt, plan.OpDelete, plan.OpKeep} {
		if always := op == plan.OpCreate || op == plan.OpUpdate || op == plan.OpDelete; always || ops[op] > 0 {
			parts = append(parts, fmt.Sprintf("%d to %s", ops[op], op))
		}
	}
	if hooks > 0 {
		parts = append(parts, count(hooks, "hook")+" to run")
	}
	return "Plan: " + strings.Join(parts, ", ") + "."
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
