package engine

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"time"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/source"
	"github.com/skeg-dev/skeg/internal/chart/values"
	"github.com/skeg-dev/skeg/internal/engine/renderjob"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
	"github.com/skeg-dev/skeg/plan"
)

// Stage is a step on the way from a declaration to its objects.
type Stage int

// Stages.
const (
	StageSpec Stage = iota + 1
	StageSource
	StageValues
	StageRender
)

// StageError is a failure to get from a declaration to its objects.
type StageError struct {
	Stage Stage
	Err   error
}

func (e *StageError) Error() string { return e.Err.Error() }
func (e *StageError) Unwrap() error { return e.Err }

func stageError(stage Stage, err error) error {
	if renderjob.IsSpecError(err) {
		stage = StageSpec
	}
	return &StageError{Stage: stage, Err: err}
}

// Inputs are a declaration with its chart fetched and its values read.
// With only Release set, plans go by what is stored: they finish and repair, but make no revision.
type Inputs struct {
	Release *v1.HelmRelease
	Chart   *source.Chart
	Layers  *values.Layers
	// own is a digest of all that makes a new revision whenever it changes.
	own      string
	findings []plan.Finding
	// inFile says that the declaration is not the cluster's own.
	inFile bool
	// limits bound every render of the inputs.
	limits Limits
}

// storedOnly reports whether there is no chart to render, so that a plan can only finish or repair what is stored.
func (in *Inputs) storedOnly() bool { return in.Chart == nil }

// Digest changes whenever the chart, a value or a patch does.
func (in *Inputs) Digest() string {
	if in.storedOnly() {
		return ""
	}
	return in.own + in.Layers.GlobalDigest
}

// Resolve fetches a declaration's chart and reads its values. An index may be up to maxAge old.
// It renders nothing, and is cheap when nothing changed.
func (e *Engine) Resolve(ctx context.Context, declared input.Release, maxAge time.Duration) (*Inputs, error) {
	if isFromCluster(declared) {
		applied := *declared.Object
		applied.Spec.Values = values.AsApplied(&applied)
		declared.Object = &applied
	}
	release := declared.Object
	if err := helmrelease.Validate(release.Spec); err != nil {
		return nil, stageError(StageSpec, err)
	}
	if err := e.options.Limits.compileRules(ctx, release); err != nil {
		return nil, err
	}
	reader, err := e.readerFor(release)
	if err != nil {
		return nil, err
	}
	chart, err := e.fetch(ctx, reader, declared, maxAge)
	if err != nil {
		return nil, stageError(StageSource, err)
	}
	request := values.Request{
		Release: release, File: declared.File, Dir: declared.Dir, ValueLines: declared.ValueLines,
		ChartFiles: chart.Files, Globals: e.options.Globals, OperatorNamespace: e.options.OperatorNamespace,
		Reader: reader, UserKeys: e.options.UserKeys && e.lendsLogins(declared),
	}
	if bundled := declared.Bundled; bundled != nil {
		request.Files = bundled.Files
		for _, layer := range bundled.Layers {
			request.Given = append(request.Given, values.Given(layer))
		}
	}
	layers, err := values.Resolve(ctx, request)
	if err != nil {
		return nil, stageError(StageValues, err)
	}
	in := e.newInputs(declared, chart, layers)
	in.findings = append(in.findings, e.emptiedMaps(ctx, declared)...)
	return in, nil
}

func isFromCluster(declared input.Release) bool {
	return declared.File == "" && declared.Dir == "" && declared.Chart == nil
}

// lendsLogins reports whether a declaration gets the logins and keys of whoever runs skeg. A file is that person's own choice,
// but anyone may have written a resource in the cluster that acts as an account.
func (e *Engine) lendsLogins(declared input.Release) bool {
	return !isFromCluster(declared) || e.homeAccount(declared.Object) == ""
}

func (e *Engine) newInputs(declared input.Release, chart *source.Chart, layers *values.Layers) *Inputs {
	release := declared.Object
	in := &Inputs{
		Release: release, Chart: chart, Layers: layers, inFile: declared.Dir != "" || declared.Chart != nil, limits: e.options.Limits,
	}
	in.findings = append(append(in.findings, declared.Findings...), layers.Findings...)
	if chart.Stale != nil {
		in.findings = append(in.findings, finding.Warning(finding.SourceStale, "",
			"using the last known chart: "+chart.Stale.Error(), "A newer chart may exist. Check the source."))
	}
	// The stored digest must stay the same across versions of skeg, so unset fields leave no trace in it.
	in.own = digestOf(struct {
		Chart    string       `json:"chart"`
		Values   string       `json:"values"`
		Patches  []v1.Patch   `json:"patches,omitempty"`
		Images   []v1.Image   `json:"images,omitempty"`
		Metadata *v1.Metadata `json:"metadata,omitempty"`
	}{chart.ContentDigest, layers.OwnDigest, release.Spec.Patches, release.Spec.Images, release.Spec.CommonMetadata})
	return in
}

// Fetch returns a declaration's chart, and reads no values.
func (e *Engine) Fetch(ctx context.Context, declared input.Release) (*source.Chart, error) {
	reader, err := e.readerFor(declared.Object)
	if err != nil {
		return nil, err
	}
	return e.fetch(ctx, reader, declared, 0)
}

func (e *Engine) fetch(ctx context.Context, reader sourceReader, declared input.Release, maxAge time.Duration) (*source.Chart, error) {
	if declared.Chart != nil {
		return source.FromFiles(declared.Chart)
	}
	namespace := declared.Object.Namespace
	chart := declared.Object.Spec.Chart
	request := e.sourceRequest(declared.Object)
	request.BaseDir = declared.Dir
	request.MaxAge = maxAge
	request.Tenant = !e.lendsLogins(declared)
	var err error
	if chart.SecretRef != nil {
		if request.Credentials, err = reader.Secret(ctx, namespace, chart.SecretRef.Name); err != nil {
			return nil, fmt.Errorf("read spec.chart.secretRef: Secret %s/%s: %w", namespace, chart.SecretRef.Name, err)
		}
	}
	if chart.Verify != nil {
		if request.VerifyKeys, err = reader.Secret(ctx, namespace, chart.Verify.SecretRef.Name); err != nil {
			return nil, fmt.Errorf("read spec.chart.verify.secretRef: Secret %s/%s: %w", namespace, chart.Verify.SecretRef.Name, err)
		}
	}
	return e.options.Charts.Fetch(ctx, request)
}

// digestOf hashes the JSON of values that always have one.
func digestOf(value any) string {
	hash := sha256.New()
	if err := json.NewEncoder(hash).Encode(value); err != nil {
		panic(fmt.Sprintf("digest of %T: %v", value, err))
	}
	return hex.EncodeToString(hash.Sum(nil))
}
