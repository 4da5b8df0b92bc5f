package fluxv1

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/skeg-dev/skeg/api/v1"
)

const longestReleaseName = 53

// Translate returns the skeg.dev/v1 resource for the same release, and what that does not say.
// A source of values that it cannot name becomes a required one in the resource's namespace, so that
// nothing is released without those values. gitRef is the old operator's --git-default-ref, or empty.
func Translate(old *HelmRelease, gitRef string) (*v1.HelmRelease, []Gap, error) {
	chart, err := old.chart(gitRef)
	if err := errors.Join(err, old.check()); err != nil {
		return nil, nil, err
	}
	release := &v1.HelmRelease{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1.GroupVersion.String(), Kind: v1.Kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: old.Namespace, Name: old.Name},
		Spec: v1.HelmReleaseSpec{
			Chart: chart, ReleaseName: old.ReleaseName(), TargetNamespace: old.Spec.TargetNamespace, Values: old.Spec.Values.DeepCopy(),
			CRDs: v1.CRDsCreate, Drift: &v1.Drift{Mode: v1.DriftIgnore},
		},
	}
	old.translatePolicies(&release.Spec)
	gaps := append(old.Unhonoured(Helm3), old.servedOnly()...)
	for i, layer := range old.Layers() {
		from, advice := old.translateLayer(i, layer)
		release.Spec.ValuesFrom = append(release.Spec.ValuesFrom, from)
		if advice != "" {
			gaps = append(gaps, Gap{layer.Field, advice})
		}
	}
	return release, gaps, nil
}

func (r *HelmRelease) check() error {
	var errs []error
	if name := r.ReleaseName(); len(name) > longestReleaseName || len(validation.IsDNS1123Subdomain(name)) > 0 {
		errs = append(errs, fmt.Errorf("the release name %q is not up to %d lower-case letters, digits, dashes and dots; set spec.releaseName",
			name, longestReleaseName))
	}
	if len(validation.IsDNS1123Label(r.TargetNamespace())) > 0 {
		errs = append(errs, fmt.Errorf("%q is not the name of a namespace; correct spec.targetNamespace", r.TargetNamespace()))
	}
	if version := r.Spec.HelmVersion; version != "" && version != Helm2 && version != Helm3 {
		errs = append(errs, fmt.Errorf("spec.helmVersion %q is unknown; use v2 or v3", version))
	}
	if values := r.Spec.Values; values != nil && !strings.HasPrefix(string(values.Raw), "{") {
		errs = append(errs, errors.New("spec.values must be a map"))
	}
	for _, layer := range r.Layers() {
		if layer.Name == "" {
			errs = append(errs, fmt.Errorf("%s names nothing; complete it or remove it", layer.Field))
		}
	}
	return errors.Join(errs...)
}

func (r *HelmRelease) chart(gitRef string) (v1.Chart, error) {
	old := r.Spec.Chart
	switch {
	case old.FromGit():
		chart := v1.Chart{Git: old.Git, Ref: cmp.Or(old.Ref, gitRef, DefaultGitRef), Path: old.Path, SkipDependencyUpdate: old.SkipDepUpdate}
		if r.API() == Beta {
			chart.Ref = cmp.Or(old.Ref, DefaultGitRef)
		}
		if login := r.Login(); login != nil {
			chart.SecretRef = &v1.SecretReference{Name: login.Name}
		}
		return chart, nil
	case old.Repository == "" || old.Name == "" || old.Version == "":
		return v1.Chart{}, errors.New("spec.chart is incomplete; give git and path, or repository, name and version")
	}
	if scheme, _, _ := strings.Cut(old.Repository, "://"); scheme != "https" && scheme != "http" && scheme != "oci" {
		return v1.Chart{}, errors.New("spec.chart.repository is not an https, http or oci URL, and skeg runs no downloader plugin; serve the chart in one of those ways")
	}
	return v1.Chart{Repository: old.Repository, Name: old.Name, Version: old.Version}, nil
}

