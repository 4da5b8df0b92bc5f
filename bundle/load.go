package bundle

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/source"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/batch"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
	"github.com/skeg-dev/skeg/internal/yamltext"
)

const defaultValuesKey = "values.yaml"

// Load reads a bundle's folder: its HelmReleases, the document of kind Bundle with its profiles and secret inputs if there is one,
// and the charts and values files that they name by path. Every chart must be in fsys with its dependencies; [Build] fetches them.
func Load(fsys fs.FS, dir string) (*Bundle, error) {
	beside := func(declared input.Release, name string) string {
		return path.Join(filepath.ToSlash(declared.Dir), name)
	}
	f := &folder{
		read: func(declared input.Release, name string) ([]byte, error) {
			return fs.ReadFile(fsys, beside(declared, name))
		},
		chart: func(declared input.Release) (*Chart, error) {
			from := declared.Object.Spec.Chart
			if from.Repository != "" || from.Git != "" {
				return nil, errors.New("its chart must be fetched; put it in the folder and name it in chart.path, or embed the file that `skeg bundle` makes")
			}
			loaded, err := LoadChart(fsys, beside(declared, from.Path))
			if err != nil {
				return nil, err
			}
			if digest := cmp.Or(loaded.archiveDigest, loaded.digest); from.Digest != "" && from.Digest != digest {
				return nil, fmt.Errorf("the digest of chart %s is %s, but chart.digest pins %s", from.Path, digest, from.Digest)
			}
			return loaded, nil
		},
	}
	return f.load(input.Options{FS: fsys, Files: []string{path.Clean(dir)}})
}

// BuildOptions configure [Build]. The zero value works.
type BuildOptions struct {
	// CacheDir holds fetched charts. Default: skeg in the user's cache folder.
	CacheDir string
	// UserCredentials uses the person's Helm repositories, registry logins and SSH agent.
	UserCredentials bool
}

// Build is [Load] for a folder on the disk. It fetches every chart and dependency from repositories, registries and git.
// Secrets in the folder serve chart.secretRef and chart.verify, and are not kept.
func Build(ctx context.Context, dir string, options BuildOptions) (*Bundle, error) {
	charts, err := source.New(source.Options{
		CacheDir: options.CacheDir, UserCredentials: options.UserCredentials, DockerConfig: options.UserCredentials,
	})
	if err != nil {
		return nil, err
	}
	f := &folder{read: func(declared input.Release, name string) ([]byte, error) {
		if !filepath.IsAbs(name) {
			name = filepath.Join(declared.Dir, name)
		}
		return os.ReadFile(name)
	}}
	f.chart = func(declared input.Release) (*Chart, error) {
		fetched, err := engine.Offline(engine.Options{Charts: charts, Secrets: f.set.Secrets}).Fetch(ctx, declared)
		if err != nil {
			return nil, err
		}
		if fetched.Stale != nil {
			return nil, fmt.Errorf("the chart's source cannot be asked, and the cached chart may be out of date: %w", fetched.Stale)
		}
		files, err := fetched.Files()
		if err != nil {
			return nil, err
		}
		return loadableChart(files)
	}
	return f.load(input.Options{Files: []string{dir}})
}

// folder is the source of a bundle.
type folder struct {
	// read and chart return what a release names.
	read  func(declared input.Release, name string) ([]byte, error)
	chart func(declared input.Release) (*Chart, error)
	set   *input.Set
}

func (f *folder) load(options input.Options) (_ *Bundle, err error) {
	options.BundleSource = true
	if f.set, err = input.Load(options); err != nil {
		return nil, err
	}
	var definition Definition
	var place func(yamltext.Path) string
	if document := f.set.BundleDocument; document != nil {
		definition.Name = document.Name
		place = document.Place
		if err := json.Unmarshal(document.Spec, &definition); err != nil {
			return nil, fmt.Errorf("%s: %w", place(nil), err)
		}
	}
	warnings := f.set.Findings
	var errs []error
	for _, declared := range f.set.Releases {
		chart, chartErr := f.chart(declared)
		files, filesErr := f.valuesFiles(declared)
		errs = append(errs, batch.About(declared, chartErr), batch.About(declared, filesErr))
		definition.Releases = append(definition.Releases, Release{HelmRelease: declared.Object, Chart: chart, Files: files})
		warnings = append(warnings, declared.Findings...)
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	loaded, err := newBundle(definition, place)
	if err == nil {
		loaded.warnings = warnings
	}
	return loaded, err
}

// valuesFiles gathers the values that lie in the folder. An entry for one of its ConfigMaps becomes one for a file.
func (f *folder) valuesFiles(declared input.Release) (map[string][]byte, error) {
	files := map[string][]byte{}
	release := declared.Object
	var errs []error
	for i := range release.Spec.ValuesFrom {
		var err error
		switch from := &release.Spec.ValuesFrom[i]; {
		case from.FileRef != nil:
			var data []byte
			if data, err = f.read(declared, from.FileRef.Path); err == nil {
				files[from.FileRef.Path] = data
			} else if from.Optional && errors.Is(err, fs.ErrNotExist) {
				err = nil
			}
		case from.ConfigMapKeyRef != nil:
			err = f.takeConfigMap(release.Namespace, from, files)
		case from.SecretKeyRef != nil && slices.ContainsFunc(f.set.Secrets, func(secret corev1.Secret) bool {
			return secret.Namespace == release.Namespace && secret.Name == from.SecretKeyRef.Name
		}):
			err = fmt.Errorf("a bundle holds no secret, so it cannot take the Secret %s from the folder; "+
				"declare a secret input, or remove the Secret from the folder to have it read from the cluster", from.SecretKeyRef.Name)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("spec.valuesFrom[%d]: %w", i, err))
		}
	}
	return files, errors.Join(errs...)
}

func (f *folder) takeConfigMap(namespace string, from *v1.ValuesReference, files map[string][]byte) error {
	name := from.ConfigMapKeyRef.Name
	key := cmp.Or(from.ConfigMapKeyRef.Key, defaultValuesKey)
	i := slices.IndexFunc(f.set.ConfigMaps, func(one corev1.ConfigMap) bool { return one.Namespace == namespace && one.Name == name })
	if i < 0 {
		return nil
	}
	from.ConfigMapKeyRef = nil
	from.FileRef = &v1.FileReference{Path: "configmap/" + name + ":" + key}
	if text, ok := f.set.ConfigMaps[i].Data[key]; ok {
		files[from.FileRef.Path] = []byte(text)
	} else if data, ok := f.set.ConfigMaps[i].BinaryData[key]; ok {
		files[from.FileRef.Path] = data
	} else if !from.Optional {
		return fmt.Errorf("the ConfigMap %s has no key %s", name, key)
	}
	return nil
}
