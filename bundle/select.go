package bundle

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine/batch"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
)

// ErrUnknownProfile says that a selection names a profile that the bundle lacks. The error lists those that it has.
var ErrUnknownProfile = errors.New("unknown profile")

// It is valid base64, since charts often decode a key.
const defaultPlaceholder = "PLACEHOLDER0PLACEHOLDER0"

// Selection says how to use a bundle this time. Its JSON form and its printed form leave the secrets out.
type Selection struct {
	// Profiles are stacked in this order, so a later one wins.
	Profiles []string `json:"profiles,omitempty"`
	// Namespace is for the releases that name none. Default: default.
	Namespace string `json:"namespace,omitempty"`
	// Values lie above the profiles, by release. Each is a map or a struct, and goes through encoding/json.
	// A null removes a chart's default, so tag a struct's optional fields omitempty. Plans show these values.
	Values map[string]any `json:"values,omitempty"`
	// SecretInputs has the value of each secret input, by name. Planning needs them; deleting and reading status do not.
	SecretInputs map[string][]byte `json:"-"`
}

// Format prints the selection as fmt would, but of each secret only the name.
func (s Selection) Format(to fmt.State, verb rune) {
	type fields Selection
	shown := fields(s)
	shown.SecretInputs = make(map[string][]byte, len(s.SecretInputs))
	for name := range s.SecretInputs {
		shown.SecretInputs[name] = nil
	}
	_, _ = fmt.Fprintf(to, fmt.FormatString(to, verb), shown)
}

// Set is a bundle's releases as one [Selection] has them, for a [github.com/skeg-dev/skeg/release.Client].
// Nothing changes it, so it is safe for concurrent use.
type Set struct{ selected }

// selected hands the releases to the client through a method that no other module can name.
type selected = batch.Selected

// HelmReleases returns a copy of each release that was not left out, for the client's methods that go by what is stored,
// such as PlanRollback. They lack the charts and all that the selection adds to the values.
func (s *Set) HelmReleases() []*v1.HelmRelease {
	var releases []*v1.HelmRelease
	for _, declared := range batch.ReleasesOf(s) {
		releases = append(releases, declared.Object.DeepCopy())
	}
	return releases
}

// Select applies a selection. It changes neither the bundle nor the selection, and keeps no reference to the latter.
func (b *Bundle) Select(selection Selection) (*Set, error) {
	s := &selector{Definition: b.definition, omitted: map[types.NamespacedName]*v1.HelmRelease{}}
	if err := s.place(cmp.Or(selection.Namespace, corev1.NamespaceDefault)); err != nil {
		return nil, err
	}
	if err := errors.Join(s.addProfiles(selection.Profiles), s.addValues(selection.Values), s.addSecrets(selection.SecretInputs)); err != nil {
		return nil, err
	}
	kept := slices.DeleteFunc(s.releases, func(declared input.Release) bool { return s.omitted[keyOf(declared.Object)] != nil })
	if len(kept) == 0 {
		return nil, errors.New("the selection leaves no release in the bundle")
	}
	for _, declared := range kept {
		s.bridge(declared.Object)
	}
	return &Set{batch.Select(kept)}, nil
}

// selector builds one set. Its releases are in the order of the definition's.
type selector struct {
	Definition
	releases []input.Release
	omitted  map[types.NamespacedName]*v1.HelmRelease
}

func (s *selector) place(namespace string) error {
	if problems := apivalidation.ValidateNamespaceName(namespace, false); len(problems) > 0 {
		return fmt.Errorf("namespace %q: %s", namespace, problems[0])
	}
	for _, release := range s.Releases {
		object := release.HelmRelease.DeepCopy()
		object.Namespace = cmp.Or(object.Namespace, namespace)
		if slices.ContainsFunc(s.releases, func(other input.Release) bool { return keyOf(other.Object) == keyOf(object) }) {
			return fmt.Errorf("two releases would be %s; use another namespace", keyOf(object))
		}
		s.releases = append(s.releases, input.Release{Object: object, Chart: release.Chart.files, Bundled: &input.Bundled{Files: release.Files}})
	}
	return nil
}

