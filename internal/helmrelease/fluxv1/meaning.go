package fluxv1

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"strings"
	"time"
)

const (
	defaultTimeout    = 300 * time.Second
	defaultMaxRetries = 5
	defaultKey        = "values.yaml"
	// DefaultGitRef is the branch of a chart that names none, unless --git-default-ref says otherwise.
	DefaultGitRef = "master"
)

// TargetNamespace receives the release's objects, and on Helm 3 its records.
func (r *HelmRelease) TargetNamespace() string { return cmp.Or(r.Spec.TargetNamespace, r.Namespace) }

// ReleaseName is the name that `helm list` shows.
func (r *HelmRelease) ReleaseName() string {
	switch {
	case r.Spec.ReleaseName != "":
		return r.Spec.ReleaseName
	case r.TargetNamespace() != r.Namespace:
		return r.Namespace + "-" + r.TargetNamespace() + "-" + r.Name
	}
	return r.Namespace + "-" + r.Name
}

// Antecedent is how the release's objects name this resource.
func (r *HelmRelease) Antecedent() string { return r.Namespace + ":helmrelease/" + r.Name }

// HandedOver reports whether skeg was told to leave the release alone.
func (r *HelmRelease) HandedOver() bool { return r.Annotations[HandOverAnnotation] == "true" }

// Waits reports whether an install, or else an upgrade, waits for its objects to be ready.
func (r *HelmRelease) Waits(install bool) bool {
	switch {
	case r.API() == Beta:
		return !install && r.Spec.Rollback.Enable
	case r.Spec.Wait != nil:
		return *r.Spec.Wait
	}
	return r.Spec.Rollback.Enable || r.Spec.Test.Enable
}

// ResetsValues reports whether an upgrade always starts from the declared values alone.
func (r *HelmRelease) ResetsValues() bool {
	if r.Spec.ResetValues == nil {
		return r.API() == V1
	}
	return *r.Spec.ResetValues
}

// ReusesValues reports whether an upgrade lays the declared values over the release's. A resource that neither resets
// nor reuses keeps the release's values only when it declares none.
func (r *HelmRelease) ReusesValues() bool { return r.API() == V1 && !r.ResetsValues() }

// Retries is how often an upgrade that was rolled back is tried again.
func (r Rollback) Retries() int32 {
	switch {
	case !r.Enable || !r.Retry:
		return 0
	case r.MaxRetries == nil:
		return defaultMaxRetries
	case *r.MaxRetries == 0:
		return math.MaxInt32
	}
	return int32(min(max(*r.MaxRetries, 0), math.MaxInt32))
}

// OutOfRetries reports whether the status tells of a rollback after which the upgrade is not tried again.
func (r *HelmRelease) OutOfRetries() bool {
	retries := int64(r.Spec.Rollback.Retries())
	return r.Status.Is(ConditionRolledBack) && (retries == 0 || r.Status.RollbackCount > retries)
}

// Timeout turns one of the spec's timeouts into a duration.
func Timeout(seconds int64) time.Duration {
	if seconds <= 0 {
		return defaultTimeout
	}
	return time.Duration(min(seconds, math.MaxInt32)) * time.Second
}

// FromGit reports whether the chart comes from git, which wins when both shapes are complete.
func (c Chart) FromGit() bool { return c.Git != "" && c.Path != "" }

// Login is the Secret with the chart's user name and password, or nil. Only git over HTTPS has one.
func (r *HelmRelease) Login() *Reference {
	chart := r.Spec.Chart
	if chart.SecretRef == nil || !chart.FromGit() || !strings.HasPrefix(strings.ToLower(chart.Git), "https://") {
		return nil
	}
	return &Reference{Name: chart.SecretRef.Name, Namespace: cmp.Or(chart.SecretRef.Namespace, r.Namespace)}
}

// Origin is the kind of place that a [Layer] comes from.
type Origin string

// Origins, named as their fields are.
const (
	FromConfigMap Origin = "configMapKeyRef"
	FromSecret    Origin = "secretKeyRef"
	FromURL       Origin = "externalSourceRef"
	FromChartFile Origin = "chartFileRef"
)

// Layer is one document of values, with its defaults filled in.
type Layer struct {
	// Field is its place in the spec.
	Field  string
	Origin Origin
	// Namespace, Name and Key are those of a Secret or ConfigMap. Otherwise Name is the URL or the path.
	Namespace, Name, Key string
	Optional             bool
}

// Layers lists the documents that lie under spec.values, lowest first.
func (r *HelmRelease) Layers() []Layer {
	var layers []Layer
	for i, secret := range r.Spec.ValueFileSecrets {
		layers = append(layers, Layer{
			Field: fmt.Sprintf("spec.valueFileSecrets[%d]", i), Origin: FromSecret, Namespace: r.Namespace, Name: secret.Name, Key: defaultKey,
		})
	}
	keyed := func(origin Origin, ref *KeyReference) Layer {
		return Layer{
			Origin: origin, Namespace: cmp.Or(ref.Namespace, r.Namespace), Name: ref.Name, Key: cmp.Or(ref.Key, defaultKey), Optional: ref.Optional,
		}
	}
	for i, from := range r.Spec.ValuesFrom {
		var layer Layer
		switch {
		case from.ConfigMapKeyRef != nil:
			layer = keyed(FromConfigMap, from.ConfigMapKeyRef)
		case from.SecretKeyRef != nil:
			layer = keyed(FromSecret, from.SecretKeyRef)
		case from.ExternalSourceRef != nil:
			layer = Layer{Origin: FromURL, Name: from.ExternalSourceRef.URL, Optional: from.ExternalSourceRef.Optional}
		case from.ChartFileRef != nil:
			layer = Layer{Origin: FromChartFile, Name: path.Join(".", from.ChartFileRef.Path), Optional: from.ChartFileRef.Optional}
		default:
			continue
		}
		layer.Field = fmt.Sprintf("spec.valuesFrom[%d].%s", i, layer.Origin)
		// The old operator never found a file in a packaged chart. To read one now would change the release.
		if layer.Origin != FromChartFile || !layer.Optional || r.Spec.Chart.FromGit() {
			layers = append(layers, layer)
		}
	}
	return layers
}
