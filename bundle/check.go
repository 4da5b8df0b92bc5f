package bundle

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
	"github.com/skeg-dev/skeg/internal/yamltext"
)

// plainName is what can be typed in a flag without quotes.
var plainName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// checker finds at once what would otherwise show only when some profile is applied.
type checker struct {
	Definition
	place func(yamltext.Path) string
	errs  []error
}

func check(definition Definition, place func(yamltext.Path) string) error {
	c := &checker{Definition: definition, place: place}
	c.releases()
	for _, name := range slices.Sorted(maps.Keys(c.Profiles)) {
		c.profile(name)
	}
	c.secretInputs()
	return errors.Join(c.errs...)
}

func (c *checker) reject(path yamltext.Path, format string, args ...any) {
	err := fmt.Errorf("%s: %w", path, fmt.Errorf(format, args...))
	if c.place != nil {
		err = fmt.Errorf("%s: %w", c.place(path), err)
	}
	c.errs = append(c.errs, err)
}

func keyOf(release *v1.HelmRelease) types.NamespacedName {
	return types.NamespacedName{Namespace: release.Namespace, Name: release.Name}
}

func (c *checker) releases() {
	byName := map[types.NamespacedName]*v1.HelmRelease{}
	goesBack := slices.ContainsFunc(c.Releases, func(r Release) bool { return r.HelmRelease.Spec.FailurePolicy == v1.FailureRollback })
	for _, release := range c.Releases {
		reject := func(err error) { c.errs = append(c.errs, fmt.Errorf("release %s: %w", release, err)) }
		declared := release.HelmRelease
		if err := input.Validate(declared); err != nil {
			reject(err)
		}
		if byName[keyOf(declared)] != nil {
			reject(errors.New("it is declared twice"))
		}
		byName[keyOf(declared)] = declared
		if kept := declared.Spec.MaxHistory; goesBack && kept != nil && *kept == 1 {
			reject(errors.New("spec.maxHistory is 1, which leaves nothing to go back to when the bundle is rolled back; keep at least 2"))
		}
		for i, from := range declared.Spec.ValuesFrom {
			if from.FileRef == nil || from.Optional {
				continue
			}
			if _, present := release.Files[from.FileRef.Path]; !present {
				reject(fmt.Errorf("spec.valuesFrom[%d]: there is no file %s", i, from.FileRef.Path))
			}
		}
	}
	for _, release := range c.Releases {
		if cycle := helmrelease.Cycle(keyOf(release.HelmRelease),
			func(name types.NamespacedName) *v1.HelmRelease { return byName[name] }); cycle != "" {
			c.errs = append(c.errs, fmt.Errorf("release %s: dependsOn forms a cycle: %s; remove one of its links", release, cycle))
			return
		}
	}
}

func (c *checker) profile(name string) {
	path := yamltext.Path{}.Key("profiles").Key(name)
	if !plainName.MatchString(name) {
		c.reject(path, "a profile's name is made of letters, digits, dots, hyphens and underscores")
	}
	overrides := c.Profiles[name].Releases
	for _, reference := range slices.Sorted(maps.Keys(overrides)) {
		path := path.Key("releases").Key(reference)
		i, err := c.find(reference)
		if err != nil {
			c.reject(path, "%w", err)
			continue
		}
		chart := c.Releases[i].Chart
		for _, tag := range slices.Sorted(maps.Keys(overrides[reference].Tags)) {
			if known := tagsOf(chart.files); !slices.Contains(known, tag) {
				c.reject(path.Key("tags").Key(tag), "no subchart of %s has this tag; they have %s", chart.name, listed(known))
			}
		}
	}
}

func (c *checker) secretInputs() {
	type destination struct {
		secret  string
		release int
		path    yamltext.Path
	}
	var taken []destination
	named := map[string]bool{}
	for i, secret := range c.SecretInputs {
		path := yamltext.Path{}.Key("secretInputs").Index(i)
		switch {
		case !plainName.MatchString(secret.Name):
			c.reject(path.Key("name"), "a secret input's name is made of letters, digits, dots, hyphens and underscores")
		case named[secret.Name]:
			c.reject(path.Key("name"), "%s is declared twice; give one entry several targets", secret.Name)
		case len(secret.Targets) == 0:
			c.reject(path.Key("targets"), "name at least one release and path")
		}
		named[secret.Name] = true
		for j, target := range secret.Targets {
			path := path.Key("targets").Index(j)
			release, unknown := c.find(target.Release)
			parsed, err := yamltext.ParsePath(target.Path)
			// A value inside another would replace it, or be replaced.
			clash := slices.IndexFunc(taken, func(other destination) bool {
				return other.release == release && (other.path.HasPrefix(parsed) || parsed.HasPrefix(other.path))
			})
			switch {
			case unknown != nil:
				c.reject(path.Key("release"), "%w", unknown)
			case err != nil:
				c.reject(path.Key("path"), "%w", err)
			case len(parsed) == 0:
				c.reject(path.Key("path"), "name a value, such as auth.password")
			case clash >= 0:
				c.reject(path.Key("path"), "the secret input %s sets %s already", taken[clash].secret, taken[clash].path)
			default:
				taken = append(taken, destination{secret.Name, release, parsed})
			}
		}
	}
}
