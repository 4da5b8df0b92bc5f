package surface

import (
	"path/filepath"

	"github.com/skeg-dev/skeg/internal/finding"
)

func findingCodes(root string) ([]constant, error) {
	return readConstants(filepath.Join(root, "internal", "finding", "codes.go"), "")
}

func findingFacts(root string) (facts []string, err error) {
	codes, err := findingCodes(root)
	for _, one := range codes {
		if facts = append(facts, one.value); finding.Allowable(one.value) {
			facts = append(facts, one.value+" may be allowed")
		}
	}
	return facts, err
}

func findingsPage(root string) (string, error) {
	codes, err := findingCodes(root)
	var rows [][]string
	for _, one := range codes {
		rows = append(rows, []string{code(one.value), one.note, yes(finding.Allowable(one.value)), one.meaning})
	}
	p := newPage("Finding codes", "internal/finding",
		"[Findings](../findings.md) explains the severities, and how `spec.preflight.allow` lowers an error.")
	p.table([]string{"Code", "Severity", "May be allowed", "Meaning"}, rows)
	return p.String(), err
}
