package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	chart "helm.sh/helm/v4/pkg/chart/v2"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/source/chartfs"
	"github.com/skeg-dev/skeg/internal/chart/source/remote"
	"github.com/skeg-dev/skeg/internal/limit"
)

// fetchedDependency is a remote dependency, and what it came to.
type fetchedDependency struct {
	chart   v1.Chart
	content content
}

// assembly gathers a chart and its dependencies from a checkout, in memory.
type assembly struct {
	*job
	checkout fs.FS
	budget   chartfs.Budget
	open     []string // the folders being assembled, outermost first
}

// subchart is a chart for charts/.
type subchart struct {
	chartfs.Subchart
	name, version string
}

// parent is a chart whose dependencies are being resolved.
type parent struct {
	dir      string
	vendored []subchart
	lockFile string
	lock     chart.Lock
}

func (j *job) assemble(ctx context.Context, checkout fs.FS, dir string) (chartfs.Files, error) {
	return (&assembly{job: j, checkout: checkout}).load(ctx, dir)
}

func (a *assembly) load(ctx context.Context, dir string) (chartfs.Files, error) {
	if i := slices.Index(a.open, dir); i >= 0 {
		return nil, fmt.Errorf("the dependencies form a cycle, %s; remove one of them",
			strings.Join(slices.Concat(a.open[i:], []string{dir}), " -> "))
	}
	if len(a.open) > chartfs.MaxDepth {
		return nil, limit.Errorf("dependencies are nested more than %d deep, which is the limit", chartfs.MaxDepth)
	}
	a.open = append(a.open, dir)
	defer func() { a.open = a.open[:len(a.open)-1] }()

	files, err := chartfs.Load(a.checkout, dir, &a.budget)
	if err != nil || a.options.SkipDependencies || a.request.Chart.SkipDependencyUpdate {
		return files, err
	}
	metadata, err := files.Metadata()
	if err != nil || len(metadata.Dependencies) == 0 {
		return files, err
	}
	p := parent{dir: dir}
	if p.lockFile, p.lock, err = files.Lock(); err != nil {
		return nil, err
	}
	own, folders := files.Split()
	if p.vendored, err = identify(folders); err != nil {
		return nil, err
	}
	folders, err = a.resolveAll(ctx, p, metadata.Dependencies)
	return chartfs.Join(own, folders), err
}

// resolveAll returns the new contents of charts/: each dependency once, and the undeclared subcharts.
func (a *assembly) resolveAll(ctx context.Context, p parent, dependencies []*chart.Dependency) ([]chartfs.Subchart, error) {
	var folders []chartfs.Subchart
	declared := map[string]bool{}
	digests := map[string]string{}
	for i, dependency := range dependencies {
		sub, err := a.resolve(ctx, p, i, dependency)
		var digest string
		if err == nil {
			digest, err = sub.Files.Digest()
		}
		if err != nil {
			return nil, fmt.Errorf("dependency %s: %w", dependency.Name, err)
		}
		declared[dependency.Name] = true
		id := sub.name + " " + sub.version
		if other, seen := digests[id]; !seen {
			digests[id] = digest
			folders = append(folders, sub.Subchart)
		} else if other != digest {
			return nil, fmt.Errorf("two different dependencies are both %s, so Helm cannot tell them apart; change the version of one", id)
		}
	}
	for _, sub := range p.vendored {
		if !declared[sub.name] {
			folders = append(folders, sub.Subchart)
		}
	}
	return folders, nil
}

func (a *assembly) resolve(ctx context.Context, p parent, position int, d *chart.Dependency) (subchart, error) {
	want, err := parseWanted(d.Version)
	if d.Repository == "" {
		// Helm takes what is in charts/, even at another version.
		if sub, ok := p.find(d.Name, func(v string) bool { return err == nil && want.fits(v) }); ok {
			return sub, nil
		}
		if sub, ok := p.find(d.Name, func(string) bool { return true }); ok {
			return sub, nil
		}
		return subchart{}, errors.New("it has no repository and is not in charts/; give it one, or put it there")
	}
	if err != nil {
		return subchart{}, err
	}
	if folder, ok := strings.CutPrefix(d.Repository, "file://"); ok {
		return a.fromFolder(ctx, p, folder, d.Name, want)
	}
	return a.fromRemote(ctx, p, position, d, want)
}

