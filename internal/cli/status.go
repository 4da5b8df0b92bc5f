package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	helm "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/batch"
	"github.com/skeg-dev/skeg/internal/engine/status"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/health"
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
	Suspended        bool   `json:"suspended,omitempty"`
	// The latest revision, absent when the release is not installed.
	*v1.Revision
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	Findings   []v1.Finding       `json:"findings,omitempty"`
	Objects    []objectStatus     `json:"objects"`
	Hooks      []hookStatus       `json:"hooks,omitempty"`
	Held       []heldValue        `json:"held"`
	// Error is set in a listing for a release that cannot be read.
	Error string `json:"error,omitempty"`

	tree *status.Tree
}

type objectStatus struct {
	Object  string       `json:"object"`
	Health  health.State `json:"health"`
	Message string       `json:"message,omitempty"`
	// Parts are a workload's pods, or a pod's claims.
	Parts []objectStatus `json:"parts,omitempty"`
}

type hookStatus struct {
	Object  string           `json:"object"`
	Events  []helm.HookEvent `json:"events"`
	Outcome string           `json:"outcome"`
	Message string           `json:"message,omitempty"`
}

type heldValue struct {
	Type         string    `json:"type"`
	Destinations []string  `json:"destinations"`
	Created      time.Time `json:"created"`
	Expires      time.Time `json:"expires,omitzero"`
}

// statusQuery is what `skeg status` was asked for.
type statusQuery struct {
	engine  *engine.Engine
	listing bool
	output  *format[releaseList[releaseStatus]]
	// following says that the releases were found before, so that one which is gone is news and no mistake.
	following bool
}

func (q statusQuery) json() bool { return q.output.name == formatJSON }

func (a *app) statusCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "status [NAME...]",
		Short: "Show what is there of a release, and why it is not Ready",
		Long: "Show a release as a tree of its objects, their pods and their claims, each with its health and the cause of any trouble, " +
			"and then its hooks, its held values and the last log lines of what has failed. Without a name, list the releases.",
		Example: `  skeg status web -n apps
  skeg status web -n apps --watch
  skeg status -A`,
	}
	selected := selection{wholeNamespace: true}
	a.bindSelection(command, &selected)
	bindAllNamespaces(command, &selected)
	output := bindFormat[releaseList[releaseStatus]](command)
	watch := command.Flags().BoolP("watch", "w", false, "Keep running, and show each change")
	command.RunE = func(command *cobra.Command, names []string) error {
		ctx := command.Context()
		releases, chosen, err := a.chooseStored(ctx, &selected, names)
		if err != nil {
			return err
		}
		query := statusQuery{
			engine: releases, output: output,
			listing: selected.allNamespaces || (len(names) == 0 && !selected.fromFiles()),
		}
		statuses, err := query.read(ctx, chosen)
		if err != nil {
			return err
		}
		if err := a.printStatuses(ctx, query, statuses); err != nil || !*watch {
			return err
		}
		// Files are read once, since one of them may be standard input.
		files := &input.Set{Releases: slices.DeleteFunc(chosen, func(declared input.Release) bool { return declared.File == "" })}
		return a.watchStatuses(ctx, query, statuses, func() ([]input.Release, error) { return a.choose(ctx, &selected, files, names, releases) })
	}
	return command
}

// read fails for a release that was asked for by name. In a listing, the release's row tells of the error.
func (q statusQuery) read(ctx context.Context, chosen []input.Release) ([]releaseStatus, error) {
	return cluster.Each(ctx, chosen, func(declared input.Release) (releaseStatus, error) {
		resource := declared.Object
		if declared.File != "" {
			// The cluster's copy, if there is one, has the operator's view.
			if live, err := q.engine.Get(ctx, resource.Namespace, resource.Name); err == nil && live != nil {
				resource = live
			}
		}
		found, err := q.find(ctx, resource)
		switch {
		case err != nil && q.listing:
			row := statusOf(resource, &status.Tree{Status: status.Status{Identity: helmrelease.Installed(resource)}})
			row.Ready = false
			row.Message = "it cannot be read: " + err.Error()
			row.Error = err.Error()
			return row, nil
		case err != nil:
			return releaseStatus{}, batch.About(declared, err)
		case found.Latest == nil && resource.UID == "" && declared.File == "" && !q.listing && !q.following:
			return releaseStatus{}, batch.About(declared, fmt.Errorf(
				"namespace %s has no HelmRelease and no release of that name; check -n, or list them with `skeg status -A`", resource.Namespace))
		}
		return statusOf(resource, found), nil
	})
}

// find reads no more than the output needs.
func (q statusQuery) find(ctx context.Context, resource *v1.HelmRelease) (*status.Tree, error) {
	if !q.listing {
		return q.engine.Tree(ctx, resource)
	}
	if known := resource.Status.History; !q.json() && status.CurrentReadyCondition(resource) != nil && len(known) > 0 {
		return &status.Tree{Status: status.Status{Latest: &known[0]}}, nil
	}
	found, err := q.engine.Status(ctx, resource)
	if err != nil {
		return nil, err
	}
	return &status.Tree{Status: *found}, nil
}

func statusOf(resource *v1.HelmRelease, found *status.Tree) releaseStatus {
	row := releaseStatus{
		Name: resource.Name, Namespace: resource.Namespace, Revision: found.Latest, tree: found,
		ReleaseName: found.Identity.ReleaseName, TargetNamespace: found.Identity.TargetNamespace,
		StorageNamespace: found.Identity.StorageNamespace,
		Conditions:       resource.Status.Conditions, Findings: resource.Status.Findings, Objects: []objectStatus{}, Held: []heldValue{},
	}
	row.Ready, row.Message = found.Readiness(resource)
	// What an operator said before the suspension no longer holds.
	if row.Suspended = resource.Spec.Suspend; row.Suspended && resource.Status.ObservedGeneration != resource.Generation {
		row.Conditions = nil
		row.Findings = nil
	}
	for _, verdict := range found.Objects {
		row.Objects = append(row.Objects, objectStatusOf(health.Part{Result: verdict, Parts: found.Parts[verdict.Object]}))
	}
	for _, hook := range found.Hooks {
		outcome := cmp.Or(hook.Phase.String(), "NotRun")
		row.Hooks = append(row.Hooks, hookStatus{Object: hook.Label(), Events: hook.Events, Outcome: outcome, Message: hook.Message})
	}
	for _, entry := range found.Held {
		held := heldValue{Type: string(entry.Type), Created: entry.Created, Expires: entry.Expires, Destinations: []string{}}
		for _, to := range entry.Destinations {
			held.Destinations = append(held.Destinations, to.String())
		}
		row.Held = append(row.Held, held)
	}
	return row
}

func objectStatusOf(part health.Part) objectStatus {
	row := objectStatus{Object: part.Label(), Health: part.State, Message: part.Message}
	for _, below := range part.Parts {
		row.Parts = append(row.Parts, objectStatusOf(below))
	}
	return row
}
