package engine

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/source"
	"github.com/skeg-dev/skeg/internal/values"
)

// sourceReader reads Secrets and ConfigMaps: those given to the engine first, then the cluster's.
type sourceReader struct{ engine *Engine }

// readerFor returns the reader of the Secrets and ConfigMaps that a release names.
func (e *Engine) readerFor(*v1.HelmRelease) (sourceReader, error) {
	return sourceReader{engine: e}, nil
}

// sourceRequest asks for a release's chart.
func (e *Engine) sourceRequest(release *v1.HelmRelease) source.Request {
	return source.Request{Chart: release.Spec.Chart}
}

// References lists the Secrets and ConfigMaps that Resolve reads for a release.
func (e *Engine) References(release *v1.HelmRelease) []values.Reference {
	references := values.References(release, e.options.Globals, e.options.OperatorNamespace)
	chart := release.Spec.Chart
	if chart.SecretRef != nil {
		references = append(references, values.Reference{Kind: values.KindSecret, Namespace: release.Namespace, Name: chart.SecretRef.Name})
	}
	if chart.Verify != nil {
		references = append(references, values.Reference{Kind: values.KindSecret, Namespace: release.Namespace, Name: chart.Verify.SecretRef.Name})
	}
	return references
}

func (r sourceReader) Secret(ctx context.Context, namespace, name string) (map[string][]byte, error) {
	for _, given := range slices.Backward(r.engine.options.Secrets) {
		if given.Namespace == namespace && given.Name == name {
			return given.Data, nil
		}
	}
	client := r.engine.Reader()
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
	client := r.engine.Reader()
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
