package input

import (
	"io/fs"
	"os"
	"path/filepath"
)

// These read from Options.FS if it is set, and otherwise from the disk, whose paths an fs.FS cannot express.

func (l *loader) stat(name string) (fs.FileInfo, error) {
	if l.opts.FS != nil {
		return fs.Stat(l.opts.FS, filepath.ToSlash(name))
	}
	return os.Stat(name)
}

func (l *loader) readDir(name string) ([]fs.DirEntry, error) {
	if l.opts.FS != nil {
		return fs.ReadDir(l.opts.FS, filepath.ToSlash(name))
	}
	return os.ReadDir(name)
}

func (l *loader) readFile(name string) ([]byte, error) {
	if l.opts.FS != nil {
		return fs.ReadFile(l.opts.FS, filepath.ToSlash(name))
	}
	return os.ReadFile(name)
}
