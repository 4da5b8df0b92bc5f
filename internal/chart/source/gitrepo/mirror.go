package gitrepo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/storage/filesystem"
	"github.com/gofrs/flock"

	"github.com/skeg-dev/skeg/internal/chart/source/disk"
	"github.com/skeg-dev/skeg/internal/chart/source/fault"
	"github.com/skeg-dev/skeg/internal/chart/source/remote"
)

const (
	maxMirrorSize = 1 << 30
	recentHaves   = 16
	lockTimeout   = 10 * time.Minute
)

// Notes that a mirror keeps beside its objects.
const (
	// generationNote changes whenever the mirror starts afresh.
	generationNote = "generation"
	// recentNote lists the commits that were fetched last.
	recentNote = "recent"
	// historyNote lists the tips whose whole history is there.
	historyNote = "history"
	// commitNote, followed by a hash or its start, holds the hash of a commit whose files are all there.
	commitNote = "commit-"
)

// Mirror keeps the fetched commits of one repository. Writers take a file lock. Readers need none:
// objects never change, and whatever is found missing makes the mirror start afresh.
type Mirror struct {
	Remote Remote
	Cache  *disk.Cache
	// Key names the mirror in the cache. It must cover the credentials.
	Key string
}

func (m Mirror) entry() string { return m.Key + ".git" }

func (m Mirror) notePath(name string) string { return filepath.Join(m.Cache.Path(m.entry()), name) }

func (m Mirror) note(name string) string {
	data, _ := os.ReadFile(m.notePath(name))
	return string(data)
}

// hashes reads a note, without whatever in it is damaged.
func (m Mirror) hashes(name string) []string {
	return slices.DeleteFunc(strings.Fields(m.note(name)), func(s string) bool { return !plumbing.IsHash(s) })
}

func (m Mirror) setNote(name string, words ...string) error {
	return os.WriteFile(m.notePath(name), []byte(strings.Join(words, "\n")), 0o600)
}

// Lookup returns the full hash of a commit that was fetched under this hash, or start of one.
func (m Mirror) Lookup(commit string) (string, bool) {
	full := m.note(commitNote + commit)
	return full, plumbing.IsHash(full) && m.Cache.Touch(m.entry())
}

func (m Mirror) objects() *filesystem.Storage {
	return filesystem.NewStorageWithOptions(osfs.New(m.Cache.Path(m.entry())), cache.NewObjectLRU(8*cache.MiByte),
		filesystem.Options{KeepDescriptors: true})
}

func (m Mirror) locked(ctx context.Context, do func() error) error {
	if err := m.Cache.Prepare(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	lock := flock.New(m.Cache.Path(m.Key + ".lock"))
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return fmt.Errorf("lock the git cache: %w", err)
	}
	defer lock.Close()
	return do()
}

// discard empties the mirror, unless someone has done so since generation.
func (m Mirror) discard(ctx context.Context, generation string) error {
	return m.locked(ctx, func() error {
		if m.note(generationNote) == generation {
			m.Cache.Remove(m.entry())
		}
		return nil
	})
}

// Fetch makes sure that the mirror has a commit's files, and returns its full hash.
// The commit is a hash in lower case, or the start of one. That of an annotated tag stands for its commit.
func (m Mirror) Fetch(ctx context.Context, commit string) (full string, err error) {
	if full, ok := m.Lookup(commit); ok {
		return full, nil
	}
	err = m.locked(ctx, func() error {
		var ok bool
		if full, ok = m.Lookup(commit); ok {
			return nil
		}
		if m.Cache.Size(m.entry()) > maxMirrorSize {
			m.Cache.Remove(m.entry())
		}
		if full, err = m.fetch(ctx, commit); errors.Is(err, fault.ErrDamaged) {
			m.Cache.Remove(m.entry())
			full, err = m.fetch(ctx, commit)
		}
		return err
	})
	return full, err
}

func (m Mirror) fetch(ctx context.Context, commit string) (string, error) {
	if m.note(generationNote) == "" {
		if err := errors.Join(os.MkdirAll(m.Cache.Path(m.entry()), 0o700), m.setNote(generationNote, rand.Text())); err != nil {
			return "", fmt.Errorf("create the git cache: %w", err)
		}
	}
	request, err := m.download(ctx, commit, true)
	if errors.Is(err, errRefusedByHash) {
		request, err = m.download(ctx, commit, false)
	}
	if err != nil {
		return "", err
	}
	full, err := m.find(commit, request)
	if err != nil {
		return "", err
	}
	recent := append([]string{full}, m.hashes(recentNote)...)
	return full, errors.Join(m.setNote(commitNote+commit, full), m.setNote(recentNote, recent[:min(len(recent), recentHaves)]...))
}

var errRefusedByHash = errors.New("the server refused a commit asked for by hash")

