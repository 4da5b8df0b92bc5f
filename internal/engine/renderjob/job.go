// Package renderjob is all of a plan that opens the chart: merging values, templates, patches, sorting, and tracing secrets.
// A job may run in a child process, so it has no cluster client and reaches the cluster only through questions.
package renderjob

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/skeg-dev/skeg/internal/chart/patch"
	"github.com/skeg-dev/skeg/internal/chart/render"
	"github.com/skeg-dev/skeg/internal/chart/source"
	"github.com/skeg-dev/skeg/internal/chart/values"
	"github.com/skeg-dev/skeg/internal/isolate"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/limit"
	"github.com/skeg-dev/skeg/internal/redact"
	"github.com/skeg-dev/skeg/internal/yamltext"
	"github.com/skeg-dev/skeg/plan"
)

// Limits on what a render hands back, since planning works on it in a process that cannot be killed.
const (
	maxRenderedText   = 32 << 20
	maxRenderedValues = 64 << 20
	maxNotes          = 1 << 20
	maxSecrets        = 50_000
	// No record holds a chart of this size, so it need not travel.
	maxRecordedChart = 16 << 20
)

// Job is the input of one render. It can be serialised.
type Job struct {
	Layers values.Portable
	// Input gets its Values from Layers.
	Input   render.Input
	Patches patch.Spec
	// PreviousSecretPaths are those of Input.Previous.Values.
	PreviousSecretPaths []string
	// Offline says that there is no cluster to look anything up in.
	Offline bool
	// ValuesOnly stops before the templates.
	ValuesOnly bool
	// Baseline, if set, asks only whether the output is the same as with it.
	Baseline *Baseline
}

// Baseline is what an earlier revision was rendered with.
type Baseline struct {
	Values       map[string]any
	Capabilities render.Capabilities
}

// Fault says what a failed job is blamed on. An error's own type does not survive the way from a child process.
type Fault int

// Faults.
const (
	FaultSpec Fault = iota + 1
	FaultValues
	FaultTemplates
)

// IsSpecError reports whether an error is a mistake in the HelmRelease itself.
func IsSpecError(err error) bool {
	return errors.Is(err, source.ErrInvalid) || errors.Is(err, values.ErrInvalid) || errors.Is(err, patch.ErrInvalid)
}

// Result is what comes of a Job. After a failure it has only Fault, Trace and Output.Secrets.
type Result struct {
	Fault Fault

	Values        map[string]any
	SecretPaths   []string
	ValueChanges  []plan.Value
	ValueFindings []plan.Finding

	Same bool
	// Trace is what secrets became in the output, or in the error.
	Trace redact.Trace

	// Output is without its files, which became Text and Alternate.
	Output    render.Output
	Text      manifest.Text
	Alternate *manifest.Text
	// CRDInstallHooks were cut out of the chart of a release that came from Tiller.
	CRDInstallHooks []manifest.Object
	// Capabilities is nil if the chart cannot depend on them.
	Capabilities *render.Capabilities
}

// Question is a lookup, or else the text of crds/, which is answered with the capabilities that follow from it.
type Question struct {
	APIVersion, Kind, Namespace, Name string
	CRDs                              string
}

// Lookup answers a question that is a lookup.
func (q Question) Lookup(ctx context.Context, lookup render.Lookup) (Answer, error) {
	object, err := lookup(ctx, q.APIVersion, q.Kind, q.Namespace, q.Name)
	return Answer{Object: object}, err
}

// Answer is the answer to a [Question].
type Answer struct {
	Object       map[string]any
	Capabilities render.Capabilities
}

type askFunc = func(Question) (Answer, error)

// Task returns the function that does a job, in this process or in a child.
func Task() isolate.Task[Job, *Result, Question, Answer] {
	return func(ctx context.Context, job Job, ask askFunc) (*Result, error) {
		result := &Result{}
		fault := FaultValues
		merged, err := job.merge(result)
		if err == nil && !job.ValuesOnly {
			fault = FaultTemplates
			lookups := &lookupLog{ask: ask}
			err = job.render(ctx, result, ask, lookups.lookup)
			result.Trace = (&tracing{job: &job, values: merged, lookups: lookups}).run(ctx, result, err)
		}
		if IsSpecError(err) {
			fault = FaultSpec
		}
		if err != nil {
			result = &Result{Fault: fault, Trace: result.Trace, Output: render.Output{Secrets: result.Output.Secrets}}
		}
		return result, yamltext.MarkLimit(err)
	}
}

func (j *Job) merge(result *Result) (*values.Merged, error) {
	merged, err := j.Layers.Merge(j.Input.Files)
	if err != nil {
		return nil, err
	}
	if j.ValuesOnly {
		_, err := merged.Explain("", false)
		return merged, err
	}
	j.Input.Values = merged.Values
	if j.Baseline != nil {
		return merged, nil
	}
	result.Values = merged.Values
	result.SecretPaths = merged.SecretPaths
	result.ValueFindings = merged.Findings
	if j.Input.Previous != nil {
		result.ValueChanges = merged.Changes(j.Input.Previous.Values, j.PreviousSecretPaths)
	}
	return merged, nil
}

