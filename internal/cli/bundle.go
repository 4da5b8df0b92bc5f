package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/skeg-dev/skeg/bundle"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/images"
	"github.com/skeg-dev/skeg/internal/engine/report"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
)

// bundleSummary is the JSON form of `skeg bundle`.
type bundleSummary struct {
	Name         string           `json:"name,omitempty"`
	Releases     []bundledRelease `json:"releases"`
	Profiles     []described      `json:"profiles"`
	SecretInputs []described      `json:"secretInputs"`
	Images       []string         `json:"images"`
	// Unrendered says which releases or profiles could not be rendered, so that their images may be missing.
	Unrendered []string `json:"unrendered,omitempty"`
}

type bundledRelease struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
	Chart     string `json:"chart"`
	Version   string `json:"version"`
	Digest    string `json:"digest"`
}

type described struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
}

func (a *app) bundleCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "bundle -f FOLDER|FILE",
		Short: "Pack releases and their charts into one file, and list the images they need",
		Long: `Pack a folder's HelmReleases, with every chart and dependency, its profiles and the names of its secret inputs, into one file.
plan, apply, render, rbac and delete take that file with -f, and then need no network but the cluster's.
It reads no cluster. Without --out it only lists what a folder or a bundle file holds.`,
		Example: `  skeg bundle -f platform/ --out platform.json
  skeg bundle -f platform.json --profile aws -o json`,
		Args: cobra.NoArgs,
	}
	flags := command.Flags()
	output := bindFormat[bundleSummary](command)
	from := flags.StringArrayP("filename", "f", nil, "Folder or file with HelmReleases, or a bundle file")
	out := flags.String("out", "", "File to write the bundle to")
	profiles := flags.StringSlice("profile", nil, "List only the images of these profiles, stacked; the file always has all profiles")
	assumed := bindAssumedCluster(command)
	var limitFlags limitFlags
	limitFlags.bind(flags)
	command.RunE = func(command *cobra.Command, _ []string) error {
		ctx := command.Context()
		if len(*from) != 1 {
			return errors.New("give -f once: a folder of HelmReleases, or a bundle file")
		}
		capabilities, err := assumed.capabilities()
		if err != nil {
			return err
		}
		limits, err := limitFlags.limits()
		if err != nil {
			return err
		}
		built, err := a.readBundle(ctx, (*from)[0])
		if err != nil {
			return err
		}
		summary := summarize(built.Definition())
		survey := images.Survey{Bundle: built, Engine: engine.Offline(engine.Options{Limits: limits, UserKeys: true}), Capabilities: capabilities}
		if summary.Images, summary.Unrendered, err = survey.List(ctx, *profiles); err != nil {
			return err
		}
		if err := a.writeBundle(built, *out); err != nil {
			return err
		}
		return a.printBundle(summary, output)
	}
	return command
}

func (a *app) readBundle(ctx context.Context, path string) (*bundle.Bundle, error) {
	if data, err := os.ReadFile(path); err == nil && input.IsBundleFile(data) {
		parsed, err := bundle.Parse(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		return parsed, nil
	}
	built, err := bundle.Build(ctx, path, bundle.BuildOptions{CacheDir: a.cacheDir, UserCredentials: true})
	if err != nil {
		return nil, err
	}
	for _, found := range built.Warnings() {
		a.terminal.say(report.Finding(found))
	}
	return built, nil
}

func (a *app) writeBundle(built *bundle.Bundle, path string) error {
	if path == "" {
		return nil
	}
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		if present, err := os.ReadFile(path); err != nil || !input.IsBundleFile(present) {
			return fmt.Errorf("--out: %s exists and is not a bundle file; remove it, or give another name", path)
		}
	}
	data, err := built.MarshalJSON()
	if err != nil {
		return err
	}
	if err := replaceFile(path, data); err != nil {
		return fmt.Errorf("--out: %w", err)
	}
	a.terminal.say(fmt.Sprintf("Wrote %s, %d bytes.", path, len(data)))
	return nil
}

func summarize(definition bundle.Definition) bundleSummary {
	summary := bundleSummary{Name: definition.Name, Profiles: []described{}, SecretInputs: []described{}}
	for _, release := range definition.Releases {
		summary.Releases = append(summary.Releases, bundledRelease{
			Name: release.HelmRelease.Name, Namespace: release.HelmRelease.Namespace,
			Chart: release.Chart.Name(), Version: release.Chart.Version(), Digest: release.Chart.Digest(),
		})
	}
	for _, name := range slices.Sorted(maps.Keys(definition.Profiles)) {
		summary.Profiles = append(summary.Profiles, described{name, definition.Profiles[name].Description})
	}
	for _, secret := range definition.SecretInputs {
		summary.SecretInputs = append(summary.SecretInputs, described{secret.Name, secret.Description})
	}
	return summary
}

func (a *app) printBundle(summary bundleSummary, output *format[bundleSummary]) error {
	for _, problem := range summary.Unrendered {
		a.terminal.say(report.Printable("warning: images may be missing from the list: " + problem))
	}
	if output.name == formatJSON {
		return output.printJSON(a.terminal, summary)
	}
	releases := [][]string{{"RELEASE", "NAMESPACE", "CHART", "DIGEST"}}
	for _, one := range summary.Releases {
		releases = append(releases, []string{one.Name, cmp.Or(one.Namespace, "(-n)"), one.Chart + " " + one.Version, one.Digest})
	}
	a.terminal.printTable("", releases)
	a.printDescribed("PROFILE", summary.Profiles)
	a.printDescribed("SECRET INPUT", summary.SecretInputs)
	if len(summary.Images) > 0 {
		a.terminal.print(report.Printable("\nIMAGE\n" + strings.Join(summary.Images, "\n") + "\n"))
	}
	return nil
}

func (a *app) printDescribed(heading string, all []described) {
	if len(all) == 0 {
		return
	}
	rows := [][]string{{heading, "DESCRIPTION"}}
	for _, one := range all {
		rows = append(rows, []string{one.Name, one.Description})
	}
	a.terminal.print("\n")
	a.terminal.printTable("", rows)
}
