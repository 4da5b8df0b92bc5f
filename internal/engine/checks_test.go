package engine

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

func TestAnUnreadCRDTakesOnlyTheFindingsOfItsKindWithIt(t *testing.T) {
	parser := manifest.Parser{Namespace: "apps", ClusterWide: func(kind schema.GroupKind) bool { return kind.Group != "example.com" }}
	objects, err := parser.Parse("all.yaml", `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec: {group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true}]}
---
{apiVersion: example.com/v1, kind: Widget, metadata: {name: one}}
---
{apiVersion: example.com/v1, kind: Gadget, metadata: {name: two}}
`)
	require.NoError(t, err)
	crd := objects[0]
	unread := finding.Unchecked(finding.CRDNotUpdated, crd.ID().String(), "any words")
	widget := finding.Error(finding.APINotServed, objects[1].ID().String(), "any words", "")
	forbidden := finding.Error(finding.Forbidden, objects[1].ID().String(), "any words", "")
	gadget := finding.Error(finding.APINotServed, objects[2].ID().String(), "any words", "")

	for _, row := range []struct {
		reason         string
		findings, want []plan.Finding
		dropped        bool
	}{
		{"other kinds and causes stay", []plan.Finding{unread, widget, forbidden, gadget}, []plan.Finding{forbidden, gadget}, true},
		{"a CRD that was read explains nothing", []plan.Finding{widget}, []plan.Finding{widget}, false},
	} {
		o := &objectPlanner{planner: &planner{apis: &cluster.APIs{}, result: &Plan{}, findings: row.findings}}
		for _, object := range objects {
			o.plannedChanges.Declared = append(o.plannedChanges.Declared, object.ID())
		}
		assert.Equal(t, row.dropped, o.dropUnreadCRD(crd), row.reason)
		assert.Equal(t, row.want, o.findings, row.reason)
	}
}