func (j *Job) render(ctx context.Context, result *Result, ask askFunc, lookup render.Lookup) (err error) {
	if j.Offline {
		lookup = nil
	}
	if j.Baseline != nil {
		then := j.Input
		then.Values = j.Baseline.Values
		then.Capabilities = j.Baseline.Capabilities
		result.Same, err = render.Same(ctx, then, j.Input, lookup)
		return err
	}
	if err := j.announceCRDs(ask); err != nil {
		return err
	}
	output, err := render.Render(ctx, j.Input, lookup)
	if err != nil {
		return err
	}
	if len(output.Secrets) > maxSecrets {
		return limit.Errorf("the chart generates or looks up more than %d secret values, which is the limit; look up single Secrets", maxSecrets)
	}
	result.Output = *output
	result.Capabilities = capabilitiesSeen(j.Input)
	result.Output.Files = nil
	result.Output.Alternate = nil
	result.Output.Chart = recordable(output.Chart)
	return j.assemble(result, output)
}

func (j *Job) announceCRDs(ask askFunc) error {
	files, err := render.CRDs(j.Input.Files, j.Input.Values)
	if err != nil || len(files) == 0 {
		return err
	}
	var text strings.Builder
	for _, file := range files {
		text.WriteString(manifest.Document(file.Name, string(file.Data)))
	}
	answer, err := ask(Question{CRDs: text.String()})
	j.Input.Capabilities = answer.Capabilities
	return err
}

// assemble patches and sorts the rendered templates.
func (j *Job) assemble(result *Result, output *render.Output) error {
	if err := checkOutputSize(output); err != nil {
		return err
	}
	files := output.Files
	alternate := output.Alternate
	if j.Input.Release.TillerTime != 0 {
		files, result.CRDInstallHooks = cutCRDInstallHooks(files)
		alternate, _ = cutCRDInstallHooks(alternate)
	}
	assembler := &manifest.Assembler{}
	text, findings, err := j.patchAndSort(assembler, files)
	if err != nil {
		return err
	}
	result.Text = text
	result.Output.Findings = slices.Concat(output.Findings, findings)
	if alternate != nil {
		if text, _, err := j.patchAndSort(assembler, alternate); err == nil {
			result.Alternate = &text
		}
	}
	budget := yamltext.NewBudget(maxRenderedValues)
	if err := budget.Weigh([]any{result.Values, output.Chart.Values}); err != nil {
		return fmt.Errorf("the values of chart %s: %w", output.Chart.Name(), err)
	}
	for _, hook := range result.CRDInstallHooks {
		if err := budget.Weigh(hook.Object); err != nil {
			return fmt.Errorf("%s: %w", hook.Source, err)
		}
	}
	return nil
}

func (j *Job) patchAndSort(assembler *manifest.Assembler, files map[string]string) (manifest.Text, []plan.Finding, error) {
	files, unmatched, err := patch.Apply(files, j.Patches)
	if err != nil {
		return manifest.Text{}, nil, err
	}
	text, dropped, err := assembler.Assemble(files)
	return text, slices.Concat(unmatched, dropped), err
}

func checkOutputSize(output *render.Output) error {
	if len(output.Notes) > maxNotes {
		return limit.Errorf("NOTES.txt prints more than %d MiB, which is the limit; shorten it", maxNotes>>20)
	}
	size := 0
	largest := ""
	for name, text := range output.Files {
		if size += len(text); len(text) > len(output.Files[largest]) {
			largest = name
		}
	}
	if size > maxRenderedText {
		return limit.Errorf("the templates print more than %d MiB, which is the limit, and %s prints the most; split the release",
			maxRenderedText>>20, largest)
	}
	return nil
}

// recordable leaves out of a huge chart what storing the record would drop anyway.
func recordable(full *chart.Chart) *chart.Chart {
	size := func(files []*common.File) (sum int) {
		for _, file := range files {
			sum += len(file.Data)
		}
		return sum
	}
	lean := *full
	if size(lean.Files) > maxRecordedChart {
		lean.Files = nil
	}
	if size(lean.Templates)+len(lean.Schema) > maxRecordedChart {
		lean.Files = nil
		lean.Templates = nil
		lean.Schema = nil
	}
	return &lean
}

// capabilitiesSeen spares a chart that never names .Capabilities a render whenever a CRD comes or goes.
// Values count too, since a chart may pass them to tpl.
func capabilitiesSeen(input render.Input) *render.Capabilities {
	name := []byte("Capabilities")
	encoded, _ := json.Marshal(input.Values)
	if bytes.Contains(encoded, name) || slices.ContainsFunc(input.Files, func(file *archive.BufferedFile) bool {
		return bytes.Contains(file.Data, name) || strings.HasSuffix(file.Name, ".tgz")
	}) {
		return &input.Capabilities
	}
	return nil
}
