package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/batch"
	"github.com/skeg-dev/skeg/internal/engine/report"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
)

// rbacPart is a run of objects under one comment.
type rbacPart struct {
	comment string
	objects []runtime.Object
}

// objectList is the JSON form of `skeg rbac`, which kubectl takes.
type objectList struct {
	APIVersion string           `json:"apiVersion"`
	Kind       string           `json:"kind"`
	Items      []runtime.Object `json:"items"`
}

func (a *app) rbacCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rbac [NAME...]",
		Short: "Print the least RBAC that a release needs",
		Long: `Print the roles and bindings with which a ServiceAccount can install, upgrade, repair, roll back
and uninstall a release, and nothing else. It only reads. Run it again when the chart or its values change.`,
		Example: `  skeg rbac -f web.yaml | kubectl apply -f -
  skeg rbac web -n apps --service-account deployer --required-only`,
	}
	flags := a.bindDeclared(command)
	output := bindFormat[objectList](command)
	bindAllNamespaces(command, &flags.selection)
	account := command.Flags().String("service-account", "",
		"ServiceAccount in the HelmRelease's namespace to bind (default: spec.serviceAccountName, else --default-service-account, else NAME-deployer)")
	requiredOnly := command.Flags().Bool("required-only", false, "Leave out the reads that only improve diagnosis")
	command.RunE = func(command *cobra.Command, names []string) error {
		if problems := validation.IsDNS1123Subdomain(*account); command.Flags().Changed("service-account") && len(problems) > 0 {
			return fmt.Errorf("--service-account %q is not the name of a ServiceAccount; give it without a namespace, in lower case", *account)
		}
		ctx := command.Context()
		releases, chosen, err := a.chooseDeclared(ctx, flags, names)
		if err != nil {
			return err
		}
		var parts []rbacPart
		var errs []error
		for _, declared := range chosen {
			more, err := a.rbacOf(ctx, releases, declared, *account, *requiredOnly)
			parts = append(parts, more...)
			errs = append(errs, batch.About(declared, err))
		}
		if err := errors.Join(errs...); err != nil {
			return err
		}
		return a.printRBAC(parts, output)
	}
	return command
}

func (a *app) rbacOf(
	ctx context.Context, releases *engine.Engine, declared input.Release, account string, requiredOnly bool,
) ([]rbacPart, error) {
	release := declared.Object
	name := nameOf(declared.Object)
	// The account may have no rights yet, so the caller reads the values.
	caller, defaultAccount := releases.AsCaller(release)
	acting := cmp.Or(release.Spec.ServiceAccountName, defaultAccount)
	account = cmp.Or(account, acting, release.Name+"-deployer")
	inputs, err := caller.Resolve(ctx, declared, 0)
	if err != nil {
		return nil, err
	}
	rbac, err := releases.RBAC(ctx, inputs, account)
	if err != nil {
		return nil, err
	}
	for _, found := range rbac.Findings {
		a.terminal.say(name + ": " + report.Finding(found))
	}
	if account != acting {
		a.terminal.say(name + ": to act with these rights, set spec.serviceAccountName to " + account)
	}
	if release.Spec.KubeConfig != nil {
		a.terminal.say(name + ": apply this on the cluster of spec.kubeConfig, not on this one")
	}
	if requiredOnly {
		rbac.Optional = nil
	}
	return []rbacPart{
		{name + ": what the roles and bindings need, and was not found.", rbac.Missing},
		{name + ": required, to install, upgrade, repair, roll back and uninstall.", rbac.Required},
		{name + ": the SCCs that its pods need.", rbac.SCCs},
		{name + ": optional, only to explain why objects are not ready.", rbac.Optional},
	}, nil
}

func (a *app) printRBAC(parts []rbacPart, output *format[objectList]) error {
	var text strings.Builder
	var printed []string
	items := []runtime.Object{}
	for _, part := range parts {
		comment := "# " + part.comment + "\n"
		for _, object := range part.objects {
			document, err := documentOf(object)
			if err != nil {
				return err
			}
			// Releases may share a namespace or an account.
			if !slices.Contains(printed, document) {
				text.WriteString("---\n" + comment + document)
				printed = append(printed, document)
				items = append(items, object)
				comment = ""
			}
		}
	}
	if output.name == formatJSON {
		return output.printJSON(a.terminal, objectList{APIVersion: "v1", Kind: "List", Items: items})
	}
	a.terminal.print(text.String())
	return nil
}

// documentOf leaves out a Namespace's empty spec and status.
func documentOf(object runtime.Object) (string, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return "", err
	}
	delete(fields, "spec")
	delete(fields, "status")
	document, err := yaml.Marshal(fields)
	return string(document), err
}
