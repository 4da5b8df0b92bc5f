package manual

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/skeg-dev/skeg/internal/cli"
)

// skegCalls returns the arguments of each call of skeg in a line of shell.
func skegCalls(script string) (calls [][]string) {
	words := regexp.MustCompile(`(?:"[^"]*"|'[^']*'|[^\s"'])+`).FindAllString(script, -1)
	if comment := slices.Index(words, "#"); comment >= 0 {
		words = words[:comment]
	}
	for len(words) > 0 {
		end := slices.IndexFunc(words, regexp.MustCompile(`^(\\?\||&&?|;|\d?[<>].*)$`).MatchString)
		if end < 0 {
			end = len(words)
		}
		start := slices.IndexFunc(words[:end], func(word string) bool { return word != "time" && !strings.Contains(word, "=") })
		if start >= 0 && strings.TrimPrefix(words[start], "bin/") == "skeg" {
			calls = append(calls, words[start+1:end])
		}
		words = words[min(end+1, len(words)):]
	}
	return calls
}

// checkCall parses arguments as skeg does. A mention in prose may leave out arguments, and a last flag's value.
func checkCall(args []string, mention bool) error {
	for i := range args {
		args[i] = strings.Trim(args[i], `"'[]`)
	}
	root := cli.Commands()
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	root.InitDefaultVersionFlag()
	command, args, err := root.Find(args)
	if err != nil {
		return err
	}
	command.InitDefaultHelpFlag()
	if err := command.ParseFlags(args); err != nil && (!mention || !strings.HasPrefix(err.Error(), "flag needs an argument")) {
		return err
	}
	if mention {
		return nil
	}
	if err := command.ValidateFlagGroups(); err != nil {
		return err
	}
	return command.ValidateArgs(command.Flags().Args())
}

func wrongCalls(page Page) (faults []string, checked int) {
	check := func(script string, line int, mention bool) {
		for _, args := range skegCalls(script) {
			// A render process shows this argument to ps. It is taken before the command line is parsed.
			if slices.Equal(args, []string{"--serve-renders"}) {
				continue
			}
			checked++
			if err := checkCall(args, mention); err != nil {
				faults = append(faults, fmt.Sprintf("%s: %s: %v", page.Place(line), script, err))
			}
		}
	}
	for _, block := range page.Blocks {
		for _, command := range block.Commands() {
			check(command.Script, command.Line, false)
		}
	}
	code := codeSpan()
	for _, line := range page.Prose {
		for _, span := range code.FindAllStringSubmatch(line.Text, -1) {
			check(span[1], line.Line, true)
		}
	}
	return faults, checked
}

func TestCommandLinesParse(t *testing.T) {
	t.Parallel()
	checkPages(t, wrongCalls)
}

func TestWrongCommandLinesAreFound(t *testing.T) {
	t.Parallel()
	for markdown, want := range map[string]string{
		"Run `skeg plam`.":                                 `unknown command "plam"`,
		"| `cat a \\| skeg plan --fast` |":                 "unknown flag: --fast",
		"```sh\nA=b skeg plan \\\n  -o html > out\n```":    `invalid argument "html"`,
		"```sh\nskeg plan -f # a file\n```":                "flag needs an argument",
		"```console\n$ skeg history a b\nskeg output\n```": "at most 1",
	} {
		faults, _ := wrongCalls(parse(t, markdown))
		if assert.Len(t, faults, 1, markdown) {
			assert.Contains(t, faults[0], want)
		}
	}
}
