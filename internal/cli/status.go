package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/cluster"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/health"
	"github.com/skeg-dev/skeg/internal/input"
	"github.com/skeg-dev/skeg/internal/manifest"
	"github.com/skeg-dev/skeg/internal/report"
	"github.com/skeg-dev/skeg/plan"
)

// releaseStatus is the JSON form of `skeg status`.
type releaseStatus struct {
	Name             string `json:"name"`
	Namespace        string `json:"namespace"`
	ReleaseName      string `json:"releaseName"`
	TargetNamespace  string `json:"targetNamespace"`
	StorageNamespace string `json:"storageNamespace"`
	Ready            bool   `json:"ready"`
	Message          string `json:"message"`
	// The latest revision, absent when the release is not installed.
	*v1.Revision
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	Findings   []v1.Finding       `json:"findings,omitempty"`
	Objects    []objectStatus     `json:"objects"`
	Held       []heldValue        `json:"held"`
}

type objectStatus struct {
	Object  string       `json:"object"`
	Health  health.State `json:"health"`
	Message string       `json:"message,omitempty"`
}

type heldValue struct {
	Sort         string    `json:"sort"`
	Destinations []string  `json:"destinations"`
	Created      time.Time `json:"created"`
	Expires      time.Time `json:"expires,omitzero"`
}

func (a *app) statusCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "status [NAME...]",
		Short: "Show what is there of a release, and why it is not Ready",
		Long:  "Show a release's revision, the health of its objects and its held values. Without a name, list the releases.",
		Example: `  skeg status web -n apps
  skeg status -A`,
	}
	selected := selection{wholeNamespace: true}
	a.bindSelection(command, &selected)
	bindAllNamespaces(command, &selected)
	output := bindFormat(command)
	command.RunE = func(command *cobra.Command, names []string) error {
		ctx := command.Context()
		releases, chosen, err := a.chooseStored(ctx, &selected, names)
		if err != nil {
			return err
		}
		listing := selected.allNamespaces || len(names)+len(selected.files)+len(selected.kustomize) == 0
		statuses, err := cluster.Each(ctx, chosen, func(declared input.Release) (releaseStatus, error) {
			status, err := statusOf(ctx, releases, declared, listing)
			return status, about(declared, err)
		})
		switch {
		case err != nil:
			return err
		case output.name == formatJSON:
			return a.terminal.printJSON(map[string][]releaseStatus{"releases": statuses})
		case listing:
			a.printListing(statuses)
		default:
			for _, status := range statuses {
				a.printStatus(status)
			}
		}
		return nil
	}
	return command
}

func statusOf(ctx context.Context, releases *engine.Engine, declared input.Release, listing bool) (releaseStatus, error) {
	resource := declared.Object
	if declared.File != "" {
		// The cluster's copy, if there is one, has the operator's view.
		if live, err := releases.Get(ctx, resource.Namespace, resource.Name); err == nil && live != nil {
			resource = live
		}
	}
	found, err := releases.Status(ctx, resource)
	if err != nil {
		return releaseStatus{}, err
	}
	if found.Latest == nil && resource.UID == "" && declared.File == "" && !listing {
		return releaseStatus{}, fmt.Errorf("namespace %s has no HelmRelease and no release of that name; check -n, or list them with `skeg status -A`", resource.Namespace)
	}
	status := releaseStatus{
		Name: resource.Name, Namespace: resource.Namespace, Revision: found.Latest,
		ReleaseName: found.Identity.ReleaseName, TargetNamespace: found.Identity.TargetNamespace, StorageNamespace: found.Identity.StorageNamespace,
		Conditions: resource.Status.Conditions, Findings: resource.Status.Findings, Objects: []objectStatus{}, Held: []heldValue{},
	}
	status.Ready, status.Message = readiness(resource, found)
	for _, verdict := range found.Objects {
		status.Objects = append(status.Objects, objectStatus{Object: verdict.Object.String(), Health: verdict.State, Message: verdict.Message})
	}
	for _, entry := range found.Stored.State.Held.Entries() {
		held := heldValue{Sort: string(entry.Sort), Created: entry.Created, Expires: entry.Expires, Destinations: []string{}}
		for _, to := range entry.Destinations {
			held.Destinations = append(held.Destinations, manifest.ID{Kind: to.Kind, Namespace: to.Namespace, Name: to.Name}.String()+" "+to.Key)
		}
		status.Held = append(status.Held, held)
	}
	return status, nil
}

