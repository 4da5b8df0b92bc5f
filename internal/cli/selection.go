package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/report"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
)

// selection is how a command is told which releases to work on.
type selection struct {
	files, kustomize []string
	loadRestrictor   string
	allNamespaces    bool
	// profiles and secretInputs are for a bundle among the files.
	profiles, secretInputs []string
	// stored lets a name mean a release that has no HelmRelease, for commands that go by what is stored.
	stored bool
	// wholeNamespace lets no name mean every release in the namespace.
	wholeNamespace bool
}

func (s *selection) fromFiles() bool { return len(s.files)+len(s.kustomize) > 0 }

func (s *selection) bindFiles(command *cobra.Command, content, otherFiles string) {
	flags := command.Flags()
	flags.StringArrayVarP(&s.files, "filename", "f", nil, "File or folder with "+content+otherFiles+", or - for standard input; repeatable")
	flags.StringArrayVarP(&s.kustomize, "kustomize", "k", nil, "Kustomize folder with "+content+"; repeatable")
	flags.StringVar(&s.loadRestrictor, "load-restrictor", "LoadRestrictionsRootOnly",
		"LoadRestrictionsNone lets -k read files outside its folder")
}

func (a *app) bindSelection(command *cobra.Command, s *selection) {
	s.bindFiles(command, "HelmReleases", ", a bundle file")
	command.Flags().StringSliceVar(&s.profiles, "profile", nil, "Profile of the bundle; repeatable, later wins")
	command.ValidArgsFunction = a.completeNames
}

func bindAllNamespaces(command *cobra.Command, s *selection) {
	command.Flags().BoolVarP(&s.allNamespaces, "all-namespaces", "A", false, "Take the cluster's HelmReleases in all namespaces")
}

func (a *app) completeNames(command *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if releases, err := a.storedEngine(); err == nil {
		namespace, _ := a.cluster.namespace()
		found, _ := releases.List(command.Context(), namespace)
		for _, release := range found {
			names = append(names, release.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// storedEngine returns an engine for commands that fetch no chart and read no values.
func (a *app) storedEngine() (*engine.Engine, error) {
	config, err := a.cluster.config()
	if err != nil {
		return nil, err
	}
	return engine.New(config, engine.Options{BackupDir: a.backupDir})
}

func (a *app) readFiles(s *selection) (*input.Set, error) {
	if !s.fromFiles() {
		none := &input.Set{}
		return none, a.openBundle(s, none)
	}
	namespace, given := a.cluster.namespace()
	set, err := input.Load(input.Options{
		Files: s.files, Kustomize: s.kustomize, LoadRestrictor: s.loadRestrictor,
		Namespace: namespace, EnforceNamespace: given && !s.allNamespaces, Stdin: os.Stdin,
	})
	if err != nil {
		return nil, err
	}
	for _, found := range set.Findings {
		a.terminal.say(report.Finding(found))
	}
	return set, a.openBundle(s, set)
}

// choose returns the selected releases. A declaration in a file stands in for the cluster's of the same name.
// cluster is nil for a command that reads none.
func (a *app) choose(ctx context.Context, s *selection, files *input.Set, names []string, cluster *engine.Engine) ([]input.Release, error) {
	namespace, _ := a.cluster.namespace()
	switch {
	case len(names) > 0 && s.allNamespaces:
		return nil, errors.New("give either names or -A")
	case len(names) > 0:
		return chooseNamed(ctx, s, files, namespace, names, cluster)
	case s.allNamespaces:
		return chooseAll(ctx, s, files, metav1.NamespaceAll, cluster)
	case len(files.Releases) > 0:
		return files.Releases, nil
	case s.fromFiles():
		return nil, errors.New("the given files hold no HelmRelease of skeg.dev/v1; check their apiVersion and kind, or add names or -A to take releases from the cluster")
	case s.wholeNamespace:
		return chooseAll(ctx, s, files, namespace, cluster)
	}
	return nil, errors.New("no release was given; use -f, -k or a name")
}

func chooseNamed(
	ctx context.Context, s *selection, files *input.Set, namespace string, names []string, cluster *engine.Engine,
) ([]input.Release, error) {
	var chosen []input.Release
	for _, name := range names {
		inFiles := slices.DeleteFunc(slices.Clone(files.Releases), func(declared input.Release) bool { return declared.Object.Name != name })
		for i := range inFiles {
			inFiles[i].Beside = files.Releases
		}
		if len(inFiles) > 0 {
			chosen = append(chosen, inFiles...)
			continue
		}
		if cluster == nil || len(files.BundleFiles) > 0 {
			return nil, fmt.Errorf("the given files hold no HelmRelease named %s", name)
		}
		release, err := cluster.Get(ctx, namespace, name)
		switch {
		case err != nil:
			return nil, err
		case release == nil && !s.stored:
			return nil, fmt.Errorf("namespace %s has no HelmRelease named %s; check -n, or give its file with -f", namespace, name)
		case release == nil:
			release = &v1.HelmRelease{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
		}
		chosen = append(chosen, input.Release{Object: release})
	}
	return chosen, nil
}

func chooseAll(ctx context.Context, s *selection, files *input.Set, namespace string, cluster *engine.Engine) ([]input.Release, error) {
	list := cluster.List
	if s.stored {
		list = cluster.ListStored
	}
	releases, err := list(ctx, namespace)
	if err != nil {
		return nil, err
	}
	chosen := slices.Clone(files.Releases)
	for _, release := range releases {
		if !slices.ContainsFunc(files.Releases, func(declared input.Release) bool { return nameOf(declared.Object) == nameOf(release) }) {
			chosen = append(chosen, input.Release{Object: release})
		}
	}
	return chosen, nil
}

// chooseStored selects releases for a command that goes by what is stored.
func (a *app) chooseStored(ctx context.Context, s *selection, names []string) (*engine.Engine, []input.Release, error) {
	s.stored = true
	files, err := a.readFiles(s)
	if err != nil {
		return nil, nil, err
	}
	releases, err := a.storedEngine()
	if err != nil {
		return nil, nil, err
	}
	// The first request, so that a dead cluster gets its own message.
	if _, err := releases.Reader().Discovery.APIs(ctx); err != nil {
		return nil, nil, err
	}
	chosen, err := a.choose(ctx, s, files, names, releases)
	return releases, chosen, err
}

// scopeOf words where releases were looked for.
func (a *app) scopeOf(s *selection) string {
	if s.allNamespaces {
		return "the cluster"
	}
	namespace, _ := a.cluster.namespace()
	return "namespace " + namespace
}

func only(chosen []input.Release) (input.Release, error) {
	if len(chosen) != 1 {
		return input.Release{}, fmt.Errorf("this command takes one release and got %d; add its name", len(chosen))
	}
	return chosen[0], nil
}

func nameOf(release *v1.HelmRelease) string { return release.Namespace + "/" + release.Name }
