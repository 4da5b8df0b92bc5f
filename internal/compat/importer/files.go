package importer

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/v2/loader"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/source/gitrepo"
	"github.com/skeg-dev/skeg/internal/chart/source/remote"
	"github.com/skeg-dev/skeg/internal/yamltext"
)

// valuesFile is a file of values that another tool reads from a chart or from git.
type valuesFile struct {
	field string
	// A file in the chart has inChart. Any other has the URL of its git repository, and its path there.
	inChart, repository, path string
	optional                  bool
	// target is set for a file whose text is one value.
	target string
}

// locateFile takes a path from the top of the chart's git repository, or of the chart if that is packaged.
func (d *draft) locateFile(field, name string) valuesFile {
	name = path.Clean(strings.TrimLeft(name, "/"))
	chart := d.spec.Chart
	inside := name
	ok := fs.ValidPath(name)
	if folder := path.Clean(strings.TrimLeft(chart.Path, "/")); folder != "." {
		inside, ok = strings.CutPrefix(name, folder+"/")
	}
	if ok {
		return valuesFile{field: field, inChart: inside}
	}
	return valuesFile{field: field, repository: chart.Git, path: name}
}

// sameRepository bears the ways to write one git URL.
func sameRepository(a, b string) bool {
	key := func(address string) string {
		if parsed, err := gitrepo.ParseURL(address); err == nil {
			address = parsed.Hostname() + "/" + strings.TrimLeft(parsed.Path, "/")
		}
		return strings.TrimSuffix(strings.ToLower(address), ".git")
	}
	return key(a) == key(b)
}

// readCheckout reads a file of a git repository. Its error is errNoCheckout if the user gave no folder for that.
func (im *importer) readCheckout(repository, name string) ([]byte, error) {
	for address, folder := range im.Checkouts {
		if repository == "" || !sameRepository(address, repository) {
			continue
		}
		root, err := os.OpenRoot(folder)
		if err != nil {
			return nil, fmt.Errorf("open the checkout: %v", err) //nolint:errorlint // It must not pass for a missing optional file.
		}
		defer func() { _ = root.Close() }()
		return root.ReadFile(name)
	}
	return nil, errNoCheckout
}

var errNoCheckout = errors.New("there is no checkout")

// addFiles adds files as layers under the inline values. skeg reads no file outside the chart, so those become
// inline values, or entries of a Secret where a later layer must still win over them.
func (d *draft) addFiles(files []valuesFile, layersFollow bool) {
	var trailing []map[string]any
	flush := func() {
		for _, values := range trailing {
			document, err := encodeYAML(values)
			if err != nil {
				d.errs = append(d.errs, errors.New("a values file cannot be written as YAML"))
			}
			d.addStoredLayer(document, "")
		}
		trailing = nil
	}
	for _, file := range files {
		data, layer := d.readFile(file)
		switch {
		case layer != nil:
			if file.target == "" {
				flush()
			}
			layer.TargetPath = file.target
			d.spec.ValuesFrom = append(d.spec.ValuesFrom, *layer)
		case data != nil && file.target != "":
			d.addStoredLayer(data, file.target)
		case data != nil:
			trailing = append(trailing, d.parseValues(file.path, data))
		}
	}
	if layersFollow {
		flush()
	}
	// Merged from the lowest up, as Helm does: a null between two maps ends the lower one.
	var merged map[string]any
	for _, values := range append(slices.Clip(trailing), d.values) {
		merged = loader.MergeMaps(merged, values)
	}
	d.values = merged
}

// readFile returns a file's content, or else the layer that refers to it. It returns neither for an optional one that is missing.
func (d *draft) readFile(file valuesFile) ([]byte, *v1.ValuesReference) {
	name := cmp.Or(file.inChart, file.path)
	why := "skeg reads no such file"
	switch {
	case strings.Contains(name, "://"):
		name = remote.Redact(name)
		why = "skeg reads no values from a URL"
	case strings.ContainsAny(name, "*?["):
		why = "skeg expands no pattern"
	case file.inChart != "":
		return nil, &v1.ValuesReference{ChartFileRef: &v1.FileReference{Path: file.inChart}, Optional: file.optional}
	case file.repository != "":
		data, err := d.readCheckout(file.repository, file.path)
		switch {
		case err == nil:
			d.note(file.field, "the content of %s is copied, so later edits of that file have no effect", name)
			return append([]byte{}, data...), nil
		case file.optional && errors.Is(err, fs.ErrNotExist):
			return nil, nil
		case errors.Is(err, fs.ErrNotExist):
			why = "the checkout has no such file"
		case errors.Is(err, errNoCheckout):
			why = fmt.Sprintf("skeg reads no file outside the chart, unless the import is given --checkout %s=FOLDER",
				remote.Redact(file.repository))
		default:
			why = err.Error()
		}
	}
	// A layer that is missing stops every plan, so nothing is released without these values.
	standIn := &v1.KeyReference{Name: d.ownName("files"), Key: fmt.Sprintf("%d.yaml", len(d.spec.ValuesFrom))}
	d.lose(file.field, "%s; put the content of %s in the ConfigMap %s, under the key %s", why, name, standIn.Name, standIn.Key)
	return nil, &v1.ValuesReference{ConfigMapKeyRef: standIn}
}

func (d *draft) addStoredLayer(data []byte, target string) {
	key := fmt.Sprintf("%d.yaml", len(d.spec.ValuesFrom))
	name := d.store(forValues, map[string][]byte{key: data})
	d.spec.ValuesFrom = append(d.spec.ValuesFrom, v1.ValuesReference{SecretKeyRef: &v1.KeyReference{Name: name, Key: key}, TargetPath: target})
}

func (d *draft) parseValues(name string, data []byte) map[string]any {
	documents, err := yamltext.Parse(data)
	if err != nil {
		d.errs = append(d.errs, yamltext.In(name, err))
	}
	var merged map[string]any
	for _, document := range documents {
		values, ok := document.Value.(map[string]any)
		switch {
		case !ok:
			d.errs = append(d.errs, fmt.Errorf("%s: values must be a map", name))
		case values["sops"] != nil:
			d.errs = append(d.errs, fmt.Errorf("%s is encrypted with SOPS; import without --checkout, put it in the ConfigMap that is named then, and set spec.decryption", name))
		}
		d.noteSurprises(document.Surprises, name)
		merged = loader.MergeMaps(merged, values)
	}
	return merged
}
