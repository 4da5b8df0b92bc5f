package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/report"
)

// editReleases changes each selected HelmRelease in the cluster, once all are known to exist and a person has agreed.
func (a *app) editReleases(command *cobra.Command, verb string, each func(context.Context, *engine.Engine, *v1.HelmRelease) error) {
	var selected selection
	a.bindSelection(command, &selected)
	bindAllNamespaces(command, &selected)
	yes := bindYes(command)
	command.RunE = func(command *cobra.Command, names []string) error {
		ctx := command.Context()
		releases, chosen, err := a.chooseStored(ctx, &selected, names)
		if err != nil {
			return err
		}
		var resources []*v1.HelmRelease
		for _, declared := range chosen {
			resource, err := releases.Get(ctx, declared.Object.Namespace, declared.Object.Name)
			switch {
			case err != nil:
				return err
			case resource != nil:
				resources = append(resources, resource)
			case !selected.allNamespaces:
				return fmt.Errorf("namespace %s has no HelmRelease named %s; check -n", declared.Object.Namespace, declared.Object.Name)
			}
		}
		question := fmt.Sprintf("%s %d HelmReleases?", verb, len(resources))
		if len(resources) == 1 {
			question = verb + " " + nameOf(resources[0]) + "?"
		}
		if err := a.terminal.confirm(ctx, *yes, question); err != nil {
			return err
		}
		var errs []error
		for _, resource := range resources {
			errs = append(errs, each(ctx, releases, resource))
		}
		return errors.Join(errs...)
	}
}

func (a *app) suspendCommand(suspend bool) *cobra.Command {
	command := &cobra.Command{Use: "resume [NAME...]", Short: "Hand releases back to the operator", Example: "  skeg resume web -n apps"}
	verb := "Resume"
	done := "resumed"
	if suspend {
		command = &cobra.Command{Use: "suspend [NAME...]", Short: "Make the operator leave releases alone", Example: "  skeg suspend web -n apps"}
		verb = "Suspend"
		done = "suspended"
	}
	a.editReleases(command, verb, func(ctx context.Context, releases *engine.Engine, resource *v1.HelmRelease) error {
		err := releases.Suspend(ctx, resource.Namespace, resource.Name, suspend)
		if err == nil {
			a.terminal.print(nameOf(resource) + ": " + done + "\n")
		}
		return err
	})
	return command
}

func (a *app) syncCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "sync [NAME...]",
		Short: "Make the operator refresh the chart source and reconcile now",
		Long: `Make the operator refresh the chart source and reconcile now, and wait for the outcome.
It exits with 1 if the release is then not Ready, or its source could not be refreshed.`,
		Example: `  skeg sync web -n apps
  skeg sync web -n apps --force`,
	}
	force := bindForce(command)
	timeout := command.Flags().Duration("timeout", 5*time.Minute, "How long to wait for the outcome; 0 does not wait")
	a.editReleases(command, "Sync", func(ctx context.Context, releases *engine.Engine, resource *v1.HelmRelease) error {
		if resource.Spec.Suspend {
			return fmt.Errorf("%s is suspended; run `skeg resume` first", nameOf(resource))
		}
		token := time.Now().UTC().Format(time.RFC3339Nano)
		annotations := map[string]string{v1.SyncAnnotation: token}
		if *force {
			annotations[v1.ForceAnnotation] = token
		}
		if err := releases.Annotate(ctx, resource.Namespace, resource.Name, annotations); err != nil {
			return err
		}
		if *timeout == 0 {
			a.terminal.print(nameOf(resource) + ": sync requested\n")
			return nil
		}
		return a.awaitSync(ctx, releases, resource, *timeout)
	})
	return command
}

func (a *app) awaitSync(ctx context.Context, releases *engine.Engine, resource *v1.HelmRelease, timeout time.Duration) error {
	name := nameOf(resource)
	state := "waiting for the operator"
	a.terminal.status(name + ": " + state)
	var ready, fetched *metav1.Condition
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, timeout, true, func(ctx context.Context) (bool, error) {
		current, err := releases.Get(ctx, resource.Namespace, resource.Name)
		if err == nil && current == nil {
			err = errors.New("it was deleted")
		}
		// A later request by someone else answers this one too.
		if err != nil || current.Status.LastHandledSync != current.Annotations[v1.SyncAnnotation] ||
			current.Status.LastHandledSync == resource.Status.LastHandledSync {
			return false, err
		}
		ready = meta.FindStatusCondition(current.Status.Conditions, v1.ConditionReady)
		fetched = meta.FindStatusCondition(current.Status.Conditions, v1.ConditionSourceReady)
		working := meta.FindStatusCondition(current.Status.Conditions, v1.ConditionReconciling)
		if working != nil && working.Message != state {
			state = working.Message
			a.terminal.status(name + ": " + report.Printable(state))
		}
		return ready != nil && (working == nil || working.Reason == v1.ReasonRetrying), nil
	})
	switch {
	case wait.Interrupted(err) && ctx.Err() == nil:
		return fmt.Errorf("%s: still %s after %s; the request stands, so check that the operator is running", name, state, timeout)
	case err != nil:
		return fmt.Errorf("%s: %w", name, err)
	case ready.Status != metav1.ConditionTrue:
		return fmt.Errorf("%s: %s: %s", name, ready.Reason, ready.Message)
	case fetched != nil && fetched.Status != metav1.ConditionTrue:
		return fmt.Errorf("%s: %s, but its source could not be refreshed: %s", name, ready.Message, fetched.Message)
	}
	a.terminal.print(name + ": " + report.Printable(ready.Message) + "\n")
	return nil
}
