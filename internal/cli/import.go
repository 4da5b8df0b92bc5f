package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/skeg-dev/skeg/internal/compat/importer"
	"github.com/skeg-dev/skeg/internal/engine/report"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
)

// importing is the flags of import.
type importing struct {
	selection
	options                 importer.Options
	checkouts, repositories []string
	secretsFile             string
	createSecrets           bool
	yes                     *bool
	output                  *format[releaseList[importer.Result]]
}

func (a *app) importCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "import [flux|argocd|legacy|helm] [NAME...]",
		Short: "Print HelmReleases for what Flux, Argo CD, the Flux Helm Operator or helm manages",
		Long: `Print a skeg.dev/v1 HelmRelease for each of another tool's releases, from files or else from the cluster.
Each keeps its release name and storage namespace, and lists what could not be carried over.
Logins, helm's stored values and inline values that look secret become references to Secrets, which --secrets-file or
--create-secrets makes. An inline secret with an ordinary name and form is printed, so read the output before you commit it.
Without --create-secrets the cluster is only read.`,
		Example: `  skeg import flux -A > releases.yaml
  skeg import -k clusters/prod
  skeg import argocd shop -n argocd --checkout https://example.com/deploy.git=.
  skeg import helm web --repository https://charts.example.com --secrets-file secrets.yaml > web.yaml
  skeg plan -f web.yaml -f secrets.yaml`,
	}
	var i importing
	i.bindFiles(command, "the other tool's resources", "")
	command.ValidArgsFunction = func(_ *cobra.Command, args []string, _ string) (tools []string, _ cobra.ShellCompDirective) {
		for _, tool := range importer.Tools() {
			if len(args) == 0 {
				tools = append(tools, string(tool))
			}
		}
		return tools, cobra.ShellCompDirectiveNoFileComp
	}
	flags := command.Flags()
	flags.BoolVarP(&i.allNamespaces, "all-namespaces", "A", false, "Import from all namespaces of the cluster")
	flags.StringVar(&i.secretsFile, "secrets-file", "",
		"Write the Secrets that the resources refer to into this new file, readable only by you")
	flags.BoolVar(&i.createSecrets, "create-secrets", false, "Create those Secrets in the cluster; one that exists is never changed")
	flags.StringArrayVar(&i.checkouts, "checkout", nil,
		"flux, argocd: URL=FOLDER, a checkout of a git repository with values files; repeatable")
	flags.StringArrayVar(&i.repositories, "repository", nil,
		"helm: [CHART=]URL, where the charts came from; repeatable (default: look in helm's repositories)")
	flags.BoolVar(&i.options.InlineValues, "inline-values", false,
		"helm: print the stored values that do not look secret, instead of putting all in a Secret")
	flags.StringVar(&i.options.GitRef, "git-default-ref", "", "legacy: the old operator's flag of that name (default: master)")
	i.yes = bindYes(command)
	i.output = bindFormat[releaseList[importer.Result]](command)
	command.RunE = func(command *cobra.Command, args []string) error {
		if err := errors.Join(i.readArguments(command, args), i.readPairs()); err != nil {
			return err
		}
		return a.runImport(command.Context(), &i)
	}
	return command
}

func (i *importing) readArguments(command *cobra.Command, args []string) error {
	switch {
	case len(args) > 0 && slices.Contains(importer.Tools(), importer.Tool(args[0])):
		i.options.Tools = []importer.Tool{importer.Tool(args[0])}
		i.options.Names = args[1:]
	case len(args) == 0 && i.fromFiles():
		i.options.Tools = importer.Tools()
	default:
		return errors.New("name the tool first: flux, argocd, legacy or helm, as in `skeg import flux -A`")
	}
	if i.allNamespaces && i.fromFiles() {
		return errors.New("-A is for the cluster; files are imported whatever their namespace")
	}
	if i.secretsFile == "-" {
		return errors.New("secret values are never printed; give --secrets-file the name of a file")
	}
	for _, only := range []struct {
		flag  string
		tools []importer.Tool
	}{
		{"checkout", []importer.Tool{importer.Flux, importer.ArgoCD}},
		{"repository", []importer.Tool{importer.Helm}},
		{"inline-values", []importer.Tool{importer.Helm}},
		{"git-default-ref", []importer.Tool{importer.Legacy}},
	} {
		if command.Flags().Changed(only.flag) && len(i.options.Tools) == 1 && !slices.Contains(only.tools, i.options.Tools[0]) {
			return fmt.Errorf("--%s has no effect on an import from %s; leave it out", only.flag, i.options.Tools[0])
		}
	}
	return nil
}

