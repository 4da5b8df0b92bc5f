package manifest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	helm "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/plan"
)

const sourcePrefix = "# Source: "

// Text is a render in the form that Helm stores.
type Text struct {
	Manifest string
	Hooks    []*helm.Hook
}

// Assemble splits rendered templates into hooks and ordinary objects, in Helm's order and byte for byte as Helm does.
func Assemble(files map[string]string) (Text, []plan.Finding, error) {
	hooks, documents, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	if err != nil {
		return Text{}, nil, fmt.Errorf("%w (the line counts from the start of the rendered document); fix the template or the values that it prints", err)
	}
	var out strings.Builder
	kept := map[string]int{}
	for _, document := range documents {
		out.WriteString(Document(document.Name, document.Content))
		kept[document.Name]++
	}
	for _, hook := range hooks {
		kept[hook.Path]++
	}
	return Text{Manifest: out.String(), Hooks: hooks}, droppedHooks(files, kept), nil
}

// droppedHooks finds what Helm's sorter leaves out with only a log line.
func droppedHooks(files map[string]string, kept map[string]int) []plan.Finding {
	var findings []plan.Finding
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if strings.Contains(files[name], helm.HookAnnotation) && len(releaseutil.SplitManifests(files[name])) > kept[name] {
			findings = append(findings, finding.Warning(finding.UnknownHook, "",
				name+" has an object whose helm.sh/hook annotation names an unknown event; like Helm, skeg leaves it out",
				"Use one of Helm's hook events. CRDs marked crd-install belong in crds/."))
		}
	}
	return findings
}

// Document formats one document of a manifest.
func Document(source, content string) string {
	return "---\n" + sourcePrefix + source + "\n" + content + "\n"
}

// String returns the manifest followed by the hooks, as `helm template` prints them.
func (t Text) String() string {
	var out strings.Builder
	out.WriteString(t.Manifest)
	for _, hook := range t.Hooks {
		out.WriteString(Document(hook.Path, hook.Manifest))
	}
	return out.String()
}
