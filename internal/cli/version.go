package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

type version struct {
	Version string `json:"version"`
	Commit  string `json:"commit,omitempty"`
	Helm    string `json:"helm"`
	Go      string `json:"go"`
}

// buildVersion reads what the Go toolchain recorded, so it is true however the program was built.
func buildVersion() version {
	built := version{Version: "devel", Go: runtime.Version()}
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return built
	}
	if info.Main.Version != "" && info.Main.Version != "(devel)" {
		built.Version = info.Main.Version
	}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			built.Commit = setting.Value
		}
	}
	for _, module := range info.Deps {
		if module.Path == "helm.sh/helm/v4" {
			built.Helm = module.Version
		}
	}
	return built
}

func (a *app) versionCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "version", Short: "Print the versions of skeg and of its Helm libraries", Example: "  skeg version -o json", Args: cobra.NoArgs,
	}
	output := bindFormat[version](command)
	command.RunE = func(*cobra.Command, []string) error {
		built := buildVersion()
		if output.name == formatJSON {
			return output.printJSON(a.terminal, built)
		}
		a.terminal.print(fmt.Sprintf("skeg %s (Helm %s, %s)\n", built.Version, built.Helm, built.Go))
		return nil
	}
	return command
}
