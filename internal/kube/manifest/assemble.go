package manifest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	helm "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/limit"
	"github.com/skeg-dev/skeg/internal/yamltext"
	"github.com/skeg-dev/skeg/plan"
)

const sourcePrefix = "# Source: "

// Text is a render in the form that Helm stores.
type Text struct {
	Manifest string
	Hooks    []*helm.Hook
}

// Assembler assembles renders. It reads a document only once, however many of them have it. The zero value is ready for use.
type Assembler struct {
	// heads has "" for a document that has none.
	heads map[string]string
}

// Assemble splits rendered templates into hooks and ordinary objects, in Helm's order and byte for byte as Helm does.
func (a *Assembler) Assemble(files map[string]string) (Text, []plan.Finding, error) {
	short, err := a.abridge(files)
	if err != nil {
		return Text{}, nil, err
	}
	hooks, sorted, err := releaseutil.SortManifests(short.files, nil, releaseutil.InstallOrder)
	if err != nil {
		return Text{}, nil, fmt.Errorf("%w (the line counts from the start of the rendered document); fix the template or the values that it prints", err)
	}
	var out strings.Builder
	for _, document := range sorted {
		out.WriteString(Document(document.Name, short.restore(document.Name, document.Content)))
	}
	for _, hook := range hooks {
		hook.Manifest = short.restore(hook.Path, hook.Manifest)
	}
	return Text{Manifest: out.String(), Hooks: hooks}, droppedHooks(short.unrestored), nil
}

// abridged are files with only the heads of their documents. Helm's sorter takes several times
// as long to read a whole one, and sets no limit to what its aliases expand to.
type abridged struct {
	files map[string]string
	// whole holds each document by what stands for it.
	whole map[string]string
	// unrestored counts each file's documents.
	unrestored map[string]int
}

func (a *Assembler) abridge(files map[string]string) (abridged, error) {
	short := abridged{files: map[string]string{}, whole: map[string]string{}, unrestored: map[string]int{}}
	// No document of a chart can pass for a head with this mark.
	mark := rand.Text()
	budget := yamltext.NewBudget(maxParsed)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if strings.HasPrefix(path.Base(name), "_") {
			continue
		}
		var text strings.Builder
		for document := range yamltext.Bodies(files[name]) {
			head, err := a.head(budget, document)
			if err != nil {
				return short, fmt.Errorf("%s: %w", name, err)
			}
			standIn := document
			if head != "" {
				standIn = fmt.Sprintf("%s #%d%s\n", head, len(short.whole), mark)
			}
			text.WriteString("--- " + standIn)
			short.whole[standIn] = document
			short.unrestored[name]++
		}
		short.files[name] = text.String()
	}
	return short, nil
}

// head leaves all errors but those of a limit to Helm's sorter.
func (a *Assembler) head(budget *yamltext.Budget, document string) (string, error) {
	if head, known := a.heads[document]; known {
		return head, nil
	}
	value, _, err := budget.Decode(document)
	if errors.Is(err, limit.ErrExceeded) {
		return "", err
	}
	if a.heads == nil {
		a.heads = map[string]string{}
	}
	a.heads[document] = headOf(value)
	return a.heads[document], nil
}

func (a abridged) restore(file, standIn string) string {
	a.unrestored[file]--
	return a.whole[standIn]
}

// droppedHooks names what Helm's sorter leaves out with only a log line.
func droppedHooks(dropped map[string]int) []plan.Finding {
	var findings []plan.Finding
	for _, name := range slices.Sorted(maps.Keys(dropped)) {
		if dropped[name] > 0 {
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
