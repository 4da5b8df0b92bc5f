package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/skeg-dev/skeg/internal/engine/report"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
)

const (
	watchPause  = time.Second
	clearScreen = "\x1b[H\x1b[2J"
)

// watchStatuses shows each change to what is shown already, until it is interrupted. It outlasts errors.
func (a *app) watchStatuses(ctx context.Context, query statusQuery, shown []releaseStatus, choose func() ([]input.Release, error)) error {
	query.following = true
	facts := factsOf(shown, query)
	pause := watchPause
	trouble := ""
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
		began := time.Now()
		var statuses []releaseStatus
		chosen, err := choose()
		if err == nil {
			statuses, err = query.read(ctx, chosen)
		}
		// The longer a look takes, the longer the API server is left in peace.
		pause = max(watchPause, min(2*time.Since(began), 30*watchPause))
		if err == nil {
			now := factsOf(statuses, query)
			err = a.showChanges(ctx, query, statuses, changesBetween(facts, now))
			facts = now
			trouble = ""
		}
		if err != nil && ctx.Err() == nil && err.Error() != trouble {
			trouble = err.Error()
			a.terminal.say(report.Printable("still watching, but: " + trouble))
		}
	}
}

func (a *app) showChanges(ctx context.Context, query statusQuery, statuses []releaseStatus, changes []string) error {
	switch {
	case len(changes) == 0:
		return nil
	case query.json():
		return a.printStatuses(ctx, query, statuses)
	case a.terminal.colour:
		a.terminal.print(clearScreen)
		return a.printStatuses(ctx, query, statuses)
	}
	for _, change := range changes {
		a.terminal.print(time.Now().Format(time.TimeOnly) + " " + strings.ReplaceAll(report.Printable(change), "\n", " ") + "\n")
	}
	if query.listing {
		return nil
	}
	logs, err := logsOf(ctx, statuses)
	for _, verdict := range slices.Concat(logs...) {
		if slices.ContainsFunc(changes, func(change string) bool { return strings.Contains(change, " "+verdict.Object.String()+": ") }) {
			a.terminal.print(logText(verdict.Log))
		}
	}
	return err
}

// factsOf maps each thing that is shown to what is said of it. No fact changes with time alone.
func factsOf(statuses []releaseStatus, query statusQuery) map[string]string {
	facts := map[string]string{}
	for _, status := range statuses {
		name := status.Namespace + "/" + status.Name
		note := func(subject string, state, message string) {
			facts[name+" "+subject] = strings.TrimSuffix(state+", "+message, ", ")
		}
		facts[name] = status.headline()
		if status.Suspended {
			facts[name] += ", suspended"
		}
		if latest := status.Revision; latest != nil {
			note("revision", fmt.Sprintf("%d, %s", latest.Revision, latest.Status), latest.Chart+" "+latest.Version)
		}
		if query.listing && !query.json() {
			continue
		}
		for _, condition := range status.Conditions {
			note("condition "+condition.Type, string(condition.Status), condition.Message)
		}
		for _, found := range status.Findings {
			note(strings.TrimSpace("finding "+found.Code+" "+found.Object), found.Severity, found.Message)
		}
		for _, hook := range status.Hooks {
			note(hook.when()+" hook "+hook.Object, hook.Outcome, hook.Message)
		}
		for open := slices.Clone(status.Objects); len(open) > 0; open = append(open[1:], open[0].Parts...) {
			note(open[0].Object, string(open[0].Health), open[0].Message)
		}
	}
	return facts
}

func changesBetween(before, after map[string]string) (changes []string) {
	subjects := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(subjects)
	for _, subject := range slices.Compact(subjects) {
		if now, there := after[subject]; !there {
			changes = append(changes, subject+": gone")
		} else if now != before[subject] {
			changes = append(changes, subject+": "+now)
		}
	}
	return changes
}
