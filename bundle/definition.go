package bundle

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	v1 "github.com/skeg-dev/skeg/api/v1"
)

// Definition is what a bundle consists of.
//
// Profiles, secret inputs and a [Selection] refer to a release by its name, or by namespace/name where two share one.
type Definition struct {
	Name     string
	Releases []Release
	// Profiles are the bundle's variants, by name.
	Profiles     map[string]Profile
	SecretInputs []SecretInput
}

// Release is a HelmRelease with all that it would otherwise fetch or read from the disk.
type Release struct {
	// HelmRelease gives the name and the spec, with the order in dependsOn. It may leave its namespace to the [Selection].
	// Its spec.chart is not kept, since a URL may hold a password.
	HelmRelease *v1.HelmRelease
	Chart       *Chart
	// Files holds what each fileRef in spec.valuesFrom reads, by its path.
	Files map[string][]byte
}

// Profile is a variant of a bundle, such as that for one cloud provider.
type Profile struct {
	Description string `json:"description,omitempty"`
	// Releases says what the profile changes, by release.
	Releases map[string]Override `json:"releases,omitempty"`
}

// Override is what a profile changes in one release.
type Override struct {
	// Values lie above the release's spec.values, and merge as a later -f of helm does.
	Values map[string]any `json:"values,omitempty"`
	// Tags switch subcharts on and off, by the tags of their entries in Chart.yaml.
	Tags map[string]bool `json:"tags,omitempty"`
	// Omit leaves the release out. One that is installed already stays as it is.
	// False brings back a release that an earlier profile left out.
	Omit *bool `json:"omit,omitempty"`
}

// SecretInput declares a secret that must be given whenever the bundle is applied. A bundle never holds its value.
type SecretInput struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// Base64 hands the secret to the charts in that encoding. Without it, the secret must be UTF-8 text.
	Base64 bool `json:"base64,omitempty"`
	// Placeholder stands in where a chart is rendered without the secret, for a chart that checks its shape.
	Placeholder string   `json:"placeholder,omitempty"`
	Targets     []Target `json:"targets"`
}

// Target is a value that a secret input sets.
type Target struct {
	Release string `json:"release"`
	// Path is written like a targetPath in spec.valuesFrom, such as auth.keys[0].
	Path string `json:"path"`
}

// clone shares nothing with d but the charts, which nobody can change.
func (d Definition) clone() (Definition, error) {
	out := Definition{
		Name: d.Name, Releases: slices.Clone(d.Releases), Profiles: map[string]Profile{}, SecretInputs: slices.Clone(d.SecretInputs),
	}
	for i, release := range out.Releases {
		files := make(map[string][]byte, len(release.Files))
		for name, data := range release.Files {
			files[name] = bytes.Clone(data)
		}
		out.Releases[i] = Release{HelmRelease: release.HelmRelease.DeepCopy(), Chart: release.Chart, Files: files}
	}
	for name, profile := range d.Profiles {
		overrides := make(map[string]Override, len(profile.Releases))
		for release, override := range profile.Releases {
			values, err := plainValues(override.Values)
			if err != nil {
				return Definition{}, fmt.Errorf("profile %s: the values of %s: %w", name, release, err)
			}
			override.Values = values
			override.Tags = maps.Clone(override.Tags)
			if override.Omit != nil {
				override.Omit = new(*override.Omit)
			}
			overrides[release] = override
		}
		out.Profiles[name] = Profile{Description: profile.Description, Releases: overrides}
	}
	for i, secret := range out.SecretInputs {
		out.SecretInputs[i].Targets = slices.Clone(secret.Targets)
	}
	return out, nil
}

// plainValues copies a map or a struct into what Helm would read from a values file.
func plainValues(values any) (map[string]any, error) {
	data, err := json.Marshal(values)
	if err != nil {
		return nil, err
	}
	var plain map[string]any
	if json.Unmarshal(data, &plain) != nil {
		return nil, errors.New("they must be a map or a struct")
	}
	return plain, nil
}
