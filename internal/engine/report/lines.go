// Package report words plans for people: as text for a terminal, and as Markdown for a pull request.
package report

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/aymanbagabas/go-udiff"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/plan"
)

// A CRD can change in thousands of fields. The JSON form has them all.
const (
	fieldsShown = 40
	linesShown  = 60
)

// line is one line of a plan. Its mark says what kind it is, and gives it a colour.
type line struct {
	depth int
	mark  rune
	text  string
}

// Marks.
const (
	added   = '+'
	removed = '-'
	changed = '~'
	kept    = '='
	hook    = '>'
	failing = '!'
	warning = '?'
	plain   = ' '
)

// Printable keeps text from a chart or a cluster from moving the cursor or reordering what a reviewer reads.
func Printable(text string) string {
	return strings.Map(func(c rune) rune {
		if c != '\n' && c != '\t' && (unicode.IsControl(c) || unicode.Is(unicode.Bidi_Control, c)) {
			return unicode.ReplacementChar
		}
		return c
	}, text)
}

type lines []line

// add appends text, one line for each of its own.
func (l *lines) add(depth int, mark rune, text string) {
	for i, part := range strings.Split(strings.TrimRight(Printable(text), "\n"), "\n") {
		if i == 1 {
			depth = depth + 1
			mark = plain
		}
		*l = append(*l, line{depth, mark, part})
	}
}

func objectName(kind, namespace, name string) string {
	if namespace == "" {
		return kind + "/" + name
	}
	return kind + "/" + namespace + "/" + name
}

func headline(release plan.Release) string {
	chart := strings.TrimSpace(release.Chart + " " + release.Version)
	var text string
	switch release.Action {
	case plan.ActionInstall:
		text = fmt.Sprintf("install %s as revision %d", chart, release.Revision)
	case plan.ActionUpgrade:
		text = fmt.Sprintf("upgrade to %s as revision %d", chart, release.Revision)
	case plan.ActionRollback:
		text = fmt.Sprintf("roll back to %s as revision %d", chart, release.Revision)
	case plan.ActionRepair:
		text = fmt.Sprintf("repair revision %d", release.Revision)
	case plan.ActionUninstall:
		text = strings.TrimSpace("uninstall " + chart)
	case plan.ActionNone:
		text = "no changes"
		if release.Blocked() {
			text = "blocked"
		}
	}
	if release.Reason != "" && (release.Action != plan.ActionInstall || release.BaseRevision > 0) {
		text += " (" + release.Reason + ")"
	}
	return strings.ReplaceAll(Printable(text), "\n", " ")
}

func body(release plan.Release) lines {
	var out lines
	if len(release.Values) > 0 {
		out.add(0, changed, "values")
	}
	for _, value := range release.Values[:min(fieldsShown, len(release.Values))] {
		out.field(value.Path, value.Before, value.After, value.Source)
	}
	out.more(1, len(release.Values)-fieldsShown, "values")
	for _, name := range release.Backups {
		out.add(0, hook, "back up "+name+" and its objects")
	}
	out.hooks(release.Hooks, "pre-")
	for _, change := range release.Changes {
		out.change(change)
	}
	out.hooks(release.Hooks, "post-")
	out.hooks(release.Hooks, "test")
	for _, found := range release.Findings {
		out.finding(found)
	}
	return out
}

func (l *lines) more(depth, count int, what string) {
	if count > 0 {
		l.add(depth, plain, fmt.Sprintf("... and %d more %s; -o json shows all", count, what))
	}
}

func (l *lines) hooks(hooks []plan.Hook, moment string) {
	for _, one := range hooks {
		if strings.HasPrefix(one.Event, moment) {
			text := one.Event + " hook " + objectName(one.Kind, one.Namespace, one.Name)
			l.add(0, hook, text+map[plan.Op]string{
				plan.OpRecreate: " (replaces the one that exists)", plan.OpKeep: " (awaits the last attempt's run)",
			}[one.Op])
		}
	}
}

