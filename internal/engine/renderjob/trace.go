package renderjob

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/skeg-dev/skeg/internal/chart/render"
	"github.com/skeg-dev/skeg/internal/chart/source/chartfs"
	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
	"github.com/skeg-dev/skeg/internal/chart/values"
	"github.com/skeg-dev/skeg/internal/engine/traceinput"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/limit"
	"github.com/skeg-dev/skeg/internal/redact"
)

// tracing finds out what secrets became in a finished render, by rendering again with stand-ins for them.
type tracing struct {
	job     *Job
	values  *values.Merged
	lookups *lookupLog
	// switches says that there are booleans or zeros among the secret values.
	switches bool
}

// run traces the result, or the error if the render failed. It renders nothing if no secret went in.
func (t *tracing) run(ctx context.Context, result *Result, failure error) redact.Trace {
	_, namesOnly := errors.AsType[*stablevalues.NoMatchError](failure)
	if namesOnly || errors.Is(failure, limit.ErrExceeded) || failure == nil && (t.job.Offline || t.job.Baseline != nil) {
		return redact.Trace{}
	}
	var given []any
	publicValues := t.values.MapSecrets(func(secret any) any {
		given = append(given, secret)
		return nil
	})
	secrets := slices.Concat(values.Texts(given), t.lookups.secrets(), result.Output.Secrets)
	t.switches = redact.HasSwitch(given)
	if len(secrets) == 0 && !t.switches && failure == nil {
		return redact.Trace{}
	}
	// A chart that cannot be loaded has no words, and the render's error says why.
	loaded, _ := chartfs.Build(t.job.Input.Files)
	if len(secrets) == 0 && failure != nil && !namesGenerator(loaded) {
		return redact.Trace{}
	}
	tracer := &redact.Tracer{Public: t.vocabulary(loaded, publicValues), Secrets: secrets}
	parser := &manifest.Parser{ClusterWide: func(schema.GroupKind) bool { return false }}
	var contents *manifest.Contents
	if failure == nil {
		contents, failure = parser.Contents(manifest.Release{}, result.Text)
	}
	if failure != nil {
		t.traceError(ctx, tracer, failure, parser)
	} else {
		t.traceOutput(ctx, tracer, contents, &result.Output, parser)
	}
	return tracer.Trace()
}

func (t *tracing) traceError(ctx context.Context, tracer *redact.Tracer, failure error, parser *manifest.Parser) {
	var other string
	if _, err := t.renderWith(ctx, redact.StandIns{}, t.job.Input.Held, parser); err != nil {
		other = err.Error()
	}
	tracer.Message(failure.Error(), other)
}

func (t *tracing) traceOutput(
	ctx context.Context, tracer *redact.Tracer, contents *manifest.Contents, output *render.Output, parser *manifest.Parser,
) {
	tracer.Public.Add(drawnNames(contents, output.Secrets, t.lookups.secrets())...)
	actual := traceinput.Documents(contents, output.Notes)
	if t.switches {
		// If the chart refuses, any boolean may be a secret one.
		other, _ := t.renderWith(ctx, redact.StandIns{Switches: true}, output.Held, parser)
		tracer.CompareSwitches(actual, other)
	}
	if len(tracer.Secrets) == 0 {
		return
	}
	if other, err := t.renderWith(ctx, redact.StandIns{}, output.Held, parser); err == nil {
		tracer.Compare(actual, other)
		return
	}
	// The chart insists on something in a secret. Gentler stand-ins leave some of it in place, so not all that it reaches differs.
	if other, err := t.renderWith(ctx, redact.StandIns{Keep: tracer.Public}, output.Held, parser); err == nil {
		tracer.Compare(actual, other)
	}
	tracer.Guess(actual)
}

func (t *tracing) renderWith(
	ctx context.Context, standIns redact.StandIns, held stablevalues.Table, parser *manifest.Parser,
) ([]redact.Document, error) {
	input := t.job.Input
	input.Values = t.values.MapSecrets(standIns.For)
	input.Held = held
	output, err := render.WithStandIns(ctx, input, t.lookups.replay(standIns))
	if err != nil {
		return nil, err
	}
	if input.Release.TillerTime != 0 {
		output.Files, _ = cutCRDInstallHooks(output.Files)
	}
	text, _, err := t.job.patchAndSort(&manifest.Assembler{}, output.Files)
	if err != nil {
		return nil, err
	}
	contents, err := parser.Again().Contents(manifest.Release{}, text)
	if err != nil {
		return nil, err
	}
	return traceinput.Documents(contents, output.Notes), nil
}

// vocabulary returns the words of all that went into the render and is no secret.
func (t *tracing) vocabulary(loaded *chart.Chart, publicValues map[string]any) redact.Vocabulary {
	input := t.job.Input
	public := traceinput.ChartWords(loaded)
	public.Add(input.Release.Name, input.Release.Namespace, input.Capabilities.KubeVersion)
	public.AddValues([]any{publicValues, t.lookups.public()})
	public.AddJSON(t.job.Patches)
	return public
}

var alphanumericRun = regexp.MustCompile(`[A-Za-z0-9]+`)

// namesGenerator stands in for the list of generated values, which a failed render does not give.
func namesGenerator(c *chart.Chart) (found bool) {
	traceinput.EachChart(c, func(c *chart.Chart) {
		for _, file := range c.Templates {
			found = found || slices.ContainsFunc(alphanumericRun.FindAllString(string(file.Data), -1), stablevalues.IsGenerator)
		}
	})
	return found
}

// drawnNames returns the random words in the names of objects, which are there to be unique and not to be secret.
func drawnNames(contents *manifest.Contents, secrets, lookedUp []string) (names []string) {
	read := sets.New(lookedUp...)
	drawn := strings.ToLower(strings.Join(slices.DeleteFunc(slices.Clone(secrets), read.Has), "\x00"))
	for _, object := range contents.All() {
		for _, word := range alphanumericRun.FindAllString(object.GetName(), -1) {
			if strings.Contains(drawn, word) {
				names = append(names, word)
			}
		}
	}
	return names
}
