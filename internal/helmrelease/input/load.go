package input

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/source/chartfs"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/yamltext"
	"github.com/skeg-dev/skeg/plan"
)

// Options says what to read.
type Options struct {
	// Files are files, folders, or "-" for Stdin.
	Files []string
	// Kustomize lists folders with a kustomization.
	Kustomize []string
	// LoadRestrictor is LoadRestrictionsRootOnly (the default) or LoadRestrictionsNone.
	LoadRestrictor string
	// Namespace is for documents that name none. Default: default.
	Namespace string
	// EnforceNamespace makes a HelmRelease in another namespace an error.
	EnforceNamespace bool
	Stdin            io.Reader
	// FS, if set, holds Files in place of the disk.
	FS fs.FS
	// BundleSource reads a bundle's folder: it takes the Bundle document, and sets no namespace where none is named.
	BundleSource bool
	// Raw puts every Kubernetes object in Set.Objects, unchecked, and nothing in the other lists.
	Raw bool
}

// Set is what the files declare, in the order of reading.
type Set struct {
	Releases []Release
	// Secrets have their stringData folded into Data.
	Secrets    []corev1.Secret
	ConfigMaps []corev1.ConfigMap
	// Findings concern no single release.
	Findings []plan.Finding
	// BundleFiles are those that were named. One that lies in a folder is passed over.
	BundleFiles []BundleFile
	// BundleDocument is set only under Options.BundleSource.
	BundleDocument *BundleDocument
	// Objects is filled only under Options.Raw.
	Objects []Object
}

// Object is a Kubernetes object of any kind, as it was written, and where.
type Object struct {
	Fields map[string]any
	File   string
	Line   int
	// Surprises have paths that start at the object.
	Surprises []yamltext.Surprise
}

// Release is a valid HelmRelease and where it was declared.
type Release struct {
	Object *v1.HelmRelease
	File   string
	Line   int
	// Dir is the base of chart.path and fileRef. It is empty for a release from a remote kustomize base.
	Dir string
	// Chart, if set, is the chart itself, and spec.chart only says where it came from.
	Chart chartfs.Files
	// Bundled is set for a release from a bundle.
	Bundled *Bundled
	// Beside is all that its files declare, where a name picked it from them. It says where a dependency is stored.
	Beside []Release
	// ValueLines gives the line in File of each path under spec.values that File sets.
	ValueLines map[string]int
	// Findings are the YAML surprises in the declaration.
	Findings []plan.Finding
}

const stdinName = "<stdin>"

// Load reads everything that opts names. Its error joins all the problems found, one a line.
// Kustomize has global state, so a Load with opts.Kustomize must not run beside other use of it, such as a render.
func Load(opts Options) (*Set, error) {
	restriction, err := parseRestrictor(opts.LoadRestrictor)
	if err != nil {
		return nil, err
	}
	if !opts.BundleSource {
		opts.Namespace = cmp.Or(opts.Namespace, corev1.NamespaceDefault)
	}
	l := &loader{opts: opts, read: map[string]bool{}, declared: map[string]string{}}
	for _, name := range opts.Files {
		l.loadPath(name)
	}
	for _, dir := range opts.Kustomize {
		l.loadKustomization(dir, restriction)
	}
	if len(l.errs) > 0 {
		return nil, errors.Join(l.errs...)
	}
	return &l.set, nil
}

type loader struct {
	opts Options
	set  Set
	errs []error
	// read holds the absolute paths of the files read, so that naming one twice is harmless.
	read map[string]bool
	// declared gives the place of each object, by Kind/namespace/name.
	declared map[string]string
}

func (l *loader) fail(source string, err error) {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	l.errs = append(l.errs, yamltext.In(source, err))
}

func (l *loader) loadPath(name string) {
	if name == "-" {
		l.loadStdin()
		return
	}
	info, err := l.stat(name)
	switch {
	case err != nil:
		l.fail(name, err)
	case !info.IsDir():
		l.loadFile(name, true)
	case l.isChart(name):
		l.fail(name, errors.New("this folder is a chart; give -f a HelmRelease that names it in spec.chart.path"))
	default:
		before := len(l.errs)
		if kustomized := l.loadFolder(name); kustomized != "" && len(l.errs) > before {
			l.fail(kustomized, errors.New("-f does not run this kustomization; use -k for its folder"))
		}
	}
}

func (l *loader) loadStdin() {
	if l.opts.Stdin == nil {
		l.fail(stdinName, errors.New("there is no standard input"))
		return
	}
	data, err := io.ReadAll(l.opts.Stdin)
	if err != nil {
		l.fail(stdinName, err)
		return
	}
	l.loadBytes(data, stdinName, ".", true)
}

// loadFolder returns a kustomization file that it passed, if any.
func (l *loader) loadFolder(dir string) (kustomized string) {
	entries, err := l.readDir(dir)
	if err != nil {
		l.fail(dir, err)
	}
	for _, entry := range entries {
		name := filepath.Join(dir, entry.Name())
		switch {
		case strings.HasPrefix(entry.Name(), "."):
		case entry.IsDir():
			if !l.isChart(name) {
				kustomized = cmp.Or(kustomized, l.loadFolder(name))
			}
		case isKustomization(name):
			kustomized = name
		case slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))):
			l.loadFile(name, false)
		}
	}
	return kustomized
}

func (l *loader) isChart(dir string) bool {
	_, err := l.stat(filepath.Join(dir, "Chart.yaml"))
	return err == nil
}

// loadFile reads a file. One that the user named must hold Kubernetes objects only;
// one found in a folder may be anything, such as a values file.
func (l *loader) loadFile(name string, named bool) {
	if named && isKustomization(name) {
		l.fail(name, errors.New("-f does not run a kustomization; use -k for its folder"))
		return
	}
	abs, err := filepath.Abs(name)
	if err != nil {
		l.fail(name, fmt.Errorf("find the working directory: %w", err))
		return
	}
	if l.read[abs] {
		return
	}
	l.read[abs] = true
	data, err := l.readFile(name)
	if err != nil {
		l.fail(name, err)
		return
	}
	l.loadBytes(data, name, filepath.Dir(name), named)
}

func (l *loader) loadBytes(data []byte, file, dir string, named bool) {
	if IsBundleFile(data) && !l.opts.Raw {
		if named {
			l.set.BundleFiles = append(l.set.BundleFiles, BundleFile{Name: file, Data: data})
		}
		return
	}
	docs, err := yamltext.Parse(data)
	if err != nil {
		l.fail(file, err)
	} else if named && len(docs) == 0 {
		l.warn(finding.EmptyInput, "", file+" holds no document", "Check the command that wrote it.")
	}
	for _, doc := range docs {
		l.add(object{doc: doc, file: file, dir: dir}, named)
	}
}
