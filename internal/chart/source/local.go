package source

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/skeg-dev/skeg/internal/chart/source/chartfs"
	"github.com/skeg-dev/skeg/internal/chart/source/remote"
)

func (f *Fetcher) fetchLocal(ctx context.Context, request Request) (*Chart, error) {
	j, err := f.newJob(request)
	if err != nil {
		return nil, err
	}
	files, digest, err := j.readLocal(ctx)
	if err != nil {
		return nil, err
	}
	c, err := summarize(files, digest)
	if err != nil {
		return nil, err
	}
	chart := c.chart()
	chart.Stale = j.stale
	chart.files = func() (chartfs.Files, error) { return files, nil }
	return chart, checkPin(request.Chart, c.Digest)
}

// readLocal returns a digest only for an archive.
func (j *job) readLocal(ctx context.Context) (files chartfs.Files, digest string, err error) {
	name := filepath.FromSlash(j.request.Chart.Path)
	if !filepath.IsAbs(name) {
		if name, err = filepath.Abs(filepath.Join(j.request.BaseDir, name)); err != nil {
			return nil, "", err
		}
	}
	info, err := os.Stat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, "", fmt.Errorf("%s does not exist; chart.path starts from the folder of the file that declares the release", name)
	case err != nil:
		return nil, "", err
	case !info.IsDir():
		return readLocalArchive(name)
	}
	if name, err = filepath.EvalSymlinks(name); err != nil {
		return nil, "", err
	}
	tree := checkoutAround(name)
	files, err = j.assemble(ctx, tree, tree.relative(name))
	return files, "", err
}

func readLocalArchive(name string) (chartfs.Files, string, error) {
	archive, err := readArchive(name)
	if err != nil {
		return nil, "", err
	}
	files, err := chartfs.Unpack(bytes.NewReader(archive), &chartfs.Budget{})
	return files, fmt.Sprintf("sha256:%x", sha256.Sum256(archive)), err
}

func readArchive(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var data bytes.Buffer
	err = remote.Copy(&data, file, 0, maxArchiveSize)
	return data.Bytes(), err
}

// localCheckout is the part of the disk that a local chart's links and dependencies may reach.
type localCheckout struct {
	fs.ReadLinkFS
	root string
}

// checkoutAround returns the git work tree that holds dir, or else the whole disk. Of nested work
// trees it takes the outermost, as a submodule's chart may use its parent's.
func checkoutAround(dir string) localCheckout {
	root := ""
	for {
		parent := filepath.Dir(dir)
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil || parent == dir && root == "" {
			root = dir
		}
		if parent == dir {
			return localCheckout{os.DirFS(root).(fs.ReadLinkFS), root}
		}
		dir = parent
	}
}

// relative turns an absolute path into one from the checkout's top.
func (c localCheckout) relative(name string) string {
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		name = resolved
	}
	relative, err := filepath.Rel(c.root, name)
	if err != nil {
		return ".."
	}
	return filepath.ToSlash(relative)
}

// ReadLink makes an absolute target relative, since it may well lie inside the checkout.
func (c localCheckout) ReadLink(name string) (string, error) {
	target, err := c.ReadLinkFS.ReadLink(name)
	if err == nil && filepath.IsAbs(target) {
		target, err = filepath.Rel(filepath.Dir(filepath.FromSlash(name)), filepath.FromSlash(c.relative(target)))
	}
	return filepath.ToSlash(target), err
}
