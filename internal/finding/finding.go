// Package finding has the code of every problem that planning can find, and makes and orders findings.
// It touches nothing outside memory.
package finding

import (
	"cmp"
	"slices"

	"github.com/skeg-dev/skeg/plan"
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

// Cause words a finding as its object and message, for a condition, an Event or an error.
func Cause(found plan.Finding) string {
	if found.Object == "" {
		return found.Message
	}
	return found.Object + ": " + found.Message
}

// Allowable reports whether preflight.allow may lower a code. Only a prediction of the server's answer
// can be overruled, and a backup waived: the other errors protect someone's objects or leave nothing to apply.
func Allowable(code string) bool {
	return slices.Contains(AllowableCodes(), code)
}

// AllowableCodes lists the codes that preflight.allow takes.
func AllowableCodes() []string {
	return []string{
		AdmissionDenied, AnnotationIgnored, APINotServed, BackupFailed, Forbidden, ImmutableField, InvalidObject,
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
