package manual

import (
	"regexp"
	"slices"
	"strings"
)

// Command is one shell command of a block.
type Command struct {
	Script string
	Line   int
	// Output is what a console block shows under the command.
	Output []string
}

// Commands returns those of an sh block, and those after a prompt in a console block. A backslash continues a line.
func (b Block) Commands() (commands []Command) {
	if b.Language != "sh" && b.Language != "console" {
		return nil
	}
	continued := false
	for _, line := range b.Lines {
		script, prompted := strings.CutPrefix(line.Text, "$ ")
		switch last := len(commands) - 1; {
		case continued:
			commands[last].Script = strings.TrimSuffix(commands[last].Script, `\`) + line.Text
		case prompted, b.Language == "sh" && script != "":
			commands = append(commands, Command{Script: script, Line: line.Line})
		case b.Language == "console" && last >= 0:
			commands[last].Output = append(commands[last].Output, line.Text)
			continue
		}
		continued = strings.HasSuffix(line.Text, `\`)
	}
	return commands
}

// Fails says whether the page shows the command ending in an error.
func (c Command) Fails() bool {
	return slices.ContainsFunc(c.Output, func(line string) bool { return strings.HasPrefix(line, "error: ") })
}

// Shows says whether output is what the page shows, if it shows any. A line of three dots stands for any lines,
// and three dots in a line for any text. A digest stands for any other, and the width of a gap between words does not count.
func (c Command) Shows(output string) bool {
	if len(c.Output) == 0 {
		return true
	}
	gap := regexp.MustCompile(`(\S) +`)
	digest := regexp.MustCompile(`sha256:[0-9a-f]+`)
	even := func(text string) string { return digest.ReplaceAllString(gap.ReplaceAllString(text, "$1 "), "sha256:") }
	pattern := ""
	for _, line := range c.Output {
		if line == "..." {
			pattern += `(?:.*\n)*`
		} else {
			pattern += strings.ReplaceAll(regexp.QuoteMeta(even(line)), `\.\.\.`, ".*") + `\n`
		}
	}
	return regexp.MustCompile(`\A` + pattern + `\z`).MatchString(even(output))
}