// readPairs quotes no URL, since one may hold a login.
func (i *importing) readPairs() error {
	i.options.Checkouts = map[string]string{}
	i.options.Repositories = map[string]string{}
	for _, pair := range i.checkouts {
		at := strings.LastIndex(pair, "=")
		if info, err := os.Stat(pair[at+1:]); at <= 0 || err != nil || !info.IsDir() {
			return errors.New("--checkout takes URL=FOLDER, and the folder must exist")
		}
		i.options.Checkouts[pair[:at]] = pair[at+1:]
	}
	for _, pair := range i.repositories {
		chart, address, named := strings.Cut(pair, "=")
		if !named || strings.Contains(chart, "/") {
			chart = ""
			address = pair
		}
		if scheme, _, _ := strings.Cut(address, "://"); !slices.Contains([]string{"https", "http", "oci"}, scheme) {
			return errors.New("--repository takes an https, http or oci URL, or CHART=URL")
		}
		i.options.Repositories[chart] = address
	}
	return nil
}

func (a *app) importSource(i *importing) (source importer.Source, where string, err error) {
	namespace, _ := a.cluster.namespace()
	if i.fromFiles() {
		set, err := input.Load(input.Options{
			Files: i.files, Kustomize: i.kustomize, LoadRestrictor: i.loadRestrictor, Stdin: os.Stdin, Raw: true,
		})
		if err != nil {
			return nil, "", err
		}
		for _, found := range set.Findings {
			a.terminal.say(report.Finding(found))
		}
		return importer.Files(set.Objects, namespace), "the given files; check their apiVersion and kind", nil
	}
	releases, err := a.storedEngine()
	if err != nil {
		return nil, "", err
	}
	if where = "the cluster"; !i.allNamespaces {
		i.options.Namespace = namespace
		where = "namespace " + namespace + "; give -n or -A"
	}
	return importer.Cluster(releases.Reader()), where, nil
}

func (a *app) runImport(ctx context.Context, i *importing) error {
	source, where, err := a.importSource(i)
	if err != nil {
		return err
	}
	results, err := importer.Import(ctx, source, i.options)
	switch {
	case err != nil:
		return err
	case len(results) == 0:
		return errors.New("found nothing to import in " + where)
	}
	if err := a.printImports(results, i.output); err != nil {
		return err
	}
	return errors.Join(a.deliverSecrets(ctx, i, results), a.sumUpImports(results))
}

func (a *app) printImports(results []importer.Result, output *format[releaseList[importer.Result]]) error {
	if output.name == formatJSON {
		return output.printJSON(a.terminal, releaseList[importer.Result]{results})
	}
	text, err := importer.Resources(results)
	if err != nil {
		return err
	}
	a.terminal.print(text)
	for _, result := range results {
		// On a terminal, the comments above a resource have said it already.
		if remarks := result.Remarks(); len(remarks) > 1 && (a.terminal.redirected || result.Release == nil) {
			a.terminal.say(strings.Join(remarks, "\n"))
		}
	}
	return nil
}

func (a *app) sumUpImports(results []importer.Result) error {
	var whole, partly, failed, skipped int
	for _, result := range results {
		switch {
		case result.Error != "":
			failed++
		case result.Skipped != "":
			skipped++
		case len(result.NotCarried) > 0:
			partly++
		default:
			whole++
		}
	}
	summary := fmt.Sprintf("%d carried over whole, %d in part, %d failed, %d skipped", whole, partly, failed, skipped)
	if failed > 0 || whole+partly == 0 {
		return errors.New(summary)
	}
	a.terminal.say(summary)
	return nil
}
