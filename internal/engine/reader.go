package engine

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/cluster"
	"github.com/skeg-dev/skeg/internal/preflight"
	"github.com/skeg-dev/skeg/internal/source"
	"github.com/skeg-dev/skeg/internal/values"
)

// sourceReader reads Secrets and ConfigMaps: those given to the engine first, then the cluster's.
type sourceReader struct {
	engine *Engine
	// client is nil offline.
	client *cluster.Client
}

// readerFor returns the reader of the Secrets and ConfigMaps that a release names.
func (e *Engine) readerFor(release *v1.HelmRelease) (sourceReader, error) {
	client, err := e.homeReader(release)
	return sourceReader{engine: e, client: client}, err
}

// SourceReader reads Secrets and ConfigMaps with no more rights than a release has.
func (e *Engine) SourceReader(release *v1.HelmRelease) (values.Reader, error) {
	client, err := e.homeReader(release)
	return sourceReader{engine: e.With(Options{}), client: client}, err
}

// clientFor returns the operator's own client for the global values, which every release may have.
func (r sourceReader) clientFor(kind, namespace, name string) *cluster.Client {
	options := r.engine.options
	if namespace == options.OperatorNamespace && slices.ContainsFunc(options.Globals, func(global values.Global) bool {
		return global.Kind == kind && global.Name == name
	}) {
		return r.engine.home.Reader
	}
	return r.client
}

// sourceRequest asks for a release's chart.
func (e *Engine) sourceRequest(release *v1.HelmRelease) source.Request {
	return source.Request{Chart: release.Spec.Chart, Tenant: e.options.Operator && e.IsTenant(release.Namespace)}
}

// References lists the Secrets and ConfigMaps that are read for a release.
func (e *Engine) References(release *v1.HelmRelease) []values.Reference {
	references := values.References(release, e.options.Globals, e.options.OperatorNamespace)
	chart := release.Spec.Chart
	if chart.SecretRef != nil {
		references = append(references, values.Reference{Kind: values.KindSecret, Namespace: release.Namespace, Name: chart.SecretRef.Name})
	}
	if chart.Verify != nil {
		references = append(references, values.Reference{Kind: values.KindSecret, Namespace: release.Namespace, Name: chart.Verify.SecretRef.Name})
	}
	if remote := release.Spec.KubeConfig; remote != nil {
		references = append(references, values.Reference{Kind: values.KindSecret, Namespace: release.Namespace, Name: remote.SecretRef.Name})
	}
	return references
}

// referenceNeeds are the rights with which a tenant's account reads what its release names.
func (e *Engine) referenceNeeds(release *v1.HelmRelease) (needs []preflight.Need) {
	for _, reference := range e.References(release) {
		if reference.Namespace == release.Namespace {
			needs = append(needs, preflight.Need{Permission: preflight.Permission{
				Verb: "get", Resource: corev1.Resource(reference.Kind + "s"), Namespace: reference.Namespace, Name: reference.Name,
			}})
		}
	}
	return needs
}

func (r sourceReader) Secret(ctx context.Context, namespace, name string) (map[string][]byte, error) {
	for _, given := range slices.Backward(r.engine.options.Secrets) {
		if given.Namespace == namespace && given.Name == name {
			return given.Data, nil
		}
	}
	client := r.clientFor(values.KindSecret, namespace, name)
	if client == nil {
		return nil, values.ErrNotGiven
	}
	secret, err := client.Core.Secrets(namespace).Get(ctx, name, metav1.GetOptions{})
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
	client := r.clientFor(values.KindConfigMap, namespace, name)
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
