package source

import (
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strings"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/source/fault"
	"github.com/skeg-dev/skeg/internal/chart/source/remote"
)

var digestPattern = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

func isLocal(c v1.Chart) bool { return c.Repository == "" && c.Git == "" }

func isOCI(c v1.Chart) bool { return strings.HasPrefix(c.Repository, "oci://") }

func invalid(format string, args ...any) error { return fault.New(ErrInvalid, format, args...) }

// validate repeats the CRD's rules, because the CLI and the library have no API server before them.
func validate(r Request) error {
	c := r.Chart
	switch {
	case c.Repository != "" && (c.Git != "" || c.Path != ""):
		return invalid("chart.repository cannot go with chart.git or chart.path; keep one source")
	case isLocal(c) && c.Path == "":
		return invalid("chart names no source; give repository and name, git and path, or path")
	case c.Repository != "" && c.Name == "":
		return invalid("chart.name is missing; name the chart in the repository")
	case c.Repository == "" && (c.Name != "" || c.Version != ""):
		return invalid("chart.name and chart.version go only with chart.repository; remove them")
	case c.Git == "" && c.Ref != "":
		return invalid("chart.ref goes only with chart.git; remove it")
	case c.Digest != "" && !digestPattern.MatchString(c.Digest):
		return invalid("chart.digest is not sha256: and 64 hex digits; copy it from status.chart.digest")
	case isLocal(c) && r.BaseDir == "":
		return invalid("chart.path alone names a local file, which only the CLI reads; add chart.git, or use chart.repository")
	case c.Git != "" && strings.HasPrefix(gitPath(c)+"/", "../"):
		return invalid("chart.path %s leaves the repository; give the chart's folder from the repository's top", c.Path)
	}
	if _, err := parseWanted(c.Version); err != nil {
		return invalid("chart.version: %w", err)
	}
	return validateVerify(c)
}

func validateVerify(c v1.Chart) error {
	switch {
	case c.Verify == nil:
		return nil
	case c.Verify.Provider != v1.VerifyCosign && c.Verify.Provider != v1.VerifyProvenance:
		return invalid("chart.verify.provider %q is unknown; use Cosign or Provenance", c.Verify.Provider)
	case c.Repository == "":
		return invalid("chart.verify needs chart.repository; pin any other chart with chart.digest, or a commit in chart.ref")
	case c.Verify.Provider == v1.VerifyCosign && !isOCI(c):
		return invalid("chart.verify.provider Cosign needs an oci:// repository; use Provenance")
	}
	return nil
}

func gitPath(c v1.Chart) string { return path.Clean(strings.TrimLeft(c.Path, "/")) }

// parseRepository reads the URL of a chart repository or registry.
func parseRepository(raw string) (*url.URL, error) {
	u, err := url.Parse(raw)
	if err != nil || u.Hostname() == "" || fetcherFor(u.Scheme) == nil {
		return nil, fmt.Errorf("%q is not a repository's URL; use the form https://HOST/PATH or oci://HOST/PATH", remote.Redact(raw))
	}
	return u, nil
}

// describe names a chart in a message.
func describe(c v1.Chart) string {
	switch {
	case c.Git != "":
		return fmt.Sprintf("chart %s from %s", gitPath(c), remote.Redact(c.Git))
	case c.Repository != "":
		return fmt.Sprintf("chart %s from %s", c.Name, remote.Redact(c.Repository))
	}
	return "chart " + c.Path
}

// checkPin counts a mismatch as missing, because the pin may be newer than what is known of the source.
func checkPin(c v1.Chart, digest string) error {
	if c.Digest != "" && c.Digest != digest {
		return fault.New(fault.ErrMissing, "its digest is %s, but chart.digest pins %s; change the pin only if you expected the chart to change",
			digest, c.Digest)
	}
	return nil
}
