package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const extension = ".jsonl.gz"

// Folder keeps backups as files that only their owner can read, and never deletes one.
// The empty Folder is skeg/backups in the user's configuration folder.
type Folder string

// Path returns the folder's path.
func (f Folder) Path() (string, error) {
	if f != "" {
		return string(f), nil
	}
	base, err := os.UserConfigDir()
	if err != nil {
		return "", fmt.Errorf("find the folder for backups: %w; name one with --backup-dir", err)
	}
	return filepath.Join(base, "skeg", "backups"), nil
}

// Save writes a backup. The file gets its name only once all of it is on disk.
func (f Folder) Save(ctx context.Context, source Source) (Info, error) {
	dir, err := f.Path()
	if err != nil {
		return Info{}, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return Info{}, err
	}
	file, err := os.CreateTemp(dir, ".unfinished-*")
	if err != nil {
		return Info{}, err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	info := source.newInfo()
	info.Objects, err = source.writeTo(ctx, file, info)
	if err := cmp.Or(err, file.Sync(), file.Close()); err != nil {
		return Info{}, err
	}
	info.Location = filepath.Join(dir, info.Name+extension)
	return info, os.Rename(file.Name(), info.Location)
}

// List checks and describes every backup in the folder.
func (f Folder) List() ([]Info, error) {
	dir, err := f.Path()
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list backups: %w", err)
	}
	var infos []Info
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), extension); ok {
			path := filepath.Join(dir, entry.Name())
			info, err := describeFile(path)
			if info.Name, info.Location = name, path; err != nil {
				info.Problem = err.Error()
			}
			infos = append(infos, info)
		}
	}
	return infos, nil
}

func describeFile(path string) (Info, error) {
	file, err := os.Open(filepath.Clean(path))
	if err != nil {
		return Info{}, err
	}
	defer func() { _ = file.Close() }()
	return scan(file, func([]byte) {})
}

// Load reads the backup of that name. The error is [fs.ErrNotExist] when there is none.
func (f Folder) Load(name string) (*Backup, error) {
	dir, err := f.Path()
	if err != nil {
		return nil, fs.ErrNotExist
	}
	return ReadFile(filepath.Join(dir, name+extension))
}

// ReadFile reads and checks a backup.
func ReadFile(path string) (*Backup, error) {
	file, err := os.Open(filepath.Clean(path))
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	backup, err := decode(file)
	if err != nil {
		return nil, fmt.Errorf("read backup %s: %w", path, err)
	}
	backup.Info.Name = strings.TrimSuffix(filepath.Base(path), extension)
	backup.Info.Location = path
	return backup, nil
}
