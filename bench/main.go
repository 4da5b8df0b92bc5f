// Command bench installs and upgrades many releases with skeg, the helm CLI, Flux and no tool at all,
// each on a fresh sandbox, and prints the medians. It reads /proc, so it needs Linux.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

// scenario is one load.
type scenario struct {
	name string
	// copies is the chart's value of that name. Each copy is two objects.
	releases, copies int
	// crds and secrets are bystanders.
	crds, secrets int
	// rest adds what skeg does once all is settled: nothing, a restart, and a change during the restart.
	rest bool
	// preview compares skeg's plan with helm's dry run, in place of all else.
	preview bool
}

func scenarios() []scenario {
	return []scenario{
		{name: "small", releases: 300, copies: 1},
		{name: "large", releases: 10, copies: 50},
		{name: "crds", releases: 300, copies: 1, crds: 300},
		{name: "1000", releases: 1000, copies: 1, rest: true},
		{name: "10000", releases: 10000, copies: 1, rest: true},
		{name: "secrets", releases: 300, copies: 1, secrets: 20000},
		{name: "100-objects", releases: 1, copies: 50},
		{name: "1000-objects", releases: 1, copies: 500},
		{name: "plan", releases: 1, copies: 50, preview: true},
	}
}

type options struct {
	scenarios, tools      string
	runs, releases        int
	chart, values, change string
	skeg, skegFlags, flux string
	requests              bool
}

func main() {
	var o options
	var names []string
	for _, s := range scenarios() {
		names = append(names, s.name)
	}
	flag.StringVar(&o.scenarios, "scenarios", "small,large,crds", "Any of "+strings.Join(names, ", "))
	flag.StringVar(&o.tools, "tools", "floor,skeg,helm", "Any of floor, skeg, helm and flux; flux is added by -flux")
	flag.IntVar(&o.runs, "runs", 3, "Runs of each tool in each scenario")
	flag.IntVar(&o.releases, "releases", 0, "Number of releases, in place of the scenario's")
	flag.StringVar(&o.chart, "chart", "bench/chart", "Chart folder or archive")
	flag.StringVar(&o.values, "values", "{}", "Values for the chart, as YAML")
	flag.StringVar(&o.change, "change", "note", "Path of the value that the upgrade changes; it must reach an object")
	flag.StringVar(&o.skeg, "skeg", "bin/skeg", "The skeg program")
	flag.StringVar(&o.skegFlags, "skeg-flags", "", "More flags for skeg operator")
	flag.StringVar(&o.flux, "flux", "", "Folder with Flux's helm-controller, and the CRDs of it and of source-controller")
	flag.BoolVar(&o.requests, "requests", false, "List each run's requests by verb and resource")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) error {
	if o.runs < 1 {
		return fmt.Errorf("-runs is %d; give at least 1", o.runs)
	}
	for name := range strings.SplitSeq(o.scenarios, ",") {
		at := slices.IndexFunc(scenarios(), func(s scenario) bool { return s.name == name })
		if at < 0 {
			return fmt.Errorf("there is no scenario %q; see -help", name)
		}
		s := scenarios()[at]
		if o.releases > 0 {
			s.releases = o.releases
		}
		compare := compareDeployments
		if s.preview {
			compare = comparePreviews
		}
		if err := compare(ctx, o, s); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}

func compareDeployments(ctx context.Context, o options, s scenario) error {
	tools := strings.Split(o.tools, ",")
	if o.flux != "" && !slices.Contains(tools, "flux") {
		tools = append(tools, "flux")
	}
	results := map[string][]result{}
	// The tools take turns, so that a machine that slows down does so for all of them.
	for round := range o.runs {
		for _, tool := range tools {
			measured, err := measure(ctx, o, s, tool)
			if err != nil {
				return fmt.Errorf("%s: %w", tool, err)
			}
			fmt.Fprintf(os.Stderr, "%s, run %d: %s\n", s.name, round+1, row(tool, []result{measured}))
			results[tool] = append(results[tool], measured)
		}
	}
	printTable(s, tools, results)
	return nil
}
