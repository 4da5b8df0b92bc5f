package input

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"

	"k8s.io/kube-openapi/pkg/validation/spec"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/yamltext"
)

// BundleFormat is the value of "format" in a bundle file.
const BundleFormat = "skeg-bundle"

const bundleKind = "Bundle"

// BundleFile is a bundle file, not yet checked.
type BundleFile struct {
	Name string
	Data []byte
}

// BundleDocument is the document of kind Bundle in a bundle's folder.
type BundleDocument struct {
	Name string
	// Spec is JSON that has the right fields and types.
	Spec []byte
	// Place gives the file and line of a path under spec.
	Place func(yamltext.Path) string
}

// Layer is values that a bundle adds to a release: a map, or the secret Text at TargetPath.
type Layer struct {
	Source           string
	Values           map[string]any
	TargetPath, Text string
}

// Bundled is what a bundle adds to one of its releases.
type Bundled struct {
	// Files holds what fileRef may read.
	Files  map[string][]byte
	Layers []Layer
	// Missing names the secret inputs for which Layers has only a placeholder.
	Missing []string
}

var bundleMark = regexp.MustCompile(`"format"\s*:\s*"` + BundleFormat + `"`)

// IsBundleFile also knows one that is damaged, so that it is refused as such.
func IsBundleFile(data []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(data, "\uFEFF \t\r\n"), []byte("{")) && bundleMark.Match(data)
}

// meantAsBundle also accepts near misses, so that a typing mistake cannot drop a bundle's profiles and secret inputs.
func (o object) meantAsBundle() bool {
	_, kindNear := yamltext.Nearest(o.text("kind"), []string{bundleKind}, 2)
	_, groupNear := yamltext.Nearest(o.text("apiVersion"), []string{v1.GroupVersion.String(), v1.GroupVersion.Group, ""}, 3)
	_, hasProfiles := pathOf("spec", "profiles").Lookup(o.fields())
	_, hasSecrets := pathOf("spec", "secretInputs").Lookup(o.fields())
	// Any two signs are enough. A HelmRelease with such a field is told that it is unknown there.
	shaped := (hasProfiles || hasSecrets) && o.text("kind") != v1.Kind
	return (kindNear && groupNear) || (shaped && (kindNear || (groupNear && o.text("apiVersion") != "")))
}

func (l *loader) addBundle(o object) {
	if !l.opts.BundleSource {
		l.reject(o, nil, "this is the source of a bundle; make its file with `skeg bundle -f %s --out FILE`, and give that to -f", o.dir)
		return
	}
	if first := l.set.BundleDocument; first != nil {
		l.reject(o, nil, "a folder has one Bundle, and the first is at %s", first.Place(nil))
		return
	}
	c := checker{schema: &kindSchema{root: bundleSchema()}}
	c.checkFields(o.fields())
	l.rejectAll(o, c.problems)
	specJSON, err := json.Marshal(o.fields()["spec"])
	if err != nil {
		l.reject(o, nil, "read Bundle: %v", err)
	}
	l.set.BundleDocument = &BundleDocument{
		Name: o.text("metadata", "name"), Spec: specJSON,
		Place: func(path yamltext.Path) string { return o.place(slices.Concat(pathOf("spec"), path)) },
	}
	for _, s := range o.surprises() {
		// Outside a profile's values, the schema has confirmed that a boolean or a number was meant.
		inValues := len(s.Path) > 5 && s.Path[5].Key == "values"
		if typed := s.Code == finding.YAMLBoolean || s.Code == finding.YAMLNumber; !typed || inValues {
			l.set.Findings = append(l.set.Findings, s.Finding(o.file, false))
		}
	}
}

// bundleSchema is written here because a Bundle is only a file, and has no CRD.
func bundleSchema() *spec.Schema {
	type fields = map[string]*spec.Schema
	text := spec.StringProperty()
	boolean := spec.BooleanProperty()

	override := objectSchema(fields{"values": freeFormObject(), "tags": spec.MapProperty(boolean), "omit": boolean})
	profile := objectSchema(fields{"description": text, "releases": spec.MapProperty(override)})
	// Otherwise the checker would drop a profile that changes nothing, which YAML reads as null.
	profile.Nullable = true
	target := objectSchema(fields{"release": text, "path": text}, "release", "path")
	secret := objectSchema(fields{
		"name": text, "description": text, "base64": boolean, "placeholder": text, "targets": spec.ArrayProperty(target),
	}, "name", "targets")
	return objectSchema(fields{
		"apiVersion": spec.StringProperty().WithEnum(v1.GroupVersion.String()),
		"kind":       spec.StringProperty().WithEnum(bundleKind),
		"metadata":   objectSchema(fields{"name": text}),
		"spec":       objectSchema(fields{"profiles": spec.MapProperty(profile), "secretInputs": spec.ArrayProperty(secret)}),
	}, "apiVersion", "kind", "spec")
}
