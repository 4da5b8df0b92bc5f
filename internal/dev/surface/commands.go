package surface

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/skeg-dev/skeg/internal/dev/jsonshape"
)

// output is the value of a command's -o.
type output interface {
	Choices() []string
	JSON() reflect.Type
}

// Tree lists a command and all beneath it.
func Tree(command *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{command}
	for _, child := range command.Commands() {
		all = append(all, Tree(child)...)
	}
	return all
}

func ownFlags(command *cobra.Command) (flags []*pflag.Flag) {
	command.LocalFlags().VisitAll(func(flag *pflag.Flag) { flags = append(flags, flag) })
	return flags
}

func outputOf(command *cobra.Command) output {
	if flag := command.Flags().Lookup("output"); flag != nil {
		return flag.Value.(output)
	}
	return nil
}

func usage(command *cobra.Command) string { return strings.TrimSuffix(command.UseLine(), " [flags]") }

func cliFacts(root *cobra.Command) (facts []string) {
	for _, command := range Tree(root) {
		facts = append(facts, usage(command))
		for _, flag := range ownFlags(command) {
			name := command.CommandPath() + " --" + flag.Name
			facts = append(facts, fmt.Sprintf("%s %s, default %q", name, flag.Value.Type(), flag.DefValue))
			if flag.Shorthand != "" {
				facts = append(facts, name+" is -"+flag.Shorthand)
			}
			if format, ok := flag.Value.(output); ok {
				for _, choice := range format.Choices() {
					facts = append(facts, name+" takes "+choice)
				}
			}
		}
	}
	return facts
}

func jsonFacts(root *cobra.Command) (facts []string) {
	for _, command := range Tree(root) {
		if format := outputOf(command); format != nil {
			for _, field := range jsonshape.Fields(format.JSON()) {
				facts = append(facts, fmt.Sprintf("%s %s %s", command.CommandPath(), field.Path, field.Type))
				if !field.Optional {
					facts = append(facts, fmt.Sprintf("%s %s is always there", command.CommandPath(), field.Path))
				}
			}
		}
	}
	return facts
}

func (p *page) flags(flags []*pflag.Flag) {
	var rows [][]string
	for _, flag := range flags {
		names := []string{"--" + flag.Name}
		if flag.Shorthand != "" {
			names = append(names, "-"+flag.Shorthand)
		}
		meaning, described, _ := strings.Cut(strings.TrimPrefix(flag.Usage, legacyMark), " (default: ")
		fallback := strings.Trim(flag.DefValue, "[]")
		if flag.Value.Type() == "duration" && strings.HasSuffix(fallback, "m0s") {
			fallback = strings.TrimSuffix(fallback, "0s")
		}
		rows = append(rows, []string{code(names...), cmp.Or(prose(strings.TrimSuffix(described, ")")), code(fallback)), prose(meaning)})
	}
	p.table([]string{"Flag", "Default", "Meaning"}, rows)
}

func cliPage(root *cobra.Command) string {
	p := newPage("Commands and flags", "internal/cli",
		"[The command line](../cli.md) explains how releases are chosen, how to read a plan, and the exit codes.")
	commands := slices.DeleteFunc(slices.Clone(root.Commands()), func(command *cobra.Command) bool { return command.Name() == "help" })
	var rows [][]string
	for _, command := range commands {
		rows = append(rows, []string{fmt.Sprintf("[%s](#skeg-%s)", code(command.CommandPath()), command.Name()), prose(command.Short)})
	}
	p.table([]string{"Command", "Does"}, rows)
	p.block("## Flags of every command")
	p.flags(ownFlags(root))
	for _, command := range commands {
		p.block("## " + command.CommandPath())
		p.block(code(usage(command)))
		p.block(prose(strings.TrimSpace(cmp.Or(command.Long, command.Short+"."))))
		p.block("```sh\n" + strings.ReplaceAll(strings.TrimSpace(command.Example), "\n  ", "\n") + "\n```")
		if command.Name() == "operator" {
			p.block("Its flags have [a page of their own](operator.md).")
		} else {
			p.flags(ownFlags(command))
		}
	}
	return p.String()
}

// legacyMark begins the help of a flag that needs --legacy-apis.
const legacyMark = "Legacy: "

func operatorPage(root *cobra.Command) string {
	p := newPage("The operator's flags", "internal/cli",
		"`skeg operator` takes these, and the [flags of every command](cli.md#flags-of-every-command) except `-n`.\n"+
			"In [the chart](../install.md), each goes under `flags`, by its name. [The operator](../operator.md) explains how it works.")
	var own, legacy []*pflag.Flag
	for _, command := range root.Commands() {
		for _, flag := range ownFlags(command) {
			switch {
			case command.Name() != "operator":
			case strings.HasPrefix(flag.Usage, legacyMark):
				legacy = append(legacy, flag)
			default:
				own = append(own, flag)
			}
		}
	}
	p.flags(own)
	p.block("## Legacy flags")
	p.block("These need `--legacy-apis`, and concern only [the Flux Helm Operator's resources](../legacy.md).")
	p.flags(legacy)
	return p.String()
}

func jsonPage(root *cobra.Command) string {
	p := newPage("JSON output", "the types that internal/cli prints",
		"`-o json` is [stable](stability.md): fields are added, and never removed or changed. An optional field is left out when it is empty.\n"+
			"The Go package [`plan`](../../plan/plan.go) explains each field of a plan, and [this sample](../../internal/engine/report/testdata/plan.json) has them all.\n"+
			"`skeg values` prints the form below with `--explain`, and otherwise the values themselves.")
	var shapes []reflect.Type
	printers := map[reflect.Type][]string{}
	for _, command := range Tree(root) {
		if format := outputOf(command); format != nil {
			if printers[format.JSON()] == nil {
				shapes = append(shapes, format.JSON())
			}
			printers[format.JSON()] = append(printers[format.JSON()], command.Name())
		}
	}
	for _, shape := range shapes {
		p.block("## " + strings.Join(printers[shape], ", "))
		var rows [][]string
		for _, field := range jsonshape.Fields(shape) {
			rows = append(rows, []string{code(field.Path), field.Type, yes(field.Optional)})
		}
		p.table([]string{"Field", "Type", "Optional"}, rows)
	}
	return p.String()
}
