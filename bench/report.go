package main

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
)

// result is one run of one tool.
type result struct {
	install, upgrade phase
	peakBytes        int64
	rest             *restResult
}

// phase is the install or the upgrade of all releases. All but took is per release.
type phase struct {
	took     time.Duration
	requests float64
	// cpu is the tool's, and clusterCPU the control plane's.
	cpu, clusterCPU time.Duration
}

func median[T cmp.Ordered](results []result, of func(result) T) T {
	figures := make([]T, len(results))
	for i, r := range results {
		figures[i] = of(r)
	}
	slices.Sort(figures)
	return figures[len(figures)/2]
}

func total(r result) float64 { return (r.install.took + r.upgrade.took).Seconds() }

func row(tool string, results []result) string {
	both := func(format string, of func(phase) float64) string {
		return fmt.Sprintf(format, median(results, func(r result) float64 { return of(r.install) }),
			median(results, func(r result) float64 { return of(r.upgrade) }))
	}
	own := both("%.0f, %.0f ms", func(p phase) float64 { return p.cpu.Seconds() * 1000 })
	peak := fmt.Sprintf("%d MiB", median(results, func(r result) int64 { return r.peakBytes })>>20)
	if tool == "floor" {
		own = ""
		peak = ""
	}
	return "| " + strings.Join([]string{
		tool, both("%.1f s | %.1f s", func(p phase) float64 { return p.took.Seconds() }),
		both("%.1f, %.1f", func(p phase) float64 { return p.requests }),
		own, both("%.0f, %.0f ms", func(p phase) float64 { return p.clusterCPU.Seconds() * 1000 }), peak,
	}, " | ") + " |"
}

func printTable(s scenario, tools []string, results map[string][]result) {
	fmt.Printf("\n### %s: %d releases\n\n", s.name, s.releases)
	fmt.Println("| | Install | Upgrade | Requests per release | Its CPU per release | Control plane's CPU per release | Peak memory | Time against skeg's |")
	fmt.Println("|---|---|---|---|---|---|---|---|")
	skeg := results["skeg"]
	for _, tool := range tools {
		var ratio string
		if len(skeg) > 0 {
			ratio = fmt.Sprintf("%.2f", median(results[tool], total)/median(skeg, total))
		}
		fmt.Println(row(tool, results[tool]), ratio, "|")
	}
	if len(skeg) > 0 && skeg[0].rest != nil {
		fmt.Printf("\nskeg at rest: %.2f%% of a core, %d writes. A restart: %.1f s, %d writes; a change during it began in %.2f s.\n",
			median(skeg, func(r result) float64 { return r.rest.core * 100 }), median(skeg, func(r result) int { return r.rest.writes }),
			median(skeg, func(r result) float64 { return r.rest.restart.Seconds() }),
			median(skeg, func(r result) int { return r.rest.restartWrites }),
			median(skeg, func(r result) float64 { return r.rest.changeBegan.Seconds() }))
	}
}

func printRequests(requests []sandbox.Request, releases int) {
	counts := map[string]float64{}
	for _, request := range requests {
		kind := strings.TrimSuffix(request.Verb+" "+request.Resource+"/"+request.Subresource, "/")
		if request.DryRun {
			kind += " (dry run)"
		}
		counts[kind] += 1 / float64(releases)
	}
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		if counts[kind] >= 0.05 {
			fmt.Fprintf(os.Stderr, "%8.2f %s\n", counts[kind], kind)
		}
	}
	fmt.Fprintln(os.Stderr)
}

func printPreviews(chart string, names []string, results [][]result) {
	fmt.Printf("\n### plan: an upgrade of %s\n\n", chart)
	fmt.Println("| | Time | Requests | Its CPU | Control plane's CPU | Time against skeg's |")
	fmt.Println("|---|---|---|---|---|---|")
	for i, name := range names {
		fmt.Printf("| `%s` | %.2f s | %.0f | %.2f s | %.2f s | %.2f |\n", name, median(results[i], total),
			median(results[i], func(r result) float64 { return r.upgrade.requests }),
			median(results[i], func(r result) float64 { return r.upgrade.cpu.Seconds() }),
			median(results[i], func(r result) float64 { return r.upgrade.clusterCPU.Seconds() }),
			median(results[i], total)/median(results[0], total))
	}
}
