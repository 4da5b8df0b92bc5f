package render

import (
	"context"
	"path"
	"reflect"
	"strings"
	"text/template"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/engine"
)

// Render renders the chart.
func Render(ctx context.Context, in Input, lookup Lookup) (*Output, error) {
	loaded, err := loadChart(in.Files, in.Values)
	if err != nil {
		return nil, err
	}
	capabilities, err := in.Capabilities.forChart(loaded)
	if err != nil {
		return nil, err
	}
	r := in.Release
	top, err := util.ToRenderValuesWithSchemaValidation(loaded, in.Values, common.ReleaseOptions{Name: r.Name, Namespace: r.Namespace, Revision: r.Revision, IsUpgrade: r.IsUpgrade, IsInstall: !r.IsUpgrade}, capabilities, true)
	if err != nil {
		return nil, valuesError(loaded, err)
	}
	if err := validateValues(loaded, top["Values"].(common.Values)); err != nil {
		return nil, err
	}
	out := &Output{Chart: loaded}
	cluster := newLookups(lookup)
	out.Files, err = engine.Engine{CustomTemplateFuncs: template.FuncMap{"lookup": func(a, k, ns, n string) (map[string]any, error) {
		out.UsedLookup = true
		object, err := cluster.get(ctx, lookupKey{a, k, ns, n})
		return copyObject(object), err
	}}}.RenderWithContext(ctx, loaded, top)
	if err != nil {
		return nil, err
	}
	out.Notes = out.Files[path.Join(loaded.Name(), "templates", "NOTES.txt")]
	for name := range out.Files {
		if strings.HasSuffix(name, "NOTES.txt") {
			delete(out.Files, name)
		}
	}
	return out, nil
}

// Same reports whether a and b give the same objects and hooks.
func Same(ctx context.Context, a, b Input, lookup Lookup) (bool, error) {
	first, err := Render(ctx, a, lookup)
	if err != nil {
		return false, err
	}
	second, err := Render(ctx, b, lookup)
	if err != nil {
		return false, err
	}
	return reflect.DeepEqual(first.Files, second.Files), nil
}
