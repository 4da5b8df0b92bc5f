package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/skeg-dev/skeg/internal/chart/source/chartfs"
	"github.com/skeg-dev/skeg/internal/chart/source/disk"
	"github.com/skeg-dev/skeg/internal/chart/source/fault"
	"github.com/skeg-dev/skeg/internal/chart/source/gitrepo"
	"github.com/skeg-dev/skeg/internal/chart/source/memo"
	"github.com/skeg-dev/skeg/internal/chart/source/remote"
)

const commitLength = 40

var commitPattern = regexp.MustCompile(`^[0-9a-fA-F]{7,40}$`)

func (j *job) fromGit(ctx context.Context, previous *answer) (answer, error) {
	mirror, err := j.mirror(ctx, j.credentials.home)
	if err != nil {
		return answer{}, err
	}
	ref := j.request.Chart.Ref
	if len(ref) == commitLength && commitPattern.MatchString(ref) {
		return j.fromCommit(ctx, mirror, strings.ToLower(ref), previous)
	}
	query := memo.Query[gitrepo.Refs]{
		Key:  mirror.Key,
		Load: func(ctx context.Context, _ gitrepo.Refs) (gitrepo.Refs, error) { return mirror.Remote.List(ctx) },
	}
	if j.request.MaxAge != 0 {
		query.MaxAge = j.options.GitPollInterval
	}
	return consult(ctx, j, j.refs, query, &j.polled, func(refs gitrepo.Refs) (answer, error) {
		commit, err := findRef(refs, ref)
		if err != nil {
			return answer{}, err
		}
		return j.fromCommit(ctx, mirror, commit, previous)
	})
}

func (j *job) fromCommit(ctx context.Context, mirror gitrepo.Mirror, commit string, previous *answer) (answer, error) {
	commit, err := j.fetchCommit(ctx, mirror, commit)
	if err != nil {
		return answer{}, err
	}
	j.assembled = true
	j.dependencies = nil
	if previous != nil && previous.assembled && previous.Commit == commit && j.unchanged(ctx, previous) {
		return answer{Content: previous.Content, Commit: commit}, nil
	}
	a := answer{Commit: commit}
	files, err := j.readCommit(ctx, mirror, commit)
	if err == nil {
		a.Content, err = j.store(files, "")
	}
	if err != nil {
		return answer{}, fmt.Errorf("commit %.12s: %w", commit, err)
	}
	return a, checkPin(j.request.Chart, a.Content.Digest)
}

// unchanged reports whether the remote dependencies of an answer still come to the same.
func (j *job) unchanged(ctx context.Context, previous *answer) bool {
	for _, d := range previous.dependencies {
		if c, err := j.fromRepository(ctx, d.chart); err != nil || c != d.content {
			return false
		}
	}
	if !j.stored(previous.Content) {
		return false
	}
	j.dependencies = previous.dependencies
	return true
}

func (j *job) checkOut(ctx context.Context, mirror gitrepo.Mirror, commit string) (*gitrepo.Checkout, error) {
	return mirror.Open(ctx, commit, func(ctx context.Context, u *url.URL, commit string) (gitrepo.Mirror, error) {
		submodule, err := j.mirror(ctx, u)
		if err == nil {
			_, err = j.fetchCommit(ctx, submodule, commit)
		}
		return submodule, err
	})
}

func (j *job) readCommit(ctx context.Context, mirror gitrepo.Mirror, commit string) (chartfs.Files, error) {
	checkout, err := j.checkOut(ctx, mirror, commit)
	if err != nil {
		return nil, err
	}
	defer checkout.Close()
	dir, err := chartfs.Resolve(checkout, gitPath(j.request.Chart))
	if absent := (*fs.PathError)(nil); errors.Is(err, fs.ErrNotExist) && errors.As(err, &absent) {
		return nil, fault.New(fault.ErrMissing, "there is no folder %s; %s",
			absent.Path, nearest(absent.Path, foldersBeside(checkout, absent.Path)))
	} else if err != nil {
		return nil, err
	}
	return j.assemble(ctx, checkout, dir)
}

func foldersBeside(checkout fs.FS, name string) []string {
	var folders []string
	entries, _ := fs.ReadDir(checkout, path.Dir(name))
	for _, entry := range entries {
		if entry.IsDir() {
			folders = append(folders, path.Join(path.Dir(name), entry.Name()))
		}
	}
	return folders
}

// mirror is the one that all requests with the same repository and credentials share.
func (j *job) mirror(ctx context.Context, u *url.URL) (mirror gitrepo.Mirror, err error) {
	if err := j.Permit(u); err != nil {
		return mirror, err
	}
	mirror = gitrepo.Mirror{Cache: j.cache, Remote: gitrepo.Remote{URL: u, Timeout: j.options.GitTimeout}}
	var access string
	switch u.Scheme {
	case "ssh":
		login := j.credentials.forSSH(u)
		login.Personal = j.options.UserCredentials
		access = disk.Key(u.User.Username(), fingerprint(login))
		login.Scratch = j.cache
		mirror.Remote.SSH = login
	case "http", "https":
		login := j.credentials.fromSecret(u)
		access = fingerprint(login)
		mirror.Remote.HTTP, err = j.client(ctx, login)
	}
	mirror.Key = disk.Key(remote.Origin(u), u.Path, access)
	return mirror, err
}

// fetchCommit makes sure that the mirror has a commit, and returns its full hash.
func (j *job) fetchCommit(ctx context.Context, mirror gitrepo.Mirror, commit string) (string, error) {
	got, err := j.commits.Get(ctx, memo.Query[string]{
		Key: mirror.Key + commit, NotBefore: j.notBefore,
		Usable: func(string) bool {
			_, ok := mirror.Lookup(commit)
			return ok
		},
		Load: func(ctx context.Context, _ string) (string, error) { return mirror.Fetch(ctx, commit) },
	})
	return got.Value, cmp.Or(err, got.Stale)
}

// findRef tries a branch before a tag, so that pushing a tag cannot override a protected branch.
func findRef(refs gitrepo.Refs, ref string) (string, error) {
	for _, name := range []string{cmp.Or(ref, "HEAD"), "refs/heads/" + ref, "refs/tags/" + ref, "refs/" + ref} {
		if commit, ok := refs[name]; ok {
			return commit, nil
		}
	}
	if commitPattern.MatchString(ref) {
		return strings.ToLower(ref), nil
	}
	branches := namesUnder(refs, "refs/heads/")
	tags := namesUnder(refs, "refs/tags/")
	if ref == "" {
		return "", fault.New(fault.ErrMissing, "the repository has no default branch; name one in chart.ref; %s", nearest("main", branches))
	}
	want, err := parseWanted(ref)
	versions := newestFirst(want.amongTags(tags))
	if err != nil || len(versions) == 0 {
		return "", fault.New(fault.ErrMissing, "there is no branch or tag %s; %s", ref, nearest(ref, append(branches, tags...)))
	}
	tag, err := want.pick(versions)
	if err != nil {
		return "", fmt.Errorf("choose a tag: %w", err)
	}
	return refs["refs/tags/"+tag], nil
}

func namesUnder(refs gitrepo.Refs, prefix string) []string {
	var names []string
	for name := range refs {
		if short, ok := strings.CutPrefix(name, prefix); ok {
			names = append(names, short)
		}
	}
	return names
}
