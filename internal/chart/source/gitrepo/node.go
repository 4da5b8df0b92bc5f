package gitrepo

import (
	"io"
	"io/fs"
	"path"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
)

// node is an entry of a git tree, as an fs.FileInfo.
type node struct {
	repository *repository
	path       string
	mode       filemode.FileMode
	hash       plumbing.Hash
	size       int64
}

func (n node) Name() string       { return path.Base(n.path) }
func (n node) Size() int64        { return n.size }
func (n node) IsDir() bool        { return n.mode == filemode.Dir || n.mode == filemode.Submodule }
func (n node) ModTime() time.Time { return time.Time{} }
func (n node) Sys() any           { return nil }

func (n node) Mode() fs.FileMode {
	switch {
	case n.IsDir():
		return fs.ModeDir | 0o555
	case n.mode == filemode.Symlink:
		return fs.ModeSymlink | 0o444
	}
	return 0o444
}

type file struct {
	node
	io.ReadCloser
}

func (f *file) Stat() (fs.FileInfo, error) { return f.node, nil }
