package source

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAllowedSourcesEndAtWholeNames(t *testing.T) {
	f := newFixture(t, Options{AllowedSources: []string{"https://charts.example/team", "oci://registry.example/team/web", "git@git.example:team/deploy.git"}})
	for raw, want := range map[string]bool{
		"https://charts.example/team":                  true,
		"https://user@CHARTS.example:443/team/sub/":    true,
		"ssh://git@git.example/team/deploy":            true,
		"http://charts.example/team":                   false,
		"https://charts.example:8443/team":             false,
		"https://charts.example.other.example/team":    false,
		"https://charts.example@other.example/team":    false,
		"https://charts.example/team-b":                false,
		"https://charts.example/?/team/":               false,
		"https://charts.example/team/../other":         false,
		"https://charts.example/team/%2e%2e/other":     false,
		"https://charts.example/team/%252e%252e/other": false,
		"https://charts.example/team/..;/other":        false,
		"ssh://git@git.example/team/deploy-b.git":      false,
	} {
		u, err := url.Parse(raw)
		require.NoError(t, err)
		assert.Equal(t, want, f.Permit(u) == nil, raw)
	}
	registry := &url.URL{Scheme: "oci", Host: "registry.example", Path: "/team"}
	for name, want := range map[string]bool{"web": true, "api": false, "web/../api": false} {
		assert.Equal(t, want, f.permitRepository(registry, name) == nil, name)
	}
}
