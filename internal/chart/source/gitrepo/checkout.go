package gitrepo

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/config"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"github.com/skeg-dev/skeg/internal/chart/source/remote"
)

const (
	maxSubmodules = 64
	maxLFSPointer = 1024
)

// FetchFunc returns a mirror of the repository that has the commit.
type FetchFunc func(ctx context.Context, repository *url.URL, commit string) (Mirror, error)

// Checkout is a commit's files as an fs.ReadLinkFS, for one goroutine. It fetches a submodule when
// something in it is first read. It follows no symbolic link; chartfs.Resolve does that.
type Checkout struct {
	ctx        context.Context //nolint:containedctx // fs.FS has no way to pass one
	fetch      FetchFunc
	root       node
	folders    map[string][]node // by path
	opened     []*repository
	submodules int
}

// repository is an open mirror, at one commit.
type repository struct {
	mirror     Mirror
	generation string
	objects    *filesystem.Storage
	top        string // its path in the checkout
}

// Open reads a commit that the mirror has. The caller must Close the result.
func (m Mirror) Open(ctx context.Context, commit string, fetch FetchFunc) (*Checkout, error) {
	c := &Checkout{ctx: ctx, fetch: fetch, folders: map[string][]node{}}
	var err error
	if c.root, err = c.mount(m, plumbing.NewHash(commit), "."); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close releases the mirrors' files.
func (c *Checkout) Close() {
	for _, r := range c.opened {
		_ = r.objects.Close()
	}
}

func (c *Checkout) mount(m Mirror, hash plumbing.Hash, at string) (node, error) {
	r := &repository{mirror: m, generation: m.note(generationNote), objects: m.objects(), top: at}
	c.opened = append(c.opened, r)
	var commit object.Commit
	if err := c.read(r, hash, commit.Decode); err != nil {
		return node{}, err
	}
	return node{repository: r, path: at, mode: filemode.Dir, hash: commit.TreeHash}, nil
}

// read decodes an object whose hash is right, and otherwise discards the mirror.
func (c *Checkout) read(r *repository, hash plumbing.Hash, decode func(plumbing.EncodedObject) error) error {
	checked, err := readChecked(r.objects, hash)
	if err != nil {
		return errors.Join(damaged(err), r.mirror.discard(c.ctx, r.generation))
	}
	return decode(checked)
}

func readChecked(objects *filesystem.Storage, hash plumbing.Hash) (plumbing.EncodedObject, error) {
	stored, err := objects.EncodedObject(plumbing.AnyObject, hash)
	if err != nil {
		return nil, err
	}
	contents, err := stored.Reader()
	if err != nil {
		return nil, err
	}
	defer contents.Close()
	checked := &plumbing.MemoryObject{}
	checked.SetType(stored.Type())
	if _, err := io.Copy(checked, io.LimitReader(contents, maxObjectSize)); err != nil {
		return nil, err
	}
	if checked.Hash() != hash {
		return nil, fmt.Errorf("the object %s is corrupt", hash)
	}
	return checked, nil
}

func (c *Checkout) openBlob(n node) (*file, error) {
	opened := &file{node: n}
	err := c.read(n.repository, n.hash, func(blob plumbing.EncodedObject) (err error) {
		if isLFSPointer(blob) {
			return fmt.Errorf("%s is kept in Git LFS, which skeg does not read; commit the file itself, or name it in .helmignore", n.path)
		}
		opened.size = blob.Size()
		opened.ReadCloser, err = blob.Reader()
		return err
	})
	return opened, err
}

var lfsPointer = regexp.MustCompile(`\Aversion https://(git-lfs|hawser)\.github\.com/spec/v1\n(.*\n)*oid sha256:[0-9a-f]{64}\n`)

// isLFSPointer recognises the few lines that Git LFS commits in a file's place.
func isLFSPointer(blob plumbing.EncodedObject) bool {
	if blob.Size() >= maxLFSPointer {
		return false
	}
	text, err := blob.Reader()
	if err != nil {
		return false
	}
	defer text.Close()
	return lfsPointer.MatchReader(bufio.NewReaderSize(text, maxLFSPointer))
}

func (c *Checkout) children(folder node) ([]node, error) {
	if nodes, ok := c.folders[folder.path]; ok || !folder.IsDir() {
		return nodes, nil
	}
	if folder.mode == filemode.Submodule {
		mounted, err := c.mountSubmodule(folder)
		if err != nil {
			return nil, fmt.Errorf("submodule %s: %w", folder.path, err)
		}
		folder = mounted
	}
	var tree object.Tree
	if err := c.read(folder.repository, folder.hash, tree.Decode); err != nil {
		return nil, err
	}
	var nodes []node
	for _, e := range tree.Entries {
		if e.Name != "" && e.Name != "." && e.Name != ".." && !strings.Contains(e.Name, "/") {
			nodes = append(nodes, node{repository: folder.repository, path: path.Join(folder.path, e.Name), mode: e.Mode, hash: e.Hash})
		}
	}
	slices.SortFunc(nodes, func(a, b node) int { return strings.Compare(a.path, b.path) })
	c.folders[folder.path] = nodes
	return nodes, nil
}

func (c *Checkout) mountSubmodule(link node) (node, error) {
	if c.submodules++; c.submodules > maxSubmodules {
		return node{}, fmt.Errorf("the chart uses more than %d submodules, which is the limit", maxSubmodules)
	}
	u, err := c.submoduleURL(link)
	if err != nil {
		return node{}, err
	}
	mirror, err := c.fetch(c.ctx, u, link.hash.String())
	if err != nil {
		return node{}, fmt.Errorf("fetch %s: %w", remote.Redact(u.String()), err)
	}
	return c.mount(mirror, link.hash, link.path)
}

func (c *Checkout) submoduleURL(link node) (*url.URL, error) {
	parent := link.repository
	modules := config.New()
	text, err := c.Open(path.Join(parent.top, ".gitmodules"))
	if err == nil {
		defer text.Close()
		if config.NewDecoder(text).Decode(modules) != nil {
			return nil, errors.New(".gitmodules is malformed; repair it")
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, module := range modules.Section("submodule").Subsections {
		if path.Join(parent.top, module.Option("path")) == link.path {
			return submoduleURL(parent.mirror.Remote.URL, module.Option("url"))
		}
	}
	return nil, errors.New(".gitmodules does not list it; add it with `git submodule add`")
}

func (c *Checkout) lookup(name string) (node, error) {
	if name == "." {
		return c.root, nil
	}
	if !fs.ValidPath(name) {
		return node{}, &fs.PathError{Op: "open", Path: name, Err: fs.ErrInvalid}
	}
	folder, err := c.lookup(path.Dir(name))
	if err != nil {
		return node{}, err
	}
	nodes, err := c.children(folder)
	if err != nil {
		return node{}, err
	}
	i, found := slices.BinarySearchFunc(nodes, name, func(n node, name string) int { return strings.Compare(n.path, name) })
	if !found {
		return node{}, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	return nodes[i], nil
}

// Open implements fs.FS. Folders are listed with ReadDir.
func (c *Checkout) Open(name string) (fs.File, error) {
	n, err := c.lookup(name)
	if err != nil {
		return nil, err
	}
	if n.IsDir() {
		return &file{node: n, ReadCloser: io.NopCloser(strings.NewReader(""))}, nil
	}
	return c.openBlob(n)
}

// ReadDir implements fs.ReadDirFS.
func (c *Checkout) ReadDir(name string) ([]fs.DirEntry, error) {
	folder, err := c.lookup(name)
	if err != nil {
		return nil, err
	}
	nodes, err := c.children(folder)
	entries := make([]fs.DirEntry, len(nodes))
	for i, n := range nodes {
		entries[i] = fs.FileInfoToDirEntry(n)
	}
	return entries, err
}

// Lstat implements fs.ReadLinkFS. Only an open file knows its size.
func (c *Checkout) Lstat(name string) (fs.FileInfo, error) { return c.lookup(name) }

// ReadLink implements fs.ReadLinkFS.
func (c *Checkout) ReadLink(name string) (string, error) {
	target, err := fs.ReadFile(c, name)
	return string(target), err
}
