package source

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/skeg-dev/skeg/internal/chart/source/gitrepo"
	"github.com/skeg-dev/skeg/internal/chart/source/remote"
)

// allowList holds the prefixes of --allow-source, in their plain form. An empty one allows all.
type allowList []string

func parseAllowList(prefixes []string) (allowList, error) {
	var list allowList
	for _, prefix := range prefixes {
		u, err := parseRepository(prefix)
		if err != nil {
			u, err = gitrepo.ParseURL(prefix)
		}
		if err != nil || u.RawQuery != "" || strings.ContainsAny(prefix, "* \t\n") || plainForm(u) == "" {
			return nil, fmt.Errorf("--allow-source %q is not the start of a URL; use a form such as https://HOST/PATH, oci://HOST/PATH or ssh://HOST/PATH",
				remote.Redact(prefix))
		}
		list = append(list, plainForm(u))
	}
	return list, nil
}

// plainForm spells a URL so that a prefix of it ends at a whole host or folder. It returns "" for a path that
// some server might take to lead upwards.
func plainForm(u *url.URL) string {
	if strings.Contains(u.Path, "..") || strings.ContainsAny(u.Path, `\%`) {
		return ""
	}
	path := strings.TrimSuffix(strings.Trim(u.Path, "/"), ".git")
	return strings.TrimSuffix(remote.Origin(u)+"/"+path, "/") + "/"
}

// Permit refuses a URL that --allow-source does not cover.
func (f *Fetcher) Permit(u *url.URL) error {
	plain := plainForm(u)
	if len(f.allowed) == 0 || slices.ContainsFunc(f.allowed, func(prefix string) bool { return strings.HasPrefix(plain, prefix) }) {
		return nil
	}
	return invalid("%s is not an allowed source; use another, or ask the operator's administrator to add it to --allow-source",
		remote.Redact(u.String()))
}

// permitRepository covers the chart's name too, since in a registry that is a part of the path.
func (f *Fetcher) permitRepository(u *url.URL, name string) error {
	whole := *u
	if u.Scheme == "oci" {
		whole.Path = strings.TrimRight(u.Path, "/") + "/" + name
		whole.RawPath = ""
	}
	return f.Permit(&whole)
}
