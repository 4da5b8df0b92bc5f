package fluxv1

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Status is what the operator last saw. The CRD of helm.fluxcd.io admits only the phases and condition types below.
type Status struct {
	ReleaseName        string `json:"releaseName,omitempty"`
	ReleaseStatus      string `json:"releaseStatus,omitempty"`
	ObservedGeneration int64  `json:"observedGeneration,omitempty"`
	// Revision is the commit or chart version last released.
	Revision              string      `json:"revision,omitempty"`
	ValuesChecksum        string      `json:"valuesChecksum,omitempty"`
	LastAttemptedRevision string      `json:"lastAttemptedRevision,omitempty"`
	RollbackCount         int64       `json:"rollbackCount,omitempty"`
	Phase                 Phase       `json:"phase,omitempty"`
	Conditions            []Condition `json:"conditions,omitempty"`
}

// Condition is one aspect of the status.
type Condition struct {
	Type               string                 `json:"type"`
	Status             metav1.ConditionStatus `json:"status"`
	Reason             string                 `json:"reason,omitempty"`
	Message            string                 `json:"message,omitempty"`
	LastUpdateTime     metav1.Time            `json:"lastUpdateTime,omitzero"`
	LastTransitionTime metav1.Time            `json:"lastTransitionTime,omitzero"`
}

// Types of condition. v1beta1 has neither ConditionDeployed nor ConditionTested.
const (
	ConditionChartFetched = "ChartFetched"
	ConditionDeployed     = "Deployed"
	ConditionReleased     = "Released"
	ConditionRolledBack   = "RolledBack"
	ConditionTested       = "Tested"
)

// Phase is a step in a release's life.
type Phase string

// Phases.
const (
	ChartFetched     Phase = "ChartFetched"
	ChartFetchFailed Phase = "ChartFetchFailed"
	Installing       Phase = "Installing"
	Upgrading        Phase = "Upgrading"
	Deployed         Phase = "Deployed"
	DeployFailed     Phase = "DeployFailed"
	Testing          Phase = "Testing"
	TestFailed       Phase = "TestFailed"
	Tested           Phase = "Tested"
	Succeeded        Phase = "Succeeded"
	Failed           Phase = "Failed"
	RollingBack      Phase = "RollingBack"
	RolledBack       Phase = "RolledBack"
	RollbackFailed   Phase = "RollbackFailed"
)

// Condition returns the condition of a type, or the zero one.
func (s Status) Condition(kind string) Condition {
	if at := slices.IndexFunc(s.Conditions, func(c Condition) bool { return c.Type == kind }); at >= 0 {
		return s.Conditions[at]
	}
	return Condition{}
}

// Is reports whether the condition of a type is True.
func (s Status) Is(kind string) bool { return s.Condition(kind).Status == metav1.ConditionTrue }