// readiness goes by the operator where it has spoken of this generation, and otherwise by what is in the cluster.
func readiness(resource *v1.HelmRelease, found *engine.Status) (bool, string) {
	ready := meta.FindStatusCondition(resource.Status.Conditions, v1.ConditionReady)
	unready := slices.DeleteFunc(slices.Clone(found.Objects), func(verdict health.Verdict) bool { return verdict.State == health.Ready })
	switch open := found.Stored.State.Operation; {
	case resource.UID != "" && resource.Status.ObservedGeneration != resource.Generation:
		return false, "no operator has acted on this spec yet"
	case ready != nil && ready.Status != metav1.ConditionUnknown:
		return ready.Status == metav1.ConditionTrue, ready.Message
	case found.Latest == nil:
		return false, "not installed"
	case open != nil && found.Stored.Holder == "":
		return false, fmt.Sprintf("the %s was interrupted; run it again to finish it", open.Action)
	case found.Latest.Status != "deployed":
		return false, fmt.Sprintf("revision %d is %s: %s", found.Latest.Revision, found.Latest.Status, found.Latest.Description)
	case len(unready) > 0:
		return false, health.Summary(unready)
	}
	return true, fmt.Sprintf("revision %d is deployed", found.Latest.Revision)
}

func age(since time.Time) string { return duration.HumanDuration(time.Since(since)) }

func (a *app) printListing(statuses []releaseStatus) {
	if len(statuses) == 0 {
		a.terminal.say("No releases found.")
		return
	}
	rows := [][]string{{"NAMESPACE", "NAME", "CHART", "VERSION", "REVISION", "READY", "STATUS"}}
	for _, status := range statuses {
		chart, version, revision := "-", "-", "-"
		if latest := status.Revision; latest != nil {
			chart, version, revision = latest.Chart, latest.Version, strconv.Itoa(latest.Revision)
		}
		rows = append(rows, []string{status.Namespace, status.Name, chart, version, revision, map[bool]string{true: "True", false: "False"}[status.Ready], status.Message})
	}
	a.terminal.printTable("", rows)
}

func (a *app) printStatus(status releaseStatus) {
	a.terminal.print(report.Printable(fmt.Sprintf("%s/%s: %s, %s\n", status.Namespace, status.Name, map[bool]string{true: "Ready", false: "not Ready"}[status.Ready], status.Message)))
	facts := [][]string{{"Release:", status.ReleaseName + " in namespace " + status.TargetNamespace}}
	if latest := status.Revision; latest != nil {
		facts = append(facts, []string{"Chart:", latest.Chart + " " + latest.Version},
			[]string{"Revision:", fmt.Sprintf("%d, %s, %s ago", latest.Revision, latest.Status, age(latest.Updated.Time))})
	}
	for _, condition := range status.Conditions {
		facts = append(facts, []string{condition.Type + ":", fmt.Sprintf("%s (%s) %s", condition.Status, condition.Reason, condition.Message)})
	}
	a.terminal.printTable("  ", facts)

	var objects, held [][]string
	for _, object := range status.Objects {
		objects = append(objects, []string{object.Object, string(object.Health), object.Message})
	}
	for _, value := range status.Held {
		when := age(value.Created) + " old"
		if !value.Expires.IsZero() {
			when += ", expires " + value.Expires.UTC().Format(time.DateOnly)
		}
		held = append(held, []string{cmp.Or(strings.Join(value.Destinations, ", "), "(not found by value in any object)"), value.Sort, when})
	}
	a.printSection("Objects", objects)
	a.printSection("Held values", held)
	for _, found := range status.Findings {
		a.terminal.print("\n" + report.Finding(plan.Finding{
			Code: found.Code, Severity: plan.Severity(found.Severity), Object: found.Object, Message: found.Message, Remedy: found.Remedy,
		}) + "\n")
	}
}

func (a *app) printSection(title string, rows [][]string) {
	if len(rows) > 0 {
		a.terminal.print("\n" + title + "\n")
		a.terminal.printTable("  ", rows)
	}
}