// fromFolder prefers the folder to a copy in charts/, so that a change there reaches its users.
func (a *assembly) fromFolder(ctx context.Context, p parent, folder, name string, want wanted) (subchart, error) {
	dir, err := chartfs.Resolve(a.checkout, a.locate(p.dir, folder))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, chartfs.ErrOutside) {
		if sub, ok := p.find(name, want.fits); ok {
			return sub, nil
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return subchart{}, fmt.Errorf("file://%s does not exist; the path starts from the chart's own folder", folder)
	} else if err != nil {
		return subchart{}, err
	}
	files, err := a.load(ctx, dir)
	if err != nil {
		return subchart{}, err
	}
	found, err := identify([]chartfs.Subchart{{Folder: name, Files: files}})
	if err != nil {
		return subchart{}, err
	}
	if sub := found[0]; sub.name != name || !want.fits(sub.version) {
		return subchart{}, fmt.Errorf("file://%s holds %s %s, not %s %s; correct the dependency's name or version",
			folder, sub.name, sub.version, name, want.text)
	}
	return found[0], nil
}

func (a *assembly) locate(dir, folder string) string {
	if !path.IsAbs(folder) {
		return dir + "/" + folder
	}
	if local, ok := a.checkout.(localCheckout); ok {
		return local.relative(folder)
	}
	return folder
}

func (a *assembly) fromRemote(ctx context.Context, p parent, position int, d *chart.Dependency, want wanted) (subchart, error) {
	source := v1.Chart{Repository: d.Repository, Name: d.Name, Version: d.Version, PlainHTTP: a.request.Chart.PlainHTTP}
	admits := want.fits
	locked := p.locked(position, d, admits)
	if locked != nil {
		source.Repository = locked.Repository
		source.Version = locked.Version
		if exact, err := parseWanted(locked.Version); err == nil {
			admits = exact.admits
		}
	}
	if sub, ok := p.find(d.Name, admits); ok {
		return sub, nil
	}
	// `helm install FOLDER` takes what is in charts/ and reads no lock file. A checkout from git is built from the lock.
	if sub, ok := p.find(d.Name, want.fits); ok && a.request.Chart.Git == "" {
		return sub, nil
	}
	if locked == nil && p.lockFile != "" {
		return subchart{}, fmt.Errorf("%s has no entry that fits it; run `helm dependency update`", p.lockFile)
	}
	var err error
	if source.Repository, err = a.credentials.expandAlias(source.Repository); err != nil {
		return subchart{}, err
	}
	c, err := a.fromRepository(ctx, source)
	if remote.Refused(err) {
		err = fmt.Errorf("%w, under repositories.yaml or .dockerconfigjson if it is not the chart's own host", err)
	}
	if err != nil {
		return subchart{}, fmt.Errorf("fetch it from %s: %w", remote.Redact(source.Repository), notTheSpec(err))
	}
	a.dependencies = append(a.dependencies, fetchedDependency{source, c})
	files, err := a.readFiles(c)
	if err != nil {
		return subchart{}, err
	}
	return subchart{chartfs.Subchart{Folder: c.Name, Files: files}, c.Name, c.Version}, a.budget.Spend(files)
}

func (p parent) find(name string, admits func(version string) bool) (subchart, bool) {
	for _, sub := range p.vendored {
		if sub.name == name && admits(sub.version) {
			return sub, true
		}
	}
	return subchart{}, false
}

// locked finds a dependency in the lock file. That keeps no aliases, only the order of Chart.yaml.
func (p parent) locked(position int, d *chart.Dependency, admits func(version string) bool) *chart.Dependency {
	entries := p.lock.Dependencies
	if position < len(entries) {
		entries = slices.Concat(entries[position:position+1], entries)
	}
	_, aliased := repositoryAlias(d.Repository)
	for _, e := range entries {
		if e != nil && e.Name == d.Name && (admits(e.Version) || e.Version == d.Version) &&
			(aliased || strings.TrimRight(e.Repository, "/") == strings.TrimRight(d.Repository, "/")) {
			return e
		}
	}
	return nil
}

func identify(folders []chartfs.Subchart) ([]subchart, error) {
	subcharts := make([]subchart, len(folders))
	for i, folder := range folders {
		metadata, err := folder.Files.Metadata()
		if err != nil {
			return nil, fmt.Errorf("charts/%s: %w", folder.Folder, err)
		}
		subcharts[i] = subchart{folder, metadata.Name, metadata.Version}
	}
	return subcharts, nil
}

// checkComplete refuses a chart that would render without a subchart it declares, as Helm does.
func checkComplete(files chartfs.Files, metadata *chart.Metadata) error {
	_, folders := files.Split()
	present, err := identify(folders)
	if err != nil {
		return err
	}
	for _, d := range metadata.Dependencies {
		if !slices.ContainsFunc(present, func(sub subchart) bool { return sub.name == d.Name }) {
			return fmt.Errorf("dependency %s is declared but is not in charts/; run `helm dependency build`, "+
				"or for git and folders allow dependency updates", d.Name)
		}
	}
	return nil
}

// notTheSpec unmarks ErrInvalid for a fault in a chart or a submodule, which a new commit can repair.
func notTheSpec(err error) error {
	if errors.Is(err, ErrInvalid) {
		return errors.New(err.Error())
	}
	return err
}
