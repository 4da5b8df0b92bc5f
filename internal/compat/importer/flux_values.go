package importer

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/strvals"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/yamltext"
)

func (d *draft) fluxValuesFrom(ctx context.Context, references []node) {
	for i, reference := range references {
		reference.at("kind").required()
		kind := reference.at("kind").choice("Secret", "ConfigMap")
		key := &v1.KeyReference{Name: reference.at("name").required(), Key: reference.at("valuesKey").text()}
		layer := v1.ValuesReference{TargetPath: reference.at("targetPath").text(), Optional: reference.at("optional").isTrue()}
		if kind == "Secret" {
			layer.SecretKeyRef = key
		} else {
			layer.ConfigMapKeyRef = key
		}
		literal := reference.at("literal").isTrue()
		if layer.TargetPath != "" {
			target, err := yamltext.ParsePath(layer.TargetPath)
			if err != nil {
				reference.at("targetPath").fail("%v", err)
				continue
			}
			_, inline := target.Lookup(d.values)
			if inline && len(target) == 1 {
				d.note(reference.String(), "it is left out, because Flux lets an inline value at the top level win over it")
				continue
			}
			if (inline && i > 0) || slices.ContainsFunc(references[i+1:], func(later node) bool { return later.at("targetPath").text() == "" }) {
				d.note(reference.String(), "a targetPath wins over all other values in skeg, and not always in Flux; check it in the plan")
			}
			if !literal && d.copyIfParsed(ctx, reference.String(), kind, key, target) {
				continue
			}
		}
		d.spec.ValuesFrom = append(d.spec.ValuesFrom, layer)
	}
}

// copyIfParsed deals with an entry that Flux does not take as it stands, and reports whether it has.
// Flux reads the entry as the argument of --set, whereas skeg passes its bytes on as text.
func (d *draft) copyIfParsed(ctx context.Context, field, kind string, key *v1.KeyReference, target yamltext.Path) bool {
	entries, err := d.readEntries(ctx, kind, d.release.Namespace, key.Name)
	entry, exists := entries[cmp.Or(key.Key, valuesKey)]
	if err != nil || !exists {
		d.note(field, "the entry could not be read; skeg passes it on as text, whereas Flux strips quotes and reads numbers, booleans, commas and braces")
		return false
	}
	text := string(entry)
	parse := strvals.ParseInto
	for _, quote := range []string{`'`, `"`} {
		if strings.HasPrefix(string(entry), quote) && strings.HasSuffix(string(entry), quote) {
			text = strings.Trim(text, `'"`)
			parse = strvals.ParseIntoString
		}
	}
	values := map[string]any{}
	if d.values != nil {
		values = runtime.DeepCopyJSON(d.values)
	}
	if parse(target.String()+"="+text, values) != nil {
		d.note(field, "Flux cannot parse the entry, and skeg passes it on as text")
		return false
	}
	if parsed, _ := target.Lookup(values); parsed == any(string(entry)) {
		return false
	}
	// The text after a comma would become more keys, and keys are printed.
	if strings.Contains(text, "=") && strings.Contains(strings.ReplaceAll(text, `\,`, ""), ",") {
		d.hold(field, "Flux cuts the entry at a comma, and skeg passes all of it on; put what the chart should get in a values document")
		return false
	}
	d.values = values
	d.guard.paths = append(d.guard.paths, target)
	d.lose(field, "Flux does not take the entry as plain text, so its meaning is copied, and no longer follows %s %s; to follow it again, make the entry a values document", kind, key.Name)
	return true
}
