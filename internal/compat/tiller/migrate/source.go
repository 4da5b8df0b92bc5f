// Package migrate converts Tiller's records into Helm's. It only reads Tiller's ConfigMaps or Secrets. It writes
// Helm's records, and the metadata of the release's objects other than pods.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	helm "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/skeg-dev/skeg/internal/compat/tiller"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
)

// The kinds of storage, named as their resources are.
const (
	ConfigMaps = "configmaps"
	Secrets    = "secrets"
)

// ErrNoRecords says that Tiller has nothing to convert under a name.
var ErrNoRecords = errors.New("no records of Tiller's")

// Source is where Tiller keeps its records. Tiller itself need not run.
type Source struct {
	Client    *cluster.Client
	Namespace string
	// Storage is ConfigMaps or Secrets. Empty means whichever has the release.
	Storage string
}

// entry is what a record's metadata says.
type entry struct {
	storage, name, resourceVersion string
	release                        string
	revision                       int
	// code is Tiller's status, such as DEPLOYED.
	code     string
	modified time.Time
}

// damagedError is a record that does not decode.
type damagedError struct{ error }

// Names lists the releases that Tiller has records of.
func (s Source) Names(ctx context.Context) ([]string, error) {
	entries, err := s.list(ctx, labels.Set{})
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.release
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// history lists one release's records, oldest first.
func (s Source) history(ctx context.Context, name string) ([]entry, error) {
	if _, err := labels.ValidatedSelectorFromSet(labels.Set{"NAME": name}); err != nil || name == "" {
		return nil, fmt.Errorf("%q is not the name of a release", name)
	}
	entries, err := s.list(ctx, labels.Set{"NAME": name})
	switch {
	case err != nil:
		return nil, err
	case len(entries) == 0:
		return nil, fmt.Errorf("namespace %s has %w for release %s; check the name and --tiller-namespace", s.Namespace, ErrNoRecords, name)
	case entries[0].storage != entries[len(entries)-1].storage:
		return nil, fmt.Errorf("namespace %s has records of release %s in both ConfigMaps and Secrets; run `skeg migrate %s` with --storage set to the kind that Tiller used last",
			s.Namespace, name, name)
	}
	slices.SortFunc(entries, func(a, b entry) int { return a.revision - b.revision })
	return entries, nil
}

// list reads only metadata, since Tiller keeps every revision by default and each may take a megabyte.
func (s Source) list(ctx context.Context, selector labels.Set) (entries []entry, err error) {
	kinds := []string{ConfigMaps, Secrets}
	if s.Storage != "" {
		if !slices.Contains(kinds, s.Storage) {
			return nil, fmt.Errorf("%q is no storage of Tiller's that can be converted; use %s or %s", s.Storage, ConfigMaps, Secrets)
		}
		kinds = []string{s.Storage}
	}
	selector["OWNER"] = "TILLER"
	for _, storage := range kinds {
		found, err := s.Client.ListMetadata(ctx, storage, s.Namespace, selector.String())
		if err != nil {
			return nil, fmt.Errorf("look for Tiller's records in namespace %s: %w; it takes the right to list and get %s there, unless the other storage is named", s.Namespace, err, storage)
		}
		for _, item := range found {
			e := entry{
				storage: storage, name: item.Name, resourceVersion: item.ResourceVersion, release: item.Labels["NAME"], code: item.Labels["STATUS"],
			}
			e.revision, _ = strconv.Atoi(item.Labels["VERSION"])
			if seconds, err := strconv.ParseInt(item.Labels["MODIFIED_AT"], 10, 64); err == nil {
				e.modified = time.Unix(seconds, 0)
			}
			// A copy that someone made under another name is not Tiller's.
			if item.Name == fmt.Sprintf("%s.v%d", e.release, e.revision) {
				entries = append(entries, e)
			}
		}
	}
	return entries, nil
}

func (s Source) read(ctx context.Context, e entry) (*helm.Release, error) {
	data, err := s.fetch(ctx, e)
	if err != nil {
		return nil, fmt.Errorf("read Tiller's record %s: %w", s.describe(e), err)
	}
	record, err := tiller.DecodeRecord(data)
	if err == nil && (record.Name != e.release || record.Version != e.revision) {
		err = errors.New("it holds another release or revision than its labels say")
	}
	if err != nil {
		return nil, damagedError{err}
	}
	return record, nil
}

func (s Source) fetch(ctx context.Context, e entry) ([]byte, error) {
	const key = "release"
	if e.storage == Secrets {
		secret, err := s.Client.Core.Secrets(s.Namespace).Get(ctx, e.name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return secret.Data[key], nil
	}
	configMap, err := s.Client.Core.ConfigMaps(s.Namespace).Get(ctx, e.name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return []byte(configMap.Data[key]), nil
}

func (s Source) describe(e entry) string {
	kind := "ConfigMap"
	if e.storage == Secrets {
		kind = "Secret"
	}
	return kind + "/" + s.Namespace + "/" + e.name
}
