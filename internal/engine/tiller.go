package engine

import (
	"cmp"
	"strconv"
	"time"
)

// Labels on the records that were converted from Tiller's. skeg and helm both copy them to later revisions.
const (
	// TillerRevisionLabel is the number of the record as Tiller's, so later revisions have that of Tiller's last.
	// While the latest record has it, the chart sees what it saw under Tiller.
	TillerRevisionLabel = "skeg.dev/tiller-revision"
	// TillerTimeLabel is the .Release.Time that Tiller rendered that revision with, in Unix nanoseconds.
	TillerTimeLabel = "skeg.dev/tiller-time"
)

func (p *planner) cameFromTiller() bool {
	return p.stored.Latest != nil && p.stored.Latest.Labels[TillerRevisionLabel] != ""
}

// tillerTime returns .Release.Time in Unix nanoseconds, or 0 for a release that was never Tiller's.
// The first upgrade gets Tiller's own, so that it restarts nothing. Later ones get the time of the revision
// that they replace: unlike the clock, it is the same for a plan and for its apply.
func (p *planner) tillerTime() int64 {
	if !p.cameFromTiller() {
		return 0
	}
	base := cmp.Or(p.stored.Deployed, p.stored.Latest)
	rendered, err := strconv.ParseInt(base.Labels[TillerTimeLabel], 10, 64)
	if err != nil || base.Labels[TillerRevisionLabel] != strconv.Itoa(base.Revision) {
		rendered = base.Info.LastDeployed.UnixNano()
	}
	return max(rendered, int64(time.Second))
}