func (r *HelmRelease) translatePolicies(spec *v1.HelmReleaseSpec) {
	old := r.Spec
	if old.Timeout > 0 {
		spec.Timeout = &metav1.Duration{Duration: Timeout(old.Timeout)}
	}
	if !r.Waits(false) {
		spec.Wait = v1.WaitNone
	}
	if old.SkipCRDs {
		spec.CRDs = v1.CRDsSkip
	}
	if old.MaxHistory != nil {
		spec.MaxHistory = new(max(*old.MaxHistory, 0))
	}
	if old.ForceUpgrade && r.meansHelm2() {
		spec.Recreate = everyKind()
	}
	if old.Test.Enable {
		spec.Test = &v1.Test{Enable: true, IgnoreFailures: old.Test.IgnoreFailures}
	}
	if old.Rollback.Enable {
		spec.FailurePolicy = v1.FailureRollback
	}
	if retries := old.Rollback.Retries(); retries > 0 {
		spec.MaxRetries = &retries
	}
}

// meansHelm2 reports whether the spec was surely written for Helm 2, whose --force deletes and recreates.
func (r *HelmRelease) meansHelm2() bool { return r.API() == Beta || r.Spec.HelmVersion == Helm2 }

func everyKind() []v1.Selector { return []v1.Selector{{Kind: ".*"}} }

func (r *HelmRelease) translateLayer(index int, layer Layer) (from v1.ValuesReference, advice string) {
	key := &v1.KeyReference{Name: layer.Name}
	if layer.Key != defaultKey {
		key.Key = layer.Key
	}
	standIn := &v1.KeyReference{Name: fmt.Sprintf("%.240s-values-%d", r.Name, index)}
	put := fmt.Sprintf("put the document in the ConfigMap %s/%s, under the key %s", r.Namespace, standIn.Name, defaultKey)
	switch layer.Origin {
	case FromURL:
		return v1.ValuesReference{ConfigMapKeyRef: standIn}, "skeg.dev/v1 reads no values from a URL; " + put
	case FromChartFile:
		if !fs.ValidPath(layer.Name) {
			return v1.ValuesReference{ConfigMapKeyRef: standIn}, "skeg.dev/v1 reads no file outside the chart; " + put
		}
		return v1.ValuesReference{ChartFileRef: &v1.FileReference{Path: layer.Name}, Optional: layer.Optional}, ""
	case FromSecret:
		from.SecretKeyRef = key
	case FromConfigMap:
		from.ConfigMapKeyRef = key
	}
	if layer.Namespace != r.Namespace {
		// The own namespace may have another object of the same name.
		key.Name = standIn.Name
		return from, r.copyAdvice(layer.Namespace, layer.Name) + ", as " + key.Name
	}
	from.Optional = layer.Optional
	return from, ""
}

func (r *HelmRelease) copyAdvice(namespace, name string) string {
	return fmt.Sprintf("skeg.dev/v1 reads only its own namespace; copy %s/%s to namespace %s", namespace, name, r.Namespace)
}

// Stage is a part of a release's life for which the old resource has settings of its own.
type Stage int

// Stages.
const (
	StageUpgrade Stage = iota
	StageInstall
	StageTest
	StageRollback
)

// During returns the translated spec as it holds for one stage.
func (r *HelmRelease) During(stage Stage, spec v1.HelmReleaseSpec) v1.HelmReleaseSpec {
	waitIf := func(waits bool) v1.WaitPolicy {
		if waits {
			return v1.WaitReady
		}
		return v1.WaitNone
	}
	switch stage {
	case StageUpgrade:
		spec.FailurePolicy = cmp.Or(spec.FailurePolicy, v1.FailureStop)
	case StageInstall:
		spec.Wait = waitIf(r.Waits(true))
		spec.FailurePolicy = v1.FailureRetry
		spec.MaxRetries = nil
	case StageTest:
		spec.Timeout = &metav1.Duration{Duration: Timeout(r.Spec.Test.Timeout)}
	case StageRollback:
		rollback := r.Spec.Rollback
		spec.Wait = waitIf(rollback.Wait)
		spec.Timeout = &metav1.Duration{Duration: Timeout(rollback.Timeout)}
		spec.Recreate = nil
		if rollback.DisableHooks {
			spec.Hooks = v1.HooksSkip
		}
		if rollback.Force && r.meansHelm2() {
			spec.Recreate = everyKind()
		}
	}
	return spec
}
