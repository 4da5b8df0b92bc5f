package cli

import (
	"strings"

	"github.com/skeg-dev/skeg/internal/engine/report"
	"github.com/skeg-dev/skeg/internal/kube/health"
)

// sayLogs shows the last log lines of what made an operation fail.
func (a *app) sayLogs(culprits []health.Result) {
	for _, verdict := range culprits {
		if text := logText(verdict.Log); text != "" {
			a.terminal.say(text)
		}
	}
}

// logText marks every line, so that none can pass for skeg's own or for a command to a CI runner.
func logText(log health.Log) string {
	source := "container " + log.Container + " in pod " + log.Pod
	switch {
	case log.Problem != "":
		return report.Printable("\nThe log of " + source + " cannot be read: " + log.Problem + "\n")
	case log.Lines == "":
		return ""
	}
	return report.Printable("\nLast log lines of " + source + "\n  | " + strings.ReplaceAll(log.Lines, "\n", "\n  | ") + "\n")
}
