package values

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/skeg-dev/skeg/api/v1"
)

// Reader reads the entries of Secrets and ConfigMaps. For a missing object its error wraps [ErrNotFound].
type Reader interface {
	Secret(ctx context.Context, namespace, name string) (map[string][]byte, error)
	// ConfigMap returns data and binaryData together.
	ConfigMap(ctx context.Context, namespace, name string) (map[string][]byte, error)
}

// source is the content of a layer. Its name is set even when reading fails.
type source struct {
	name   string
	secret bool
	data   []byte
}

func (r *resolver) read(ctx context.Context, from v1.ValuesReference) (source, error) {
	if ref, key := keyReference(from, r.Release.Namespace); ref.Kind != "" {
		return r.readKey(ctx, ref, key)
	}
	switch {
	case from.ChartFileRef != nil:
		return r.readChartFile(from.ChartFileRef.Path)
	case from.FileRef != nil:
		return r.readFile(from.FileRef.Path)
	}
	return source{}, invalidf("set one of secretKeyRef, configMapKeyRef, chartFileRef and fileRef")
}

func (r *resolver) readKey(ctx context.Context, ref Reference, key string) (source, error) {
	src := source{name: Global{ref.Kind, ref.Name, key}.String(), secret: ref.Kind == KindSecret}
	entries, err := r.readObject(ctx, ref)
	if err != nil {
		return src, err
	}
	data, ok := entries[key]
	if !ok {
		return src, notFoundf("%s/%s in namespace %s has no key %s; its keys are [%s]",
			ref.Kind, ref.Name, ref.Namespace, key, strings.Join(slices.Sorted(maps.Keys(entries)), ", "))
	}
	src.data = data
	return src, nil
}

// readObject reads each object once, so that two keys of it, such as a user and a password, always belong together.
func (r *resolver) readObject(ctx context.Context, ref Reference) (map[string][]byte, error) {
	if entries, ok := r.objects[ref]; ok {
		return entries, nil
	}
	if r.Reader == nil {
		return nil, fmt.Errorf("read %s/%s: there is no cluster to read from", ref.Kind, ref.Name)
	}
	get := r.Reader.ConfigMap
	if ref.Kind == KindSecret {
		get = r.Reader.Secret
	}
	entries, err := get(ctx, ref.Namespace, ref.Name)
	if errors.Is(err, ErrNotFound) && !errors.Is(err, ErrNotGiven) {
		return nil, notFoundf("%s/%s not found in namespace %s; create it", ref.Kind, ref.Name, ref.Namespace)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s/%s in namespace %s: %w", ref.Kind, ref.Name, ref.Namespace, err)
	}
	r.objects[ref] = entries
	return entries, nil
}

func (r *resolver) readChartFile(name string) (source, error) {
	name = path.Clean(name)
	src := source{name: chartSource(name)}
	if !fs.ValidPath(name) {
		return src, invalidf("chartFileRef %s leaves the chart; give a path inside it", name)
	}
	files, err := r.ChartFiles()
	if err != nil {
		// A chart that is missing must not pass for an optional file that is.
		return src, chartError{err}
	}
	for _, file := range files {
		if file.Name == name {
			src.data = file.Data
			return src, nil
		}
	}
	return src, notFoundf("the chart has no file %s; check the path and the chart's .helmignore", name)
}

// chartError is a failure of [Request.ChartFiles].
type chartError struct{ err error }

func (e chartError) Error() string { return "open chart: " + e.err.Error() }
func (e chartError) Unwrap() error { return e.err }

func chartSource(file string) string { return "chart:" + file }

func (r *resolver) readFile(name string) (source, error) {
	if data, ok := r.Files[name]; ok {
		return source{name: name, data: data}, nil
	}
	if r.Files != nil {
		return source{name: name}, notFoundf("the bundle has no file %s", name)
	}
	if r.Dir == "" {
		return source{}, invalidf("fileRef %s works only for a release read from a local file; use secretKeyRef, configMapKeyRef or chartFileRef", name)
	}
	if !filepath.IsAbs(name) {
		name = filepath.Join(r.Dir, name)
	}
	data, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		err = notFoundf("file %s not found; the path starts at the folder of the file that declares the release", name)
	}
	return source{name: name, data: data}, err
}
