package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/skeg-dev/skeg/internal/engine/report"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/health"
	"github.com/skeg-dev/skeg/plan"
)

const (
	// A tree shows this many of a workload's pods, those in trouble first.
	shownParts = 10
	// A listing shows this many characters of a release's message.
	listedMessage = 160
)

func age(since time.Time) string { return duration.HumanDuration(time.Since(since)) }

func (a *app) printStatuses(ctx context.Context, query statusQuery, statuses []releaseStatus) error {
	switch {
	case query.json():
		return query.output.printJSON(a.terminal, releaseList[releaseStatus]{statuses})
	case query.listing:
		a.printListing(statuses)
		return nil
	}
	logs, err := logsOf(ctx, statuses)
	if err != nil {
		return err
	}
	for i, status := range statuses {
		if i > 0 {
			a.terminal.print("\n")
		}
		a.printStatus(status)
		for _, verdict := range logs[i] {
			a.terminal.print(logText(verdict.Log))
		}
	}
	return nil
}

func logsOf(ctx context.Context, statuses []releaseStatus) ([][]health.Result, error) {
	return cluster.Each(ctx, statuses, func(status releaseStatus) ([]health.Result, error) { return status.tree.Logs(ctx), nil })
}

func (a *app) printListing(statuses []releaseStatus) {
	if len(statuses) == 0 {
		a.terminal.say("No releases of skeg's found. -A looks in all namespaces, and `skeg import helm` takes over those that helm installed.")
		return
	}
	rows := [][]string{{"NAMESPACE", "NAME", "CHART", "VERSION", "REVISION", "READY", "STATUS"}}
	for _, status := range statuses {
		chart := "-"
		version := "-"
		revision := "-"
		ready := "False"
		if latest := status.Revision; latest != nil {
			chart = latest.Chart
			version = latest.Version
			revision = strconv.Itoa(latest.Revision)
		}
		if status.Ready {
			ready = "True"
		} else if status.Error != "" {
			ready = "Unknown"
		}
		rows = append(rows, []string{status.Namespace, status.Name, chart, version, revision, ready, status.brief()})
	}
	a.terminal.printTable("", rows)
}

// brief cuts the message to fit a listing.
func (s releaseStatus) brief() string {
	message := s.Message
	if s.Suspended {
		message = "suspended; " + message
	}
	if runes := []rune(message); len(runes) > listedMessage {
		return string(runes[:listedMessage]) + "..."
	}
	return message
}

func (s releaseStatus) headline() string {
	if s.Ready {
		return "Ready, " + s.Message
	}
	return "not Ready, " + s.Message
}

func (h hookStatus) when() string {
	events := make([]string, len(h.Events))
	for i, event := range h.Events {
		events[i] = event.String()
	}
	return strings.Join(events, ",")
}

func (a *app) printStatus(status releaseStatus) {
	a.terminal.print(report.Printable(fmt.Sprintf("%s/%s: %s\n", status.Namespace, status.Name, status.headline())))
	facts := [][]string{{"Release:", status.ReleaseName + " in namespace " + status.TargetNamespace}}
	if latest := status.Revision; latest != nil {
		facts = append(facts, []string{"Chart:", latest.Chart + " " + latest.Version},
			[]string{"Revision:", fmt.Sprintf("%d, %s, %s ago", latest.Revision, latest.Status, age(latest.Updated.Time))})
	}
	if status.Suspended {
		facts = append(facts, []string{"Suspended:", "the operator leaves it alone; `skeg resume` hands it back"})
	}
	for _, condition := range status.Conditions {
		if strings.Contains(status.Message, condition.Message) {
			condition.Message = ""
		}
		facts = append(facts, []string{condition.Type + ":", fmt.Sprintf("%s (%s) %s", condition.Status, condition.Reason, condition.Message)})
	}
	a.terminal.printTable("  ", facts)

	var objects, hooks, held [][]string
	for _, object := range status.Objects {
		objects = append(objects, []string{object.Object, string(object.Health), object.Message})
		objects = append(objects, branches("", object.Parts)...)
	}
	for _, hook := range status.Hooks {
		hooks = append(hooks, []string{hook.Object, hook.when(), hook.Outcome, hook.Message})
	}
	for _, value := range status.Held {
		when := age(value.Created) + " old"
		if !value.Expires.IsZero() {
			when += ", expires " + value.Expires.UTC().Format(time.DateOnly)
		}
		held = append(held, []string{cmp.Or(strings.Join(value.Destinations, ", "), "(not found by value in any object)"), value.Type, when})
	}
	a.printSection("Objects", objects)
	a.printSection("Hooks", hooks)
	a.printSection("Held values", held)
	for _, found := range status.Findings {
		a.terminal.print("\n" + report.Finding(plan.Finding{
			Code: found.Code, Severity: plan.Severity(found.Severity), Object: found.Object, Message: found.Message, Remedy: found.Remedy,
		}) + "\n")
	}
}

// branches draws the rows beneath one object.
func branches(indent string, parts []objectStatus) (rows [][]string) {
	if len(parts) > shownParts+1 {
		rank := map[health.State]int{health.Progressing: 1, health.Ready: 2}
		parts = slices.SortedStableFunc(slices.Values(parts), func(a, b objectStatus) int { return rank[a.Health] - rank[b.Health] })
		rest := parts[shownParts:]
		summary := objectStatus{Object: fmt.Sprintf("and %d more", len(rest))}
		if rest[0].Health == rest[len(rest)-1].Health {
			summary.Health = rest[0].Health
		}
		parts = append(parts[:shownParts], summary)
	}
	for i, part := range parts {
		fork := "├─ "
		stem := "│  "
		if i == len(parts)-1 {
			fork = "└─ "
			stem = "   "
		}
		rows = append(rows, []string{indent + fork + part.Object, string(part.Health), part.Message})
		rows = append(rows, branches(indent+stem, part.Parts)...)
	}
	return rows
}

func (a *app) printSection(title string, rows [][]string) {
	if len(rows) > 0 {
		a.terminal.print("\n" + title + "\n")
		a.terminal.printTable("  ", rows)
	}
}
