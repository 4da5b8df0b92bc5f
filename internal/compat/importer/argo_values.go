package importer

import (
	"math"
	"os"
	"path"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/strvals"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/skeg-dev/skeg/internal/yamltext"
)

// argoValues keeps Argo CD's order: files, inline values, parameters, file parameters.
func (d *draft) argoValues(spec, source node) {
	helm := source.at("helm")
	text := helm.at("values")
	if object := helm.at("valuesObject"); object.isSet() {
		text.take()
		d.values = runtime.DeepCopyJSON(object.fields())
	} else {
		d.values = d.parseValues(text.String(), []byte(text.text()))
	}
	var files []valuesFile
	optional := helm.at("ignoreMissingValueFiles").isTrue()
	for _, item := range helm.at("valueFiles").items() {
		file := d.argoFile(spec, source, item)
		file.optional = optional
		// The chart's defaults lie under everything as it is.
		if len(files) > 0 || file.inChart != valuesKey {
			files = append(files, file)
		}
	}
	for _, parameter := range helm.at("fileParameters").items() {
		file := d.argoFile(spec, source, parameter.at("path"))
		file.target = parameter.at("name").required()
		files = append(files, file)
	}
	d.addFiles(files, false)
	// --set-string is applied after --set.
	for _, asText := range []bool{false, true} {
		for _, parameter := range helm.at("parameters").items() {
			if parameter.at("forceString").isTrue() == asText {
				d.argoParameter(spec, source, parameter)
			}
		}
	}
}

func (d *draft) argoFile(spec, source, item node) valuesFile {
	name := item.required()
	for _, other := range argoSources(spec) {
		if rest, ok := strings.CutPrefix(name, "$"+other.at("ref").text()+"/"); ok {
			rest := d.argoExpand(spec, source, item, rest)
			address := other.at("repoURL").text()
			if sameRepository(address, d.spec.Chart.Git) && other.at("targetRevision").text() == source.at("targetRevision").text() {
				return d.locateFile(item.String(), rest)
			}
			return valuesFile{field: item.String(), repository: address, path: path.Join(".", rest)}
		}
	}
	name = d.argoExpand(spec, source, item, name)
	switch {
	case strings.Contains(name, "://"):
		return valuesFile{field: item.String(), path: name}
	case !strings.HasPrefix(name, "/"):
		name = path.Join(d.spec.Chart.Path, name)
	}
	return d.locateFile(item.String(), name)
}

// argoExpand fills in Argo CD's build environment. As there, an unknown variable is empty.
func (d *draft) argoExpand(spec, source, field node, text string) string {
	fixed := map[string]string{
		"$": "$", "ARGOCD_APP_NAME": d.origin.GetName(), "ARGOCD_APP_NAMESPACE": spec.at("destination.namespace").text(),
		"ARGOCD_APP_PROJECT_NAME": spec.at("project").text(), "ARGOCD_APP_SOURCE_PATH": source.at("path").text(),
		"ARGOCD_APP_SOURCE_REPO_URL": source.at("repoURL").text(), "ARGOCD_APP_SOURCE_TARGET_REVISION": source.at("targetRevision").text(),
	}
	return os.Expand(text, func(name string) string {
		switch name {
		case "ARGOCD_APP_REVISION", "ARGOCD_APP_REVISION_SHORT", "ARGOCD_APP_REVISION_SHORT_8", "KUBE_VERSION", "KUBE_API_VERSIONS":
			d.hold(field.String(), "skeg has no $%s; write its value in its place", name)
			return "$" + name
		}
		return fixed[name]
	})
}

func (d *draft) argoParameter(spec, source, parameter node) {
	name := parameter.at("name").required()
	field := parameter.at("value")
	value := d.argoExpand(spec, source, field, field.text())
	parse := strvals.ParseInto
	if parameter.at("forceString").isTrue() {
		parse = strvals.ParseIntoString
	} else if number, err := strconv.ParseInt(value, 10, 64); err == nil && math.Abs(float64(number)) >= exponentFrom {
		// From a resource, a template would print it as 1e+06.
		parse = strvals.ParseIntoString
		d.note(field.String(), "the number is now text, which keeps its digits; check in the plan that the chart takes it so")
	}
	if !strings.HasPrefix(value, "{") || !strings.HasSuffix(value, "}") {
		value = strings.ReplaceAll(strings.ReplaceAll(value, `\,`, ","), ",", `\,`)
	}
	if d.values == nil {
		d.values = map[string]any{}
	}
	if target, err := yamltext.ParsePath(name); err == nil && len(d.spec.ValuesFrom) > 0 {
		for i, step := range target {
			if _, inline := target[:i].Lookup(d.values); step.InList && !inline {
				d.hold(parameter.String(), "it may edit a list from a values file, which it now replaces; write the whole list in spec.values")
				break
			}
		}
	}
	// The parser's error quotes the value.
	if name != "" && parse(name+"="+value, d.values) != nil {
		parameter.fail("helm's --set does not take it; check its name, and the braces and backslashes in its value")
	}
}