func (l *lines) change(change plan.Change) {
	mark := map[plan.Op]rune{plan.OpCreate: added, plan.OpDelete: removed, plan.OpKeep: kept}[change.Op]
	if mark == 0 {
		mark = changed
	}
	text := string(change.Op) + " " + objectName(change.Kind, change.Namespace, change.Name)
	if change.Reason != "" {
		text += " (" + change.Reason + ")"
	}
	l.add(0, mark, text)
	for _, field := range change.Fields[:min(fieldsShown, len(change.Fields))] {
		var note string
		if field.Manager != "" {
			note = "set by " + field.Manager
		}
		l.field(field.Path, field.Before, field.After, note)
	}
	l.more(1, len(change.Fields)-fieldsShown, "fields")
}

func (l *lines) field(path string, before, after any, note string) {
	if note != "" {
		note = "  # " + note
	}
	mark := changed
	if before == nil {
		mark = added
	} else if after == nil {
		mark = removed
	}
	oldText, oldBlock := show(before)
	newText, newBlock := show(after)
	switch {
	case oldBlock || newBlock:
		l.add(1, mark, path+":"+note)
		l.lineDiff(oldText, newText)
	case mark == changed:
		l.add(1, mark, path+": "+quoted(before, oldText)+" -> "+quoted(after, newText)+note)
	default:
		l.add(1, mark, path+": "+quoted(before, oldText)+quoted(after, newText)+note)
	}
}

// show returns a value as text, and whether it needs lines of its own.
func show(value any) (text string, block bool) {
	if value == nil {
		return "", false
	}
	if text, isText := value.(string); isText {
		return text, strings.Contains(strings.TrimSuffix(text, "\n"), "\n")
	}
	data, err := yaml.Marshal(value)
	if err != nil {
		return fmt.Sprint(value), false
	}
	text = strings.TrimSuffix(string(data), "\n")
	return text, strings.Contains(text, ": ") || strings.HasPrefix(text, "- ") || strings.Contains(text, "\n")
}

func quoted(value any, text string) string {
	if _, isText := value.(string); isText && text != plan.Hidden && text != plan.KnownAfterApply {
		return fmt.Sprintf("%q", text)
	}
	return text
}

func (l *lines) lineDiff(before, after string) {
	const context = 2
	ended := func(text string) string {
		if text == "" {
			return ""
		}
		return strings.TrimSuffix(text, "\n") + "\n"
	}
	if ended(before) == ended(after) && before != after {
		l.add(2, plain, "only the final line break differs")
		return
	}
	before = ended(before)
	after = ended(after)
	unified, err := udiff.ToUnifiedDiff("", "", before, udiff.Lines(before, after), context)
	if err != nil {
		l.add(2, plain, "the text changes; -o json shows it")
		return
	}
	var out lines
	for i, hunk := range unified.Hunks {
		if i > 0 || hunk.FromLine > 1 {
			out.add(2, plain, "...")
		}
		for _, one := range hunk.Lines {
			out.add(2, map[udiff.OpKind]rune{udiff.Insert: added, udiff.Delete: removed, udiff.Equal: plain}[one.Kind], one.Content)
		}
	}
	*l = append(*l, out[:min(linesShown, len(out))]...)
	l.more(2, len(out)-linesShown, "lines")
}

func (l *lines) finding(found plan.Finding) {
	mark := warning
	if found.Severity == plan.SeverityError {
		mark = failing
	}
	l.add(0, mark, Finding(found))
}

// Finding words one finding, with its remedy on a second line.
func Finding(found plan.Finding) string {
	text := strings.TrimSpace(fmt.Sprintf("%s %s %s", found.Severity, found.Code, found.Object)) + ": " + found.Message
	if found.Remedy != "" {
		text += "\n" + found.Remedy
	}
	return Printable(text)
}
