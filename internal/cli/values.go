package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/chart/values"
	"github.com/skeg-dev/skeg/internal/engine/batch"
	"github.com/skeg-dev/skeg/internal/engine/report"
	"github.com/skeg-dev/skeg/plan"
)

// explainedValues is the JSON form of `skeg values --explain`. Without that flag, the values themselves are printed.
type explainedValues struct {
	Values []values.Explanation `json:"values"`
}

func (a *app) valuesCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "values [NAME]",
		Short: "Show a release's effective values, and which layer set each",
		Long: `Show a release's effective values, with secrets hidden. With --explain, show which layer set each, and what it overrode.
Without --explain, -o json prints the values themselves.`,
		Example: `  skeg values web -n apps --explain
  skeg values -f web.yaml --path image.tag --explain`,
		Args: cobra.MaximumNArgs(1),
	}
	flags := a.bindDeclared(command)
	output := bindFormat[explainedValues](command)
	explain := command.Flags().Bool("explain", false, "Show the layer and line that set each value, and what it overrode")
	path := command.Flags().String("path", "", "Show only the values at or under this path, such as image.tag")
	showSecrets := command.Flags().Bool("show-secrets", false, "Show values that came from a Secret or an encrypted file, or that look secret")
	command.RunE = func(command *cobra.Command, names []string) error {
		ctx := command.Context()
		choose := a.chooseDeclared
		if _, err := a.cluster.config(); errors.Is(err, errNoCluster) && flags.fromFiles() {
			choose = a.chooseOffline
		}
		releases, chosen, err := choose(ctx, flags, names)
		if err != nil {
			return err
		}
		declared, err := only(chosen)
		if err != nil {
			return err
		}
		inputs, err := releases.Resolve(ctx, declared, 0)
		if err != nil {
			return batch.About(declared, err)
		}
		merged, err := inputs.Merge(ctx)
		if err != nil {
			return batch.About(declared, err)
		}
		for _, found := range slices.Concat(declared.Findings, inputs.Layers.Findings, merged.Findings) {
			a.terminal.say(report.Finding(found))
		}
		if *explain {
			return a.printExplained(merged, *path, *showSecrets, output)
		}
		return a.printValues(merged, *path, *showSecrets, output)
	}
	return command
}

func (a *app) printValues(merged *values.Merged, path string, showSecrets bool, output *format[explainedValues]) error {
	effective, err := merged.Effective(path, showSecrets)
	if err != nil {
		return err
	}
	if output.name == formatJSON {
		return encodeJSON(a.terminal, effective)
	}
	text, err := yaml.Marshal(effective)
	a.terminal.print(string(text))
	return err
}

func (a *app) printExplained(merged *values.Merged, path string, showSecrets bool, output *format[explainedValues]) error {
	explanations, err := merged.Explain(path, showSecrets)
	if err != nil {
		return err
	}
	if output.name == formatJSON {
		return output.printJSON(a.terminal, explainedValues{explanations})
	}
	for _, explanation := range explanations {
		value := compact(explanation.Value)
		if explanation.Removed {
			value = "(removed)"
		}
		text := fmt.Sprintf("%s: %s\n    set by %s\n", explanation.Path, value, explanation.Place())
		for _, overridden := range explanation.Overrides {
			text += fmt.Sprintf("    overrides %s from %s\n", compact(overridden.Value), overridden.Place())
		}
		a.terminal.print(report.Printable(text))
	}
	return nil
}

func compact(value any) string {
	data, err := json.Marshal(value)
	if value == plan.Hidden || err != nil {
		return fmt.Sprint(value)
	}
	return string(data)
}
