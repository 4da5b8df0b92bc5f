package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"time"

	"sigs.k8s.io/yaml"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/source"
	"github.com/skeg-dev/skeg/internal/chart/values"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/helmrelease/fluxv1"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
)

// Legacy is a resource of the Flux Helm Operator, made ready for the engine.
type Legacy struct {
	Old *fluxv1.HelmRelease
	// Release is its translation, under the old apiVersion and without the references that only Old can express.
	Release *v1.HelmRelease
}

// NewLegacy translates a resource. gitRef is the branch of a chart that names none.
func NewLegacy(old *fluxv1.HelmRelease, gitRef string) (Legacy, error) {
	release, _, err := fluxv1.Translate(old, gitRef)
	if err != nil {
		return Legacy{}, err
	}
	release.APIVersion = old.APIVersion
	release.Spec.ValuesFrom = nil
	release.Spec.Chart.SecretRef = nil
	return Legacy{Old: old, Release: release}, nil
}

// LegacyOptions adjust how a legacy resource is resolved.
type LegacyOptions struct {
	// Credentials, in the form of a chart's Secret, and Repositories are the operator's own.
	Credentials  map[string][]byte
	Repositories []byte
	// MaxAge is how old an index may be.
	MaxAge time.Duration
	// Tiller says that Helm's records have no values to reuse, since Tiller does that itself.
	Tiller bool
}

// ChartError says that a legacy resource's chart could not be fetched, for whatever reason.
type ChartError struct{ Err error }

func (e *ChartError) Error() string { return e.Err.Error() }
func (e *ChartError) Unwrap() error { return e.Err }

// ClientsFor returns the clients through which a release's objects and records are read and written.
func (e *Engine) ClientsFor(ctx context.Context, release *v1.HelmRelease) (cluster.Clients, error) {
	_, clients, err := e.actingFor(ctx, release)
	return clients, err
}

// ResolveLegacy is [Engine.Resolve] by the old operator's rules.
func (e *Engine) ResolveLegacy(ctx context.Context, l Legacy, options LegacyOptions) (*Inputs, error) {
	reader, err := e.SourceReader(l.Release)
	if err != nil {
		return nil, err
	}
	r := legacyResolver{Legacy: l, engine: e, reader: reader, request: e.sourceRequest(l.Release)}
	r.request.MaxAge = options.MaxAge
	r.request.Repositories = options.Repositories
	if err := r.fetch(ctx, options.Credentials); err != nil {
		return nil, &ChartError{Err: err}
	}
	layers, err := r.resolveValues(ctx, options.Tiller)
	if err != nil {
		return nil, stageError(StageValues, err)
	}
	return e.newInputs(input.Release{Object: l.Release}, r.chart, layers), nil
}

type legacyResolver struct {
	Legacy

	engine *Engine
	// reader has no more rights than the release.
	reader  values.Reader
	request source.Request
	chart   *source.Chart
}

func (r *legacyResolver) fetch(ctx context.Context, own map[string][]byte) (err error) {
	r.request.Credentials = map[string][]byte{}
	maps.Copy(r.request.Credentials, own)
	if login := r.Old.Login(); login != nil {
		for _, key := range []string{"username", "password"} {
			layer := fluxv1.Layer{Origin: fluxv1.FromSecret, Namespace: login.Namespace, Name: login.Name, Key: key}
			if r.request.Credentials[key], err = r.readKey(ctx, layer); err != nil {
				return fmt.Errorf("spec.chart.secretRef: %w", err)
			}
		}
	}
	r.chart, err = r.engine.options.Charts.Fetch(ctx, r.request)
	return err
}

