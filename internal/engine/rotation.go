package engine

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/diff"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// rotationReaches names the workloads, the release's or not, that use a Secret or ConfigMap which the plan changes.
func (p *planner) rotationReaches(ctx context.Context) []plan.Finding {
	changed := map[string][]manifest.ID{}
	var namespaces []string
	for _, change := range p.result.Changes {
		if change.Op == plan.OpUpdate && change.APIVersion == "v1" && (change.Kind == "Secret" || change.Kind == "ConfigMap") {
			if changed[change.Namespace] == nil {
				namespaces = append(namespaces, change.Namespace)
			}
			changed[change.Namespace] = append(changed[change.Namespace],
				manifest.ID{Kind: change.Kind, Namespace: change.Namespace, Name: change.Name})
		}
	}
	var findings []plan.Finding
	for _, namespace := range namespaces {
		for _, kind := range []schema.GroupKind{{Group: "apps", Kind: "Deployment"}, {Group: "apps", Kind: "StatefulSet"},
			{Group: "apps", Kind: "DaemonSet"}, {Group: "batch", Kind: "CronJob"}} {
			workloads, err := p.list(ctx, kind, namespace)
			if err != nil {
				workloads = p.ownWorkloads(kind, namespace)
				findings = append(findings, finding.Unchecked(finding.RotationReaches, "",
					fmt.Sprintf("cannot tell whether a %s outside the release uses what changes: %v", kind.Kind, err)))
			}
			for _, workload := range workloads {
				if found, ok := p.reach(&workload, changed[namespace]); ok {
					findings = append(findings, found)
				}
			}
		}
	}
	return findings
}

// ownWorkloads stands in for a list, which an account with the least rights may not make.
func (p *planner) ownWorkloads(kind schema.GroupKind, namespace string) (own []unstructured.Unstructured) {
	contents := p.stored.Live().Objects()
	if contents == nil {
		return nil
	}
	for _, object := range contents.Objects {
		if object.GroupVersionKind().GroupKind() == kind && object.GetNamespace() == namespace {
			own = append(own, *object.Unstructured)
		}
	}
	return own
}

func (p *planner) list(ctx context.Context, kind schema.GroupKind, namespace string) ([]unstructured.Unstructured, error) {
	resource, err := p.client.Discovery.AnyVersion(ctx, kind.WithVersion("v1"))
	if err != nil {
		return nil, err
	}
	return p.client.List(ctx, resource, namespace, "")
}

func (p *planner) reach(workload *unstructured.Unstructured, changed []manifest.ID) (plan.Finding, bool) {
	id := manifest.IDOf(workload)
	var used []string
	for _, source := range changed {
		if refersTo(workload.Object["spec"], source) {
			used = append(used, source.Kind+" "+source.Name)
		}
	}
	restarts := slices.ContainsFunc(p.result.Changes, func(change plan.Change) bool {
		return change.Kind == id.Kind && change.Namespace == id.Namespace && change.Name == id.Name &&
			slices.ContainsFunc(change.Fields, func(field plan.Field) bool { return strings.HasPrefix(field.Path, ".spec.template.") })
	})
	message := "it uses " + strings.Join(used, " and ")
	remedy := ""
	switch {
	case restarts:
		message += ", and this plan restarts its pods"
	case id.Kind == "CronJob":
		message += ", and gets the new value at its next run"
	default:
		message = message + ", and this plan does not restart its pods"
		remedy = "Restart it afterwards, unless it rereads its files."
	}
	return finding.Warning(finding.RotationReaches, id.String(), message, remedy), len(used) > 0
}

// refersTo looks for a reference from env, envFrom or a volume anywhere under node.
func refersTo(node any, source manifest.ID) bool {
	fields := map[string][]string{
		"Secret": {"secret", "secretRef", "secretKeyRef"}, "ConfigMap": {"configMap", "configMapRef", "configMapKeyRef"},
	}[source.Kind]
	switch node := node.(type) {
	case []any:
		return slices.ContainsFunc(node, func(item any) bool { return refersTo(item, source) })
	case map[string]any:
		for field, value := range node {
			reference, _ := value.(map[string]any)
			if slices.Contains(fields, field) && (reference["name"] == source.Name || reference["secretName"] == source.Name) ||
				refersTo(value, source) {
				return true
			}
		}
	}
	return false
}

// warnOfOverwrittenHeldValues names a held value that the plan puts back over another in a live Secret,
// such as one that was set by hand or by helm.
func (p *planner) warnOfOverwrittenHeldValues(held stablevalues.Table, own *storage.Revision, contents *manifest.Contents) {
	for _, entry := range held.Entries() {
		for _, to := range entry.Destinations {
			id := manifest.ID{Kind: to.Kind, Namespace: to.Namespace, Name: to.Name}
			path := diff.Fields("data", to.Key)
			before, was := own.Objects().Find(id)
			after, is := contents.Find(id)
			if !was || !is || p.toldOfChange(to) || !id.IsCore("Secret") || !p.replaces(to) {
				continue
			}
			old, _ := path.Get(before.Object)
			if planned, _ := path.Get(after.Object); reflect.DeepEqual(old, planned) {
				p.findings = append(p.findings, finding.Warning(finding.GeneratedValueChanged, to.Object(),
					fmt.Sprintf("the live %s is not that of revision %d, which this plan puts back", to.Key, own.Revision),
					"If the live value is the one in use, give it to the chart as a value."))
			}
		}
	}
}

func (p *planner) toldOfChange(to stablevalues.Destination) bool {
	return slices.ContainsFunc(p.findings, func(found plan.Finding) bool {
		return found.Code == finding.GeneratedValueChanged && found.Object == to.Object() && strings.Contains(found.Message, to.Key+" ")
	})
}

// replaces reports whether the plan gives an existing key another value.
func (p *planner) replaces(to stablevalues.Destination) bool {
	path := diff.Fields("data", to.Key).String()
	return slices.ContainsFunc(p.result.Changes, func(change plan.Change) bool {
		return change.Kind == to.Kind && change.Name == to.Name &&
			slices.ContainsFunc(change.Fields, func(field plan.Field) bool {
				return field.Path == path && field.Before != nil && field.After != nil
			})
	})
}