func (m Mirror) download(ctx context.Context, commit string, byHash bool) (request packRequest, err error) {
	var pack *disk.Draft
	err = m.Remote.exchange(ctx, func(ctx context.Context, c connection, offer *packp.AdvRefs) error {
		var advertised bool
		if request, advertised = m.plan(offer, commit, byHash); len(request.wants) == 0 {
			return nil
		}
		if err = c.send(ctx, request.encode(offer.Capabilities)); err == nil {
			pack, err = m.Cache.Draft(func(w io.Writer) error { return remote.Copy(w, newPackReader(c), 0, maxPackSize) })
		}
		if err != nil && !advertised {
			return errRefusedByHash // hosts refuse an unknown hash in many ways; the history tells for sure
		} else if err != nil {
			return fmt.Errorf("download the commit: %w", err)
		}
		return nil
	})
	if err != nil || pack == nil {
		return request, err
	}
	defer pack.Discard()
	if err = m.absorb(pack, request); err == nil && !request.snapshot {
		err = m.setNote(historyNote, slices.Concat(request.wants, request.haves)...)
	}
	return request, err
}

// plan asks for the commit alone if the server allows that, and otherwise for the history of all
// branches and tags. It reports whether all that it wants was advertised.
func (m Mirror) plan(offer *packp.AdvRefs, commit string, byHash bool) (request packRequest, advertised bool) {
	if offer.Capabilities.Supports(capability.Shallow) {
		request = packRequest{wants: []string{commit}, haves: m.hashes(recentNote), snapshot: true}
		if tip, ok := tipOf(offer, commit); ok {
			request.wants[0] = tip
			return request, true
		}
		if byHash && plumbing.IsHash(commit) && offer.Capabilities.Supports(capability.AllowReachableSHA1InWant) {
			return request, false
		}
	}
	request = packRequest{}
	had := slices.Sorted(slices.Values(m.hashes(historyNote)))
	for name, hash := range offer.References {
		_, have := slices.BinarySearch(had, hash.String())
		if !have && (strings.HasPrefix(name, "refs/heads/") || strings.HasPrefix(name, "refs/tags/") || hash.String() == commit) {
			request.wants = append(request.wants, hash.String())
		}
	}
	slices.Sort(request.wants)
	request.wants = slices.Compact(request.wants)
	request.haves = had
	return request, true
}

// tipOf finds the advertised object that leads to a commit: itself, or an annotated tag.
func tipOf(offer *packp.AdvRefs, commit string) (string, bool) {
	if offer.Head != nil && offer.Head.String() == commit {
		return commit, true
	}
	for name, hash := range offer.References {
		if peeled, ok := offer.Peeled[name]; hash.String() == commit || ok && peeled.String() == commit {
			return hash.String(), true
		}
	}
	return "", false
}

// absorb adds a pack's objects. A thin pack cannot stand alone, so its objects are stored one by one.
func (m Mirror) absorb(pack *disk.Draft, request packRequest) error {
	if count, err := checkPack(pack.Reader()); err != nil || count == 0 {
		return err
	}
	objects := m.objects()
	defer objects.Close()
	defer m.Cache.Grew(m.entry(), pack.Size)
	var err error
	if request.thin() {
		var parser *packfile.Parser
		if parser, err = packfile.NewParserWithStorage(packfile.NewScanner(pack.Reader()), objects); err == nil {
			_, err = parser.Parse()
		}
	} else {
		err = packfile.WritePackfileToObjectStorage(objects, pack.Reader())
	}
	if err != nil {
		return damaged(err)
	}
	return nil
}

// find looks for the one commit that begins so.
func (m Mirror) find(commit string, request packRequest) (string, error) {
	objects := m.objects()
	defer objects.Close()
	start := plumbing.NewHash(commit[:len(commit)&^1])
	candidates, err := objects.HashesWithPrefix(start[:len(commit)/2])
	if err != nil {
		return "", damaged(err)
	}
	var found []string
	for _, hash := range candidates {
		target, err := peel(objects, hash)
		if err != nil {
			return "", damaged(err)
		}
		if target.Type() == plumbing.CommitObject && strings.HasPrefix(hash.String(), commit) && !slices.Contains(found, target.Hash().String()) {
			found = append(found, target.Hash().String())
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return "", fmt.Errorf("several commits begin with %s; give the full hash", commit)
	case len(candidates) == 0 && request.thin():
		return "", damaged(plumbing.ErrObjectNotFound)
	}
	return "", fault.New(fault.ErrMissing, "no branch or tag of the repository has the commit %s; push it, or name another", commit)
}

// peel follows annotated tags. They cannot form a ring, since each is checked against its hash.
func peel(objects *filesystem.Storage, hash plumbing.Hash) (plumbing.EncodedObject, error) {
	for {
		stored, err := readChecked(objects, hash)
		if err != nil || stored.Type() != plumbing.TagObject {
			return stored, err
		}
		var tag object.Tag
		if err := tag.Decode(stored); err != nil {
			return nil, err
		}
		hash = tag.Target
	}
}

// damaged keeps only the cause's text: a file missing from the mirror is not one missing from the commit.
func damaged(cause error) error {
	return fault.New(fault.ErrDamaged, "use the git cache: %s", cause.Error())
}
