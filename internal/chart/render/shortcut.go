package render

import (
	"maps"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
)

// shortcut spares later passes the files that cannot differ from the first. Most of a pass goes into parsing templates,
// and in many charts only a test pod's name is random. A file cannot differ if it called none of the pass's functions,
// and no template can change what another sees.
type shortcut struct {
	// chart has only the files that may differ, and those that may define templates.
	chart *chart.Chart
	first map[string]string
}

var (
	usesTemplate  = regexp.MustCompile(`\b(?:include|template)\b(?:\s+"([^"\\]*)")?`)
	stateChangers = []string{"set", "unset", "merge", "mustMerge", "mergeOverwrite", "mustMergeOverwrite", "sortAlpha", "tpl"}
)

func changesState(function string) bool { return slices.Contains(stateChangers, function) }

// noteCallers makes funcs record the files from which they are called.
func noteCallers(funcs template.FuncMap, pass *stablevalues.Pass) map[string]bool {
	callers := map[string]bool{}
	for name, function := range funcs {
		if name == stablevalues.EnterFunc || name == stablevalues.LeaveFunc {
			continue
		}
		inner := reflect.ValueOf(function)
		funcs[name] = reflect.MakeFunc(inner.Type(), func(args []reflect.Value) []reflect.Value {
			if callers[pass.File()] = true; inner.Type().IsVariadic() {
				return inner.CallSlice(args)
			}
			return inner.Call(args)
		}).Interface()
	}
	return callers
}

// newShortcut returns nil if it cannot be sure.
func newShortcut(instrumented *chart.Chart, first map[string]string, callers map[string]bool) *shortcut {
	for caller := range callers {
		if _, isFile := first[caller]; !isFile {
			return nil
		}
	}
	sure := true
	short := mapTemplates(instrumented, instrumented.Name(), func(name string, file *common.File) *common.File {
		text := string(file.Data)
		// Such a file does not announce itself, so its calls would count as another's.
		sure = sure && !strings.HasSuffix(text, "{")
		mayDefine := strings.Contains(text, "define") || strings.Contains(text, "block")
		if !callers[name] && !mayDefine && !strings.HasPrefix(path.Base(name), "_") {
			return nil
		}
		actions, _ := scanActions(text)
		sure = sure && !slices.ContainsFunc(actions, func(a action) bool { return a.reaches && mayUseAFile(text[a.start:a.end]) })
		return file
	})
	if !sure {
		return nil
	}
	return &shortcut{chart: short, first: maps.Clone(first)}
}

// mayUseAFile reports whether an action includes anything but a defined template, named outright.
func mayUseAFile(action string) bool {
	return slices.ContainsFunc(usesTemplate.FindAllStringSubmatch(action, -1), func(use []string) bool {
		return use[1] == "" || strings.Contains(use[1], "/templates/")
	})
}

func (s *shortcut) complete(files map[string]string) map[string]string {
	all := maps.Clone(s.first)
	maps.Copy(all, files)
	return all
}
