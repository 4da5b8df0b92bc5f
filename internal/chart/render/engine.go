package render

import (
	"cmp"
	"context"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/engine"

	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
	"github.com/skeg-dev/skeg/internal/redact"
)

// templates is a chart with its values, ready to be run any number of times.
type templates struct {
	chart *chart.Chart
	calls calls
	// instrumented is nil until the chart is known to call a function whose result is held.
	instrumented *chart.Chart
	values       map[string]any
	release      Release
	capabilities *common.Capabilities
	cluster      *lookups
	// unused is a merge of the values that no template has had the chance to change.
	unused     common.Values
	usedLookup bool
	// ran says that a pass has succeeded, after which there may be a shortcut.
	ran      bool
	shortcut *shortcut
}

func loadTemplates(in Input, cluster *lookups) (*templates, error) {
	loaded, err := loadChart(in.Files, in.Values)
	if err != nil {
		return nil, err
	}
	t := &templates{chart: loaded, values: in.Values, release: in.Release, cluster: cluster}
	if t.capabilities, err = in.Capabilities.forChart(loaded); err != nil {
		return nil, err
	}
	if t.unused, err = t.mergeValues(); err != nil {
		return nil, err
	}
	if t.calls = callsOf(loaded); t.calls.generator || t.calls.mapOrder {
		t.instrumented = instrumentChart(loaded, loaded.Name())
	}
	return t, nil
}

func (t *templates) mergeValues() (common.Values, error) {
	options := common.ReleaseOptions{
		Name: t.release.Name, Namespace: t.release.Namespace, Revision: t.release.Revision,
		IsUpgrade: t.release.IsUpgrade, IsInstall: !t.release.IsUpgrade,
	}
	const skipSchema = true // Helm's check follows a $ref to any file or URL.
	top, err := util.ToRenderValuesWithSchemaValidation(t.chart, redact.Veil(t.values), options, t.capabilities, skipSchema)
	if err != nil {
		return nil, valuesError(t.chart, err)
	}
	values, _ := top["Values"].(common.Values)
	redact.Unveil(values)
	t.keepTillersObjects(top)
	return top, nil
}

func (t *templates) validate() error {
	values, _ := t.unused["Values"].(common.Values)
	return validateValues(t.chart, values)
}

// run is one pass. A generator that only tpl reaches, from values or files, shows no sooner than here.
func (t *templates) run(ctx context.Context, pass *stablevalues.Pass) (map[string]string, error) {
	files, err := t.execute(ctx, pass)
	if err != nil || t.instrumented != nil || !pass.CalledGenerator() {
		return files, err
	}
	t.instrumented = instrumentChart(t.chart, t.chart.Name())
	pass.Restart()
	return t.execute(ctx, pass)
}

func (t *templates) execute(ctx context.Context, pass *stablevalues.Pass) (files map[string]string, err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	top := t.unused
	if t.unused = nil; top == nil {
		if top, err = t.mergeValues(); err != nil {
			return nil, err
		}
	}
	var lookupErr error
	funcs := pass.Funcs()
	t.keepTillersFuncs(funcs)
	funcs["lookup"] = func(apiVersion, kind, namespace, name string) (map[string]any, error) {
		t.usedLookup = true
		var object map[string]any
		if object, lookupErr = t.cluster.get(ctx, lookupKey{apiVersion, kind, namespace, name}); t.cluster.lookup != nil {
			pass.NoteLookup(kind, namespace, name, object)
		}
		return copyObject(object), lookupErr
	}
	source := cmp.Or(t.instrumented, t.chart)
	var callers map[string]bool
	if t.shortcut != nil {
		source = t.shortcut.chart
	} else if !t.ran && t.instrumented != nil && !t.calls.stateChanger {
		callers = noteCallers(funcs, pass)
	}
	if files, err = (engine.Engine{CustomTemplateFuncs: funcs}).RenderWithContext(ctx, source, top); err != nil {
		return nil, &templateError{message: "render templates: " + truePositions(err.Error(), source), cause: lookupErr}
	}
	if t.shortcut != nil {
		return t.shortcut.complete(files), nil
	}
	if t.ran = true; callers != nil && pass.CalledGenerator() {
		t.shortcut = newShortcut(source, files, callers)
	}
	return files, nil
}

// templateError keeps a failed lookup's error, which Helm's engine turns into text.
type templateError struct {
	message string
	cause   error
}

func (e *templateError) Error() string { return e.message }
func (e *templateError) Unwrap() error { return e.cause }