func (s *selector) addLayer(release int, layer input.Layer) {
	bundled := s.releases[release].Bundled
	bundled.Layers = append(bundled.Layers, layer)
}

func (s *selector) addProfiles(names []string) error {
	for _, name := range names {
		profile, known := s.Profiles[name]
		if !known {
			return fmt.Errorf("%w %q; the bundle has %s", ErrUnknownProfile, name, listed(slices.Collect(maps.Keys(s.Profiles))))
		}
		for _, reference := range slices.Sorted(maps.Keys(profile.Releases)) {
			i, err := s.find(reference)
			if err != nil {
				return err
			}
			override := profile.Releases[reference]
			switch object := s.releases[i].Object; {
			case override.Omit == nil:
			case *override.Omit:
				s.omitted[keyOf(object)] = object
			default:
				delete(s.omitted, keyOf(object))
			}
			s.addLayer(i, input.Layer{Source: "profile " + name, Values: override.withTags()})
		}
	}
	return nil
}

func (o Override) withTags() map[string]any {
	if len(o.Tags) == 0 {
		return o.Values
	}
	tags := make(map[string]any, len(o.Tags))
	for tag, on := range o.Tags {
		tags[tag] = on
	}
	return loader.MergeMaps(o.Values, map[string]any{"tags": tags})
}

func (s *selector) addValues(given map[string]any) error {
	for _, reference := range slices.Sorted(maps.Keys(given)) {
		i, unknown := s.find(reference)
		values, err := plainValues(given[reference])
		if err := cmp.Or(unknown, err); err != nil {
			return fmt.Errorf("the values for %s: %w", reference, err)
		}
		s.addLayer(i, input.Layer{Source: "run-time values", Values: values})
	}
	return nil
}

func (s *selector) addSecrets(given map[string][]byte) error {
	var names []string
	for _, secret := range s.SecretInputs {
		names = append(names, secret.Name)
		value, present := given[secret.Name]
		text := cmp.Or(secret.Placeholder, defaultPlaceholder)
		switch {
		case !present:
		case len(value) == 0:
			return fmt.Errorf("the secret input %s is empty", secret.Name)
		case secret.Base64:
			text = base64.StdEncoding.EncodeToString(value)
		case !utf8.Valid(value):
			return fmt.Errorf("the secret input %s is not UTF-8 text, which Helm's record would damage; give text, or declare it with base64: true",
				secret.Name)
		default:
			text = string(value)
		}
		for _, target := range secret.Targets {
			i, err := s.find(target.Release)
			if err != nil {
				return err
			}
			s.addLayer(i, input.Layer{Source: "secret input " + secret.Name, TargetPath: target.Path, Text: text})
			if !present {
				noteMissing(&s.releases[i], secret.Name)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(names, name) {
			return fmt.Errorf("unknown secret input %q; the bundle has %s", name, listed(names))
		}
	}
	return nil
}

func noteMissing(declared *input.Release, name string) {
	declared.Bundled.Missing = append(declared.Bundled.Missing, name)
	declared.Findings = append(declared.Findings, finding.Unchecked(finding.SecretInputMissing, "",
		"a placeholder stands in for the secret input "+name+", so what depends on it is not as shown; give --secret-input "+name+"=@FILE"))
}

// bridge replaces each dependency that was left out by that release's own, so that the rest keep their order.
func (s *selector) bridge(release *v1.HelmRelease) {
	pending := helmrelease.Dependencies(release)
	seen := map[types.NamespacedName]bool{}
	release.Spec.DependsOn = nil
	for len(pending) > 0 {
		name := pending[0]
		pending = pending[1:]
		switch omitted := s.omitted[name]; {
		case seen[name]:
		case omitted != nil:
			pending = append(pending, helmrelease.Dependencies(omitted)...)
		default:
			release.Spec.DependsOn = append(release.Spec.DependsOn, v1.Dependency{Name: name.Name, Namespace: name.Namespace})
		}
		seen[name] = true
	}
}
