package chartfs

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/ignore"

	"github.com/skeg-dev/skeg/internal/limit"
)

const (
	maxLinks = 40
	// Every rule is tried on every file.
	maxIgnoreFile = 32 << 10
)

// ErrOutside means that a path or a symbolic link leaves the file system.
var ErrOutside = errors.New("leaves the checkout")

// Load reads the chart in the folder dir. It applies .helmignore, and follows symbolic links
// that stay inside fsys.
func Load(fsys fs.FS, dir string, budget *Budget) (Files, error) {
	dir, err := Resolve(fsys, dir)
	if err != nil {
		return nil, err
	}
	w := &walker{fsys: fsys, budget: budget}
	if _, err := Resolve(fsys, path.Join(dir, "Chart.yaml")); errors.Is(err, fs.ErrNotExist) {
		return nil, errNoChartFile
	}
	if w.rules, err = w.ignoreRules(dir); err != nil {
		return nil, fmt.Errorf("read .helmignore: %w", err)
	}
	if err := w.walk("", []string{dir}); err != nil {
		return nil, err
	}
	return budget.expand(w.files, 0)
}

// Resolve returns the path that name stands for, with no symbolic link and no ".." left in it.
func Resolve(fsys fs.FS, name string) (string, error) { return resolveFrom(fsys, ".", name) }

func resolveFrom(fsys fs.FS, at, name string) (string, error) {
	outside := fmt.Errorf("%s %w; keep what the chart needs inside it", name, ErrOutside)
	if path.IsAbs(name) {
		return "", outside
	}
	for rest, links := strings.Split(name, "/"), 0; len(rest) > 0; {
		next := path.Join(at, rest[0])
		rest = rest[1:]
		if next == ".." {
			return "", outside
		}
		info, err := fs.Lstat(fsys, next)
		if err != nil {
			return "", err
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			at = next
			continue
		}
		target, err := fs.ReadLink(fsys, next)
		switch links++; {
		case err != nil:
			return "", err
		case links > maxLinks:
			return "", errLoop(next)
		case path.IsAbs(target):
			return "", outside
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return at, nil
}

func errLoop(link string) error {
	return fmt.Errorf("the symbolic link %s leads back to itself; remove it", link)
}

type walker struct {
	fsys   fs.FS
	budget *Budget
	rules  *ignore.Rules
	files  Files
}

func (w *walker) ignoreRules(dir string) (*ignore.Rules, error) {
	var text []byte
	source, err := resolveFrom(w.fsys, dir, ignore.HelmIgnore)
	if err == nil {
		text, err = w.readIgnoreFile(source)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	rules, err := ignore.Parse(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	rules.AddDefaults()
	return rules, nil
}

func (w *walker) readIgnoreFile(name string) ([]byte, error) {
	if info, err := fs.Stat(w.fsys, name); err == nil && info.Size() > maxIgnoreFile {
		return nil, limit.Errorf("it is larger than %d KiB, which is the limit; use wildcards", maxIgnoreFile>>10)
	}
	return fs.ReadFile(w.fsys, name)
}

// walk reads the last of the open folders, which the chart knows as prefix.
func (w *walker) walk(prefix string, open []string) error {
	if err := w.budget.spend(0); err != nil { // links can multiply empty folders without end
		return err
	}
	entries, err := fs.ReadDir(w.fsys, open[len(open)-1])
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := w.visit(path.Join(prefix, entry.Name()), entry, open); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) visit(name string, entry fs.DirEntry, open []string) error {
	if len(name) > maxName {
		return errLongName()
	}
	source := path.Join(open[len(open)-1], entry.Name())
	info, err := entry.Info()
	if err != nil {
		return err
	}
	if entry.Type()&fs.ModeSymlink != 0 {
		ignored := w.rules.Ignore(name, info)
		if source, err = resolveFrom(w.fsys, open[len(open)-1], entry.Name()); err == nil {
			info, err = fs.Stat(w.fsys, source)
		}
		if err != nil && ignored {
			return nil
		} else if err != nil {
			return fmt.Errorf("follow the symbolic link %s: %w", name, err)
		}
	}
	switch {
	case w.rules.Ignore(name, info):
		return nil
	case info.IsDir() && slices.Contains(open, source):
		return errLoop(name)
	case info.IsDir():
		return w.walk(name, append(open, source))
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file; remove it, or name it in .helmignore", name)
	}
	return w.read(name, source)
}

func (w *walker) read(name, source string) error {
	r, err := w.fsys.Open(source)
	if err != nil {
		return err
	}
	defer r.Close()
	info, err := r.Stat()
	if err != nil {
		return err
	}
	file, err := w.budget.read(name, info.Size(), r)
	if err != nil {
		return err
	}
	w.files = append(w.files, file)
	return nil
}
