package cli

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// Output formats.
const (
	formatText     = "text"
	formatJSON     = "json"
	formatMarkdown = "markdown"
)

// format is the value of -o for a command whose JSON form is T.
// The reference and the frozen shape of that form are read from the flag, so they are those of what is printed.
type format[T any] struct {
	name    string
	choices []string
}

// releaseList is the JSON form of a command that says one thing of each release.
type releaseList[T any] struct {
	Releases []T `json:"releases"`
}

func bindFormat[T any](command *cobra.Command, more ...string) *format[T] {
	f := &format[T]{name: formatText, choices: append([]string{formatText, formatJSON}, more...)}
	command.Flags().VarP(f, "output", "o", "Output format: "+strings.Join(f.choices, ", "))
	_ = command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(f.choices, cobra.ShellCompDirectiveNoFileComp))
	return f
}

func (f *format[T]) String() string { return f.name }
func (f *format[T]) Type() string   { return "format" }

func (f *format[T]) Set(name string) error {
	if !slices.Contains(f.choices, name) {
		return fmt.Errorf("use one of %s", strings.Join(f.choices, ", "))
	}
	f.name = name
	return nil
}

// Choices lists what the flag takes.
func (f *format[T]) Choices() []string { return f.choices }

// JSON returns the type that -o json prints.
func (f *format[T]) JSON() reflect.Type { return reflect.TypeFor[T]() }

func (f *format[T]) printJSON(to *terminal, value T) error { return encodeJSON(to, value) }

// encodeJSON is called directly only for the user's own values, which have no fixed shape.
func encodeJSON(to *terminal, value any) error {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	to.print(out.String())
	return nil
}
