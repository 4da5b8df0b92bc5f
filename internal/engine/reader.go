package engine

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/source"
	"github.com/skeg-dev/skeg/internal/chart/values"
	"github.com/skeg-dev/skeg/internal/engine/preflight"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// sourceReader reads Secrets and ConfigMaps: those given to the engine first, then the cluster's.
type sourceReader struct {
	engine *Engine
	// client is nil offline.
	client *cluster.Client
	// namespace and account name the ServiceAccount as which client reads. account is "" if it reads as the caller.
	namespace, account string
}

// readerFor returns the reader of the Secrets and ConfigMaps that a release names.
func (e *Engine) readerFor(release *v1.HelmRelease) (sourceReader, error) {
	client, err := e.homeReader(release)
	reader := sourceReader{engine: e, client: client, namespace: release.Namespace}
	if client != e.home.Reader {
		reader.account = e.homeAccount(release)
	}
	return reader, err
}

// SourceReader reads Secrets and ConfigMaps with no more rights than a release has.
func (e *Engine) SourceReader(release *v1.HelmRelease) (values.Reader, error) {
	client, err := e.homeReader(release)
	return sourceReader{engine: e.With(Options{}), client: client}, err
}

func (r sourceReader) isGlobal(kind, namespace, name string) bool {
	options := r.engine.options
	return namespace == options.OperatorNamespace && slices.ContainsFunc(options.Globals, func(global values.Global) bool {
		return global.Kind == kind && global.Name == name
	})
}

// sourceRequest asks for the chart of a release from the cluster.
func (e *Engine) sourceRequest(release *v1.HelmRelease) source.Request {
	return source.Request{Chart: release.Spec.Chart, Tenant: e.homeAccount(release) != ""}
}

// References lists the Secrets and ConfigMaps that are read for a release.
func (e *Engine) References(release *v1.HelmRelease) []values.Reference {
	references := values.References(release, e.options.Globals, e.options.OperatorNamespace)
	chart := release.Spec.Chart
	if chart.SecretRef != nil {
		references = append(references, values.Reference{Kind: values.KindSecret, Namespace: release.Namespace, Name: chart.SecretRef.Name})
	}
	if chart.Verify != nil {
		references = append(references, values.Reference{
			Kind: values.KindSecret, Namespace: release.Namespace, Name: chart.Verify.SecretRef.Name,
		})
	}
	if remote := release.Spec.KubeConfig; remote != nil {
		references = append(references, values.Reference{Kind: values.KindSecret, Namespace: release.Namespace, Name: remote.SecretRef.Name})
	}
	return references
}

// referenceNeeds are the rights with which an account reads what its release names or inherits.
func (e *Engine) referenceNeeds(release *v1.HelmRelease) (needs []preflight.Need) {
	get := func(resource schema.GroupResource, namespace, name string) {
		needs = append(needs, preflight.Need{Permission: preflight.Permission{Verb: "get", Resource: resource, Namespace: namespace, Name: name}})
	}
	for _, reference := range e.References(release) {
		if reference.Namespace == release.Namespace || reference.Kind == values.KindSecret {
			get(corev1.Resource(reference.Kind+"s"), reference.Namespace, reference.Name)
		}
	}
	for _, dependency := range helmrelease.Dependencies(release) {
		if dependency.Namespace != release.Namespace {
			get(HelmReleases().GroupResource(), dependency.Namespace, dependency.Name)
		}
	}
	return needs
}

func (r sourceReader) Secret(ctx context.Context, namespace, name string) (data map[string][]byte, err error) {
	guarded := r.account != "" && r.isGlobal(values.KindSecret, namespace, name)
	// The operator has no stand-ins, so the account's right to a global Secret counts even where one is given.
	if guarded {
		if data, err = r.liveSecret(ctx, namespace, name); forbidsSecret(err) {
			return nil, &withheldError{
				secret: manifest.ID{Kind: "Secret", Namespace: namespace, Name: name}, namespace: r.namespace, account: r.account,
			}
		}
	}
	for _, given := range slices.Backward(r.engine.options.Secrets) {
		if given.Namespace == namespace && given.Name == name {
			return given.Data, nil
		}
	}
	if guarded {
		return data, err
	}
	return r.liveSecret(ctx, namespace, name)
}

func (r sourceReader) liveSecret(ctx context.Context, namespace, name string) (map[string][]byte, error) {
	if r.client == nil {
		return nil, values.ErrNotGiven
	}
	secret, err := r.client.Core.Secrets(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, absence(err)
	}
	return secret.Data, nil
}

func (r sourceReader) ConfigMap(ctx context.Context, namespace, name string) (map[string][]byte, error) {
	for _, given := range slices.Backward(r.engine.options.ConfigMaps) {
		if given.Namespace == namespace && given.Name == name {
			return entries(&given), nil
		}
	}
	client := r.client
	// Every release may have the global values that are not secret.
	if r.isGlobal(values.KindConfigMap, namespace, name) {
		client = r.engine.home.Reader
	}
	if client == nil {
		return nil, values.ErrNotGiven
	}
	configMap, err := client.Core.ConfigMaps(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, absence(err)
	}
	return entries(configMap), nil
}

func entries(configMap *corev1.ConfigMap) map[string][]byte {
	data := map[string][]byte{}
	maps.Copy(data, configMap.BinaryData)
	for key, text := range configMap.Data {
		data[key] = []byte(text)
	}
	return data
}

func absence(err error) error {
	if apierrors.IsNotFound(err) {
		return values.ErrNotFound
	}
	return err
}
