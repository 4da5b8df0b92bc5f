package importer

import (
	"context"
	"encoding/base64"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/skeg-dev/skeg/internal/helmrelease/input"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/yamltext"
)

// Source is where the other tools' objects are: files or a cluster.
type Source interface {
	// list takes "" for all namespaces. A kind that the source does not know has no objects.
	list(ctx context.Context, kind schema.GroupKind, namespace, selector string) ([]object, error)
	// get returns what the object from refers to, or an error that says why it cannot.
	get(ctx context.Context, id manifest.ID, from object) (object, error)
}

type object struct {
	*unstructured.Unstructured
	file      string
	line      int
	surprises []yamltext.Surprise
	// unplaced says that the file names no namespace, as is usual when kustomize sets it.
	unplaced bool
}

func (o object) String() string {
	if o.GetKind() == "Secret" {
		return "helm release " + o.GetNamespace() + "/" + o.subject()
	}
	return o.GroupVersionKind().Group + " " + o.GetKind() + " " + o.GetNamespace() + "/" + o.GetName()
}

// subject is the name by which a user asks for the object: for one of Helm's records, its release's.
func (o object) subject() string {
	if o.GetKind() == "Secret" {
		return o.GetLabels()["name"]
	}
	return o.GetName()
}

func (o object) place() string { return yamltext.Place(o.file, o.line) }

func (o object) isEncrypted() bool { return o.Object["sops"] != nil }

// entries returns the data of a Secret or ConfigMap.
func (o object) entries() (map[string][]byte, error) {
	if o.isEncrypted() {
		return nil, fmt.Errorf("%s is encrypted with SOPS", manifest.IDOf(o.Unstructured))
	}
	encoded := "data"
	plain := "stringData"
	if o.GetKind() == "ConfigMap" {
		encoded = "binaryData"
		plain = "data"
	}
	entries := map[string][]byte{}
	for _, field := range []string{encoded, plain} {
		texts, _, err := unstructured.NestedNullCoercingStringMap(o.Object, field)
		for key, text := range texts {
			if entries[key] = []byte(text); field == encoded && err == nil {
				entries[key], err = base64.StdEncoding.DecodeString(text)
			}
		}
		if err != nil { // Its text may quote a value.
			return nil, fmt.Errorf("%s has a malformed entry under %s", manifest.IDOf(o.Unstructured), field)
		}
	}
	return entries, nil
}

type files []object

// Files is the source for what input.Load has read. namespace is for the objects that name none.
func Files(objects []input.Object, namespace string) Source {
	var all files
	for _, read := range objects {
		o := object{Unstructured: &unstructured.Unstructured{Object: read.Fields}, file: read.File, line: read.Line, surprises: read.Surprises}
		if o.unplaced = o.GetNamespace() == ""; o.unplaced {
			o.SetNamespace(namespace)
		}
		all = append(all, o)
	}
	return all
}

func (f files) list(_ context.Context, kind schema.GroupKind, namespace, selector string) ([]object, error) {
	wanted, err := labels.Parse(selector)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(f), func(o object) bool {
		return o.GroupVersionKind().GroupKind() != kind || !wanted.Matches(labels.Set(o.GetLabels())) ||
			(namespace != "" && !o.unplaced && o.GetNamespace() != namespace)
	}), nil
}

// get takes the nearest file among several, since a repository often has one folder for each cluster.
func (f files) get(_ context.Context, id manifest.ID, from object) (object, error) {
	var best object
	bestRank := -1
	for _, o := range f {
		placed := !o.unplaced && o.GetNamespace() == id.Namespace
		mayBe := o.unplaced || (from.unplaced && id.Namespace == from.GetNamespace())
		if o.GroupVersionKind().GroupKind() != id.GroupKind() || o.GetName() != id.Name || (!placed && !mayBe) {
			continue
		}
		rank := 2 * sharedFolders(o.file, from.file)
		if placed {
			rank++
		}
		if rank > bestRank {
			best = o
			bestRank = rank
		}
	}
	if bestRank < 0 {
		return object{}, fmt.Errorf("%s is not in the given files", id)
	}
	return best, nil
}

func sharedFolders(a, b string) (count int) {
	left := strings.Split(filepath.ToSlash(a), "/")
	right := strings.Split(filepath.ToSlash(b), "/")
	for count < min(len(left), len(right)) && left[count] == right[count] {
		count++
	}
	return count
}

type live struct{ client *cluster.Client }

// Cluster is the source for a cluster's objects.
func Cluster(client *cluster.Client) Source { return live{client} }

func (l live) list(ctx context.Context, kind schema.GroupKind, namespace, selector string) ([]object, error) {
	resource, err := l.client.Discovery.AnyVersion(ctx, kind.WithVersion(""))
	if cluster.IsNotServed(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	items, err := l.client.List(ctx, resource, namespace, selector)
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", resource.GroupResource(), err)
	}
	var found []object
	for i := range items {
		found = append(found, object{Unstructured: &items[i]})
	}
	return found, nil
}

func (l live) get(ctx context.Context, id manifest.ID, _ object) (object, error) {
	found, _, err := l.client.Find(ctx, id, "")
	switch {
	case err != nil:
		return object{}, fmt.Errorf("read %s: %w", id, err)
	case found == nil:
		return object{}, fmt.Errorf("%s does not exist", id)
	}
	return object{Unstructured: found}, nil
}
