package source

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/agnivade/levenshtein"

	"github.com/skeg-dev/skeg/internal/chart/source/fault"
)

const suggestions = 5

// wanted is an exact version or a range. The empty one is any stable version.
type wanted struct {
	text       string
	constraint *semver.Constraints
	exact      *semver.Version // nil for a range
}

func parseWanted(text string) (wanted, error) {
	text = strings.TrimSpace(text)
	constraint, err := semver.NewConstraint(cmp.Or(text, "*"))
	if err != nil {
		return wanted{}, fmt.Errorf("%q is neither a version nor a range; use a form like 1.2.3, ^1.2.0 or 1.x", text)
	}
	exact, _ := semver.StrictNewVersion(strings.TrimPrefix(text, "v"))
	return wanted{text, constraint, exact}, nil
}

func (w wanted) admits(version string) bool {
	v, err := semver.NewVersion(version)
	if err != nil {
		return false
	}
	// Ranges ignore build metadata, but someone who names a build wants that one.
	return w.constraint.Check(v) && (w.exact == nil || w.exact.Metadata() == "" || w.exact.Metadata() == v.Metadata())
}

// fits is admits for a chart that is at hand, where no version means any, pre-releases too.
func (w wanted) fits(version string) bool { return w.text == "" || w.admits(version) }

// pick chooses from versions that are sorted newest first. As in Helm, 1.2 is a range only if no version is spelt so.
func (w wanted) pick(versions []string) (string, error) {
	if slices.Contains(versions, w.text) {
		return w.text, nil
	}
	if i := slices.IndexFunc(versions, w.admits); i >= 0 {
		return versions[i], nil
	}
	switch {
	case len(versions) == 0:
		return "", fault.New(fault.ErrMissing, "it has no usable version; publish one")
	case w.text == "":
		return "", fault.New(fault.ErrMissing, "it has only pre-releases; ask for one of them, such as %s", firstFew(versions))
	}
	return "", fault.New(fault.ErrMissing, "no version matches %s; the newest are %s", w.text, firstFew(versions))
}

// newestFirst sorts versions, and drops what is not one.
func newestFirst(names []string) []string {
	var versions []*semver.Version
	for _, name := range names {
		if v, err := semver.NewVersion(name); err == nil {
			versions = append(versions, v)
		}
	}
	slices.SortFunc(versions, func(a, b *semver.Version) int {
		return cmp.Or(b.Compare(a), compareBuilds(b, a), strings.Compare(a.Original(), b.Original()))
	})
	sorted := make([]string, len(versions))
	for i, v := range versions {
		sorted[i] = v.Original()
	}
	return slices.Compact(sorted)
}

// compareBuilds orders what semver leaves equal, so that build.10 follows build.9.
func compareBuilds(a, b *semver.Version) int {
	return semver.New(0, 0, 0, a.Metadata(), "").Compare(semver.New(0, 0, 0, b.Metadata(), ""))
}

// amongTags keeps the tags with three numbers, and the one that is asked for by name. A tag like 20240101 would outrank every version.
func (w wanted) amongTags(tags []string) []string {
	return slices.DeleteFunc(slices.Clone(tags), func(tag string) bool {
		_, err := semver.StrictNewVersion(strings.TrimPrefix(tag, "v"))
		return err != nil && tag != w.text
	})
}

// isFloatingTagOf reports whether a tag is a short one, such as 1.2, that may stand for the version.
func isFloatingTagOf(tag, version string) bool {
	want, err := parseWanted(tag)
	return err == nil && want.exact == nil && want.admits(version)
}

// nearest suggests the names most like one that was not found.
func nearest(name string, names []string) string {
	if len(names) == 0 {
		return "there are none"
	}
	distance := make(map[string]int, len(names))
	for _, n := range names {
		distance[n] = levenshtein.ComputeDistance(name, n)
	}
	return "the nearest are " + firstFew(slices.SortedFunc(slices.Values(names), func(a, b string) int {
		return cmp.Or(distance[a]-distance[b], strings.Compare(a, b))
	}))
}

func firstFew(names []string) string { return strings.Join(names[:min(len(names), suggestions)], ", ") }
