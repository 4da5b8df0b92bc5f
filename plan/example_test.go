package plan_test

import (
	"encoding/json"
	"fmt"
	"log"
	"strings"

	"github.com/skeg-dev/skeg/plan"
)

// A check in CI reads the output of `skeg plan -o json`, and lists what would be deleted.
func Example() {
	output := strings.NewReader(`{"releases": [{"name": "web", "namespace": "apps", "action": "upgrade",
		"changes": [
			{"op": "update", "apiVersion": "apps/v1", "kind": "Deployment", "namespace": "apps", "name": "web"},
			{"op": "delete", "apiVersion": "v1", "kind": "Service", "namespace": "apps", "name": "metrics"}]}]}`)

	var planned plan.Plan
	if err := json.NewDecoder(output).Decode(&planned); err != nil {
		log.Fatal(err)
	}
	for _, release := range planned.Releases {
		for _, change := range release.Changes {
			if change.Op == plan.OpDelete {
				fmt.Printf("the %s of %s deletes the %s %s\n", release.Action, release.Name, change.Kind, change.Name)
			}
		}
	}
	// Output: the upgrade of web deletes the Service metrics
}

func ExampleRelease_Blocked() {
	release := plan.Release{Findings: []plan.Finding{{Code: "DataKept", Severity: plan.SeverityWarning}}}
	fmt.Println(release.Blocked())

	release.Findings = append(release.Findings, plan.Finding{Code: "QuotaExceeded", Severity: plan.SeverityError})
	fmt.Println(release.Blocked())
	// Output:
	// false
	// true
}
