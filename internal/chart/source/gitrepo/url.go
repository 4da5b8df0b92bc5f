// Package gitrepo reads commits from git servers into a mirror in the cache, with no git program.
//
// It uses go-git's formats and object store, but makes its own connections: go-git's cannot be
// cancelled over SSH, and read the user's SSH configuration whoever asks.
package gitrepo

import (
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/skeg-dev/skeg/internal/chart/source/remote"
)

var scpStyle = regexp.MustCompile(`^(?:([^@/:]+)@)?(\[[0-9a-fA-F:]+\]|[\w.-]{2,}):([^:].*)$`)

// ParseURL reads a git URL. One in scp style becomes an ssh URL whose path may be relative.
// Local paths and file:// are refused.
func ParseURL(raw string) (*url.URL, error) {
	u, err := url.Parse(raw)
	if m := scpStyle.FindStringSubmatch(raw); m != nil && !strings.Contains(raw, "://") && !strings.Contains(m[3], "@") {
		u = &url.URL{Scheme: "ssh", Host: m[2], Path: m[3]}
		err = nil
		if m[1] != "" {
			u.User = url.User(m[1])
		}
	}
	if err == nil && (u.Scheme == "git+ssh" || u.Scheme == "ssh+git") {
		u.Scheme = "ssh"
	}
	if err != nil || u.Hostname() == "" || !slices.Contains([]string{"https", "http", "ssh", "git"}, u.Scheme) ||
		strings.HasPrefix(u.Path, "-") || strings.ContainsFunc(u.Path, unicode.IsControl) {
		return nil, fmt.Errorf("%q is not a git URL; use the form https://HOST/PATH, ssh://USER@HOST/PATH, USER@HOST:PATH or git://HOST/PATH",
			remote.Redact(raw))
	}
	// Other tools name a branch so. To pass over it would deploy another.
	if u.RawQuery != "" || u.Fragment != "" {
		return nil, fmt.Errorf("the git URL %q goes on after a ? or #; remove that, and name a branch or tag in chart.ref", remote.Redact(raw))
	}
	u.Path = strings.TrimRight(u.Path, "/")
	u.RawPath = ""
	return u, nil
}

// submoduleURL reads a URL in .gitmodules, which may be relative to the parent's.
func submoduleURL(parent *url.URL, raw string) (*url.URL, error) {
	if !strings.HasPrefix(raw, "./") && !strings.HasPrefix(raw, "../") {
		return ParseURL(raw)
	}
	u := *parent
	if u.Path = path.Join(u.Path, raw); strings.HasPrefix(u.Path, "-") || strings.ContainsFunc(u.Path, unicode.IsControl) {
		return nil, fmt.Errorf("%q is not a git URL; correct it in .gitmodules", remote.Redact(raw))
	}
	return &u, nil
}
