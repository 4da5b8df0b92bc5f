// Package finding names the problems that planning finds in a release's objects and records.
// The packages for values, patches and generated values define the codes of their own.
package finding

import (
	"cmp"
	"slices"

	"github.com/skeg-dev/skeg/plan"
)

// Codes. They are stable, and docs/findings.md explains each.
const (
	AdmissionDenied     = "AdmissionDenied"
	APINotServed        = "APINotServed"
	BackupFailed        = "BackupFailed"
	CRDNotUpdated       = "CRDNotUpdated"
	DataKept            = "DataKept"
	Downgrade           = "Downgrade"
	Drifted             = "Drifted"
	DryRunUnavailable   = "DryRunUnavailable"
	DuplicateKey        = "DuplicateKey"
	DuplicateObject     = "DuplicateObject"
	FieldContested      = "FieldContested"
	Forbidden           = "Forbidden"
	ForeignRevision     = "ForeignRevision"
	IdentityChanged     = "IdentityChanged"
	ImmutableField      = "ImmutableField"
	InvalidObject       = "InvalidObject"
	LimitRangeViolated  = "LimitRangeViolated"
	LookupEmpty         = "LookupEmpty"
	NamespaceMissing    = "NamespaceMissing"
	OwnershipConflict   = "OwnershipConflict"
	PodSecurityViolated = "PodSecurityViolated"
	PolicyUnknown       = "PolicyUnknown"
	QuotaExceeded       = "QuotaExceeded"
	RecordTooLarge      = "RecordTooLarge"
	ReferenceMissing    = "ReferenceMissing"
	ReleaseBusy         = "ReleaseBusy"
	ReleaseConflict     = "ReleaseConflict"
	RetriesExhausted    = "RetriesExhausted"
	RotationReaches     = "RotationReaches"
	SCCDenied           = "SCCDenied"
	SecretInputMissing  = "SecretInputMissing"
	ServerWarning       = "ServerWarning"
	SourceStale         = "SourceStale"
	TestFailed          = "TestFailed"
	UnknownHook         = "UnknownHook"
	ValuesMadeUp        = "ValuesMadeUp"
	VolumeMissing       = "VolumeMissing"
)

// Error makes a finding that blocks the plan.
func Error(code, object, message, remedy string) plan.Finding {
	return plan.Finding{Code: code, Severity: plan.SeverityError, Object: object, Message: message, Remedy: remedy}
}

// Warning makes a finding that does not block the plan.
func Warning(code, object, message, remedy string) plan.Finding {
	return plan.Finding{Code: code, Severity: plan.SeverityWarning, Object: object, Message: message, Remedy: remedy}
}

// Unchecked makes a finding for a check that could not tell.
func Unchecked(code, object, message string) plan.Finding {
	return plan.Finding{Code: code, Severity: plan.SeverityUnchecked, Object: object, Message: message}
}

// Allowable reports whether preflight.allow may lower a code. Only a prediction of the server's answer
// can be overruled, and a backup waived: the other errors protect someone's objects or leave nothing to apply.
func Allowable(code string) bool {
	return slices.Contains(AllowableCodes(), code)
}

// AllowableCodes lists the codes that preflight.allow takes.
func AllowableCodes() []string {
	return []string{
		AdmissionDenied, APINotServed, BackupFailed, Forbidden, ImmutableField, InvalidObject,
		LimitRangeViolated, PodSecurityViolated, QuotaExceeded, SCCDenied,
	}
}

// Arrange lowers the allowed codes to warnings, drops repeats, and puts errors first.
func Arrange(findings []plan.Finding, allow []string) []plan.Finding {
	arranged := make([]plan.Finding, 0, len(findings))
	seen := map[plan.Finding]bool{}
	for _, f := range findings {
		if f.Severity == plan.SeverityError && Allowable(f.Code) && slices.Contains(allow, f.Code) {
			f.Severity = plan.SeverityWarning
		}
		if !seen[f] {
			seen[f] = true
			arranged = append(arranged, f)
		}
	}
	order := []plan.Severity{plan.SeverityError, plan.SeverityWarning, plan.SeverityUnchecked}
	slices.SortStableFunc(arranged, func(a, b plan.Finding) int {
		return cmp.Compare(slices.Index(order, a.Severity), slices.Index(order, b.Severity))
	})
	return arranged
}
