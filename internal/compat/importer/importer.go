// Package importer turns what Flux, Argo CD, the Flux Helm Operator and helm know of a release into skeg's resource.
// It reads files or a cluster, and changes neither. No secret value is in its resources, notes or errors.
package importer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/skeg-dev/skeg/api/v1"
)

// Tool is what has managed a release so far.
type Tool string

// Tools.
const (
	Flux   Tool = "flux"
	ArgoCD Tool = "argocd"
	Legacy Tool = "legacy"
	Helm   Tool = "helm"
)

// Tools lists them all.
func Tools() []Tool { return []Tool{Flux, ArgoCD, Legacy, Helm} }

// Options say what to import.
type Options struct {
	Tools []Tool
	// Namespace limits the import to one namespace, and Names to some resources or releases.
	Namespace string
	Names     []string
	// Checkouts gives the folder in which a git repository is checked out, by its URL.
	Checkouts map[string]string
	// Repositories gives the repository of helm's charts by chart name, and under "" that of all others.
	Repositories map[string]string
	// InlineValues keeps those of helm's stored values in the resource that do not look secret.
	InlineValues bool
	// GitRef is the Flux Helm Operator's --git-default-ref.
	GitRef string
}

// Result is what became of one release.
type Result struct {
	// From names the other tool's resource or release, and Place its file and line.
	From  string `json:"from"`
	Place string `json:"place,omitempty"`
	// Release is nil if there is an Error, or if Skipped says why there is nothing to import.
	Release *v1.HelmRelease `json:"resource,omitempty"`
	Error   string          `json:"error,omitempty"`
	Skipped string          `json:"skipped,omitempty"`
	// NotCarried lists what the resource lacks. Notes are things to do or to know.
	NotCarried []Note `json:"notCarried,omitempty"`
	Notes      []Note `json:"notes,omitempty"`
	// Secrets are those that the resource refers to and that do not exist yet. They must never be printed.
	Secrets []corev1.Secret `json:"-"`
}

// Note is a remark on a field of the other tool's resource, or on all of it.
type Note struct {
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
}

func (n Note) String() string {
	if n.Field == "" {
		return n.Message
	}
	return n.Field + ": " + n.Message
}

type importer struct {
	Options
	source Source
}

// Import converts each release by itself: one that cannot be converted has an Error, and holds up no other.
func Import(ctx context.Context, source Source, options Options) ([]Result, error) {
	im := &importer{Options: options, source: source}
	var results []Result
	var names []string
	for _, tool := range options.Tools {
		found, convert, err := im.find(ctx, tool)
		if err != nil {
			return nil, err
		}
		for _, object := range found {
			if name := object.subject(); len(options.Names) == 0 || slices.Contains(options.Names, name) {
				results = append(results, im.convert(ctx, object, convert)...)
				names = append(names, name)
			}
		}
	}
	var errs []error
	for _, name := range options.Names {
		if !slices.Contains(names, name) {
			errs = append(errs, fmt.Errorf("found nothing named %s to import; check the name and -n", name))
		}
	}
	compare(results)
	return results, errors.Join(append(errs, context.Cause(ctx))...)
}

// converter makes the drafts for one resource or record.
type converter func(context.Context, object) []*draft

func (im *importer) find(ctx context.Context, tool Tool) (found []object, convert converter, err error) {
	switch tool {
	case Flux:
		found, err = im.source.list(ctx, fluxRelease(), im.Namespace, "")
		return found, im.fromFlux, err
	case ArgoCD:
		found, err = im.source.list(ctx, argoApplication(), im.Namespace, "")
		return found, im.fromArgo, err
	case Legacy:
		found, err = im.legacyReleases(ctx)
		return found, im.fromLegacy, err
	case Helm:
		found, err = im.standingRecords(ctx, im.Namespace, im.Names)
		return found, im.fromHelm, err
	}
	return nil, nil, fmt.Errorf("%q is no tool that skeg imports from; use flux, argocd, legacy or helm", tool)
}

func (im *importer) convert(ctx context.Context, origin object, convert converter) []Result {
	if origin.isEncrypted() {
		return []Result{{From: origin.String(), Place: origin.place(), Error: "it is encrypted with SOPS; pipe `sops decrypt` into -f -"}}
	}
	var results []Result
	for _, d := range convert(ctx, origin) {
		results = append(results, d.finish())
	}
	return results
}

// compare finds what shows only among several results.
func compare(results []Result) {
	first := map[v1.Dependency]string{}
	for i, result := range results {
		if result.Release == nil {
			continue
		}
		key := v1.Dependency{Namespace: result.Release.Namespace, Name: result.Release.Name}
		if other, taken := first[key]; taken {
			results[i] = Result{From: result.From, Place: result.Place, Error: fmt.Sprintf(
				"%s becomes the HelmRelease %s/%s too; import them one at a time, or with -k if one patches the other", other, key.Namespace, key.Name)}
			continue
		}
		first[key] = result.title()
	}
	for i, result := range results {
		if result.Release == nil {
			continue
		}
		for _, dependency := range result.Release.Spec.DependsOn {
			if dependency.Namespace == "" {
				dependency.Namespace = result.Release.Namespace
			}
			if first[dependency] == "" {
				results[i].Notes = append(results[i].Notes, Note{"spec.dependsOn", fmt.Sprintf(
					"%s/%s must be a HelmRelease of skeg's too; hand it over first", dependency.Namespace, dependency.Name)})
			}
		}
	}
}
