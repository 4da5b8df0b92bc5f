package render

import (
	"path"
	"regexp"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
)

// action is one {{ }} of a template.
type action struct {
	start, end int
	// keyword is the first word, and name the first string.
	keyword, name string
	calls
	// reaches says that it may lead to any tracked function.
	reaches bool
}

// calls says which sorts of unsteady function some template text names.
type calls struct{ generator, mapOrder, stateChanger bool }

func (c calls) or(other calls) calls {
	return calls{
		generator: c.generator || other.generator, mapOrder: c.mapOrder || other.mapOrder, stateChanger: c.stateChanger || other.stateChanger,
	}
}

// scanActions lists the actions of a template. It fails on one that is not closed.
func scanActions(text string) ([]action, bool) {
	var actions []action
	for at := 0; ; {
		next := strings.Index(text[at:], "{{")
		if next < 0 {
			return actions, true
		}
		a, closed := scanAction(text, at+next)
		if !closed {
			return nil, false
		}
		actions = append(actions, a)
		at = a.end
	}
}

func scanAction(text string, start int) (action, bool) {
	a := action{start: start}
	for i := start + 2; i < len(text); {
		rest := text[i:]
		length := 1
		switch c := rest[0]; {
		case strings.HasPrefix(rest, "}}"):
			a.end = i + 2
			return a, true
		case strings.HasPrefix(rest, "/*"):
			if length = strings.Index(rest[2:], "*/") + 4; length < 4 {
				return a, false
			}
		case c == '"' || c == '`' || c == '\'':
			literal, err := strconv.QuotedPrefix(rest)
			if err != nil {
				return a, false
			}
			if length = len(literal); a.name == "" && (a.keyword == "define" || a.keyword == "block") {
				a.name, _ = strconv.Unquote(literal)
			}
		case isWordByte(c):
			for length < len(rest) && isWordByte(rest[length]) {
				length++
			}
			a.note(rest[:length])
		}
		i += length
	}
	return a, false
}

// isWordByte takes in "." and "$", so that a field or variable is not mistaken for a function.
func isWordByte(c byte) bool {
	return c == '_' || c == '.' || c == '$' || c >= 0x80 || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}

func (a *action) note(word string) {
	if a.keyword == "" {
		a.keyword = word
	}
	a.calls = a.or(calls{generator: stablevalues.IsGenerator(word), mapOrder: stablevalues.WalksMap(word), stateChanger: changesState(word)})
	a.reaches = a.reaches || stablevalues.IsTracked(word) || word == "include" || word == "template" || word == "tpl"
}

// callsOf looks through the templates of the chart and its subcharts.
func callsOf(c *chart.Chart) calls {
	var found calls
	for _, file := range c.Templates {
		actions, closed := scanActions(string(file.Data))
		found.stateChanger = found.stateChanger || !closed
		for _, a := range actions {
			found = found.or(a.calls)
		}
	}
	for _, sub := range c.Dependencies() {
		found = found.or(callsOf(sub))
	}
	return found
}

// instrumentChart returns a copy of the chart whose files and named templates announce themselves.
func instrumentChart(c *chart.Chart, dir string) *chart.Chart {
	return mapTemplates(c, dir, func(name string, file *common.File) *common.File {
		return &common.File{Name: file.Name, Data: []byte(instrument(name, string(file.Data)))}
	})
}

// mapTemplates returns a copy of the chart with each template replaced, or left out for nil.
func mapTemplates(c *chart.Chart, dir string, replace func(name string, file *common.File) *common.File) *chart.Chart {
	copied := *c
	copied.Templates = nil
	for _, file := range c.Templates {
		if replaced := replace(path.Join(dir, file.Name), file); replaced != nil {
			copied.Templates = append(copied.Templates, replaced)
		}
	}
	copied.SetDependencies()
	for _, sub := range c.Dependencies() {
		copied.AddDependency(mapTemplates(sub, path.Join(dir, "charts", sub.Name()), replace))
	}
	return &copied
}

// instrument adds calls that print nothing, trim as their neighbours do and start no new line.
// A text that does not parse is left for Helm to explain.
func instrument(name, text string) string {
	actions, ok := scanActions(text)
	after, before, balanced := markDefinitions(text, actions)
	if !ok || !balanced {
		return text
	}
	var out strings.Builder
	at := 0
	reaches := false
	for i, a := range actions {
		out.WriteString(text[at:a.start] + before[i] + text[a.start:a.end] + after[i])
		at = a.end
		reaches = reaches || a.reaches
	}
	out.WriteString(text[at:])
	if !reaches || strings.HasPrefix(path.Base(name), "_") || strings.HasSuffix(text, "{") {
		return out.String()
	}
	return enterCall(name, "") + out.String() + "{{" + stablevalues.LeaveFunc + "}}"
}

// markDefinitions returns the text to put after and before actions, by their index. Definitions that
// reach no tracked function stay as they are, which keeps an empty one from replacing another.
func markDefinitions(text string, actions []action) (after, before map[int]string, balanced bool) {
	after = map[int]string{}
	before = map[int]string{}
	var open []int
	lastReach := -1
	for i, a := range actions {
		if a.reaches {
			lastReach = i
		}
		switch a.keyword {
		case "define", "block", "if", "range", "with":
			open = append(open, i)
		case "end":
			if len(open) == 0 {
				return nil, nil, false
			}
			first := open[len(open)-1]
			open = open[:len(open)-1]
			if opening := actions[first]; opening.name != "" && lastReach > first {
				trimAfter := ""
				trimBefore := ""
				if strings.HasSuffix(text[:opening.end], "-}}") {
					trimAfter = " -"
				}
				if strings.HasPrefix(text[a.start:], "{{-") {
					trimBefore = "- "
				}
				after[first] = enterCall(opening.name, trimAfter)
				before[i] = "{{" + trimBefore + stablevalues.LeaveFunc + "}}"
			}
		}
	}
	return after, before, len(open) == 0
}

func enterCall(name, trim string) string {
	return "{{" + stablevalues.EnterFunc + " " + strconv.Quote(name) + trim + "}}"
}

var (
	addedCall = regexp.MustCompile(`\{\{(?:` + stablevalues.EnterFunc + ` "(?:[^"\\]|\\.)*"(?: -)?|(?:- )?` + stablevalues.LeaveFunc + `)\}\}`)
	position  = regexp.MustCompile(`([^\s():]+):(\d+):(\d+)`)
)

// truePositions takes the added calls out of the columns that an error names.
func truePositions(message string, instrumented *chart.Chart) string {
	return position.ReplaceAllStringFunc(message, func(found string) string {
		parts := position.FindStringSubmatch(found)
		lines := strings.Split(templateText(instrumented, parts[1]), "\n")
		line, _ := strconv.Atoi(parts[2])
		column, _ := strconv.Atoi(parts[3])
		if line < 1 || line > len(lines) || column > len(lines[line-1]) {
			return found
		}
		return parts[1] + ":" + parts[2] + ":" + strconv.Itoa(len(addedCall.ReplaceAllString(lines[line-1][:column], "")))
	})
}

func templateText(c *chart.Chart, name string) string {
	for _, file := range c.Templates {
		if path.Join(c.ChartFullPath(), file.Name) == name {
			return string(file.Data)
		}
	}
	for _, sub := range c.Dependencies() {
		if text := templateText(sub, name); text != "" {
			return text
		}
	}
	return ""
}
