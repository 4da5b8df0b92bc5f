package plan

// Result says what stands where after a bundle was applied, rolled back or deleted.
type Result struct {
	Releases []Standing `json:"releases"`
	// Backups lists the files to which CRDs and their objects were saved, oldest first.
	Backups []string `json:"backups,omitempty"`
}

// Standing is what became of one release.
type Standing struct {
	// Name and Namespace are those of the HelmRelease.
	Name      string  `json:"name"`
	Namespace string  `json:"namespace"`
	Outcome   Outcome `json:"outcome"`
	// Revision is the latest stored revision, or 0 when there is none.
	Revision int `json:"revision"`
	// Status is Helm's word for Revision, such as deployed or failed. It is unknown if the records could not be read.
	Status string `json:"status,omitempty"`
	// Chart and Version name the chart of Revision.
	Chart   string `json:"chart,omitempty"`
	Version string `json:"version,omitempty"`
	// Error says why the release failed, was skipped, or could not be rolled back.
	Error string `json:"error,omitempty"`
}

// Outcome is how the last operation on a release ended.
type Outcome string

// Outcomes.
const (
	OutcomeUnchanged   Outcome = "unchanged"
	OutcomeInstalled   Outcome = "installed"
	OutcomeUpgraded    Outcome = "upgraded"
	OutcomeRepaired    Outcome = "repaired"
	OutcomeRolledBack  Outcome = "rolled-back"
	OutcomeUninstalled Outcome = "uninstalled"
	OutcomeFailed      Outcome = "failed"
	// OutcomeUnfinished is an operation that was cut off. The release's next plan takes it up.
	OutcomeUnfinished Outcome = "unfinished"
	// OutcomeSkipped is a release that the run did not reach.
	OutcomeSkipped Outcome = "skipped"
)
