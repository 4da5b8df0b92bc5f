package preflight

import (
	"context"
	"encoding/json"
	"fmt"

	"k8s.io/client-go/kubernetes/scheme"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/plan"
)

// etcdLimit is the default of etcd's --max-request-bytes. No API tells the real one.
const etcdLimit = 1536 << 10

// checkSizes warns of a custom resource that a dry run passes and etcd refuses. Other kinds are not stored as JSON.
func (c *Checker) checkSizes(context.Context) (findings []plan.Finding, _ error) {
	for _, step := range c.Steps {
		id := step.ID()
		if id.IsCRD() || scheme.Scheme.IsGroupRegistered(id.Group) {
			continue
		}
		stored, err := json.Marshal(step.Object.Object)
		if err != nil {
			return nil, fmt.Errorf("encode %s: %w", id, err)
		}
		if len(stored) > etcdLimit {
			findings = append(findings, finding.Warning(finding.InvalidObject, id.String(),
				fmt.Sprintf("%s: it takes %d KiB, and by default etcd stores no object over %d KiB", step.Source, len(stored)>>10, etcdLimit>>10),
				"Move the large data out of it, unless this cluster's limit has been raised."))
		}
	}
	return findings, nil
}