func (r *legacyResolver) resolveValues(ctx context.Context, onTiller bool) (*values.Layers, error) {
	documents, skipped, err := r.readLayers(ctx)
	if err != nil {
		return nil, err
	}
	globalReader, err := r.engine.readerFor(r.Release)
	if err != nil {
		return nil, err
	}
	request := values.Request{
		Release: r.Release, Documents: documents, ChartFiles: r.chart.Files,
		Globals: r.engine.options.Globals, OperatorNamespace: r.engine.options.OperatorNamespace, Reader: globalReader,
	}
	// Reused values would hold on to the global ones for ever.
	if r.Old.ReusesValues() {
		request.Globals = nil
	}
	layers, err := values.Resolve(ctx, request)
	if err != nil {
		return nil, err
	}
	if !onTiller && !r.Old.ResetsValues() && (r.Old.ReusesValues() || layers.DeclaresNone()) {
		reused, err := r.deployedValues(ctx)
		if err != nil {
			return nil, err
		}
		if reused != nil {
			request.Globals = nil
			request.Documents = append([]values.Document{{Source: "the deployed revision", Data: reused, Secret: true}}, documents...)
			if layers, err = values.Resolve(ctx, request); err != nil {
				return nil, err
			}
		}
	}
	layers.Skipped = append(layers.Skipped, skipped...)
	return layers, nil
}

// deployedValues returns nil if there are none, or if they are only the global ones.
func (r *legacyResolver) deployedValues(ctx context.Context) ([]byte, error) {
	found, err := r.engine.load(ctx, r.Release, helmrelease.Declared(r.Release))
	if err != nil || found.stored.Deployed == nil || len(found.stored.Deployed.Values) == 0 {
		return nil, err
	}
	if inputs := found.stored.InputsOf(found.stored.Deployed.Header); inputs != nil && inputs.Global != "" && !r.Old.ReusesValues() {
		return nil, nil
	}
	return yaml.Marshal(found.stored.Deployed.Values)
}

func (r *legacyResolver) readLayers(ctx context.Context) (documents []values.Document, skipped []error, err error) {
	var errs []error
	for _, layer := range r.Old.Layers() {
		data, err := r.read(ctx, layer)
		switch {
		case err == nil:
			documents = append(documents, values.Document{
				Source: layer.Field, Data: data, Secret: layer.Origin == fluxv1.FromSecret, Optional: layer.Optional,
			})
		case layer.Optional && errors.Is(err, fs.ErrNotExist):
		case layer.Optional && layer.Origin == fluxv1.FromURL && !errors.Is(err, source.ErrInvalid) && ctx.Err() == nil:
			skipped = append(skipped, fmt.Errorf("%s: %w", layer.Field, err))
		default:
			errs = append(errs, fmt.Errorf("%s: %w", layer.Field, err))
		}
	}
	return documents, skipped, errors.Join(errs...)
}

func (r *legacyResolver) read(ctx context.Context, layer fluxv1.Layer) ([]byte, error) {
	switch layer.Origin {
	case fluxv1.FromURL:
		return r.engine.options.Charts.Download(ctx, layer.Name)
	case fluxv1.FromChartFile:
		return r.engine.options.Charts.Beside(ctx, r.request, r.chart, layer.Name)
	default:
		return r.readKey(ctx, layer)
	}
}

// absent is the error for a missing object or key.
type absent string

func (a absent) Error() string      { return string(a) }
func (absent) Is(target error) bool { return target == fs.ErrNotExist }

func (r *legacyResolver) readKey(ctx context.Context, layer fluxv1.Layer) ([]byte, error) {
	read := r.reader.ConfigMap
	kind := "ConfigMap"
	if layer.Origin == fluxv1.FromSecret {
		read = r.reader.Secret
		kind = "Secret"
	}
	object := fmt.Sprintf("%s %s/%s", kind, layer.Namespace, layer.Name)
	entries, err := read(ctx, layer.Namespace, layer.Name)
	data, found := entries[layer.Key]
	switch {
	case errors.Is(err, values.ErrNotFound):
		return nil, absent(object + " is missing; create it")
	case err != nil:
		return nil, fmt.Errorf("read %s: %w", object, err)
	case !found:
		return nil, absent(object + " has no key " + layer.Key + "; add it")
	}
	return data, nil
}
