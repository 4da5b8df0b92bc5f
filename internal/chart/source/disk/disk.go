// Package disk is the cache folder. Entries appear by rename and may vanish at any time, so
// several processes can share the folder, and readers check what they read.
package disk

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// abandoned is the age at which a temporary file is taken to belong to a process that died.
const abandoned = time.Hour

// Cache is a folder of entries, each a file or a folder. The least recently used go when it is full.
type Cache struct {
	root  string
	err   error // why there is no root
	limit int64

	mu      sync.Mutex
	trimmed bool
	grown   int64 // since the last trim
}

// New returns the cache in dir, or in the user's cache folder if dir is empty. It touches no disk.
func New(dir string, limit int64) *Cache {
	var err error
	if dir == "" {
		dir, err = os.UserCacheDir()
		dir = filepath.Join(dir, "skeg")
	}
	// A folder of its own, since trimming deletes whatever it finds.
	return &Cache{root: filepath.Join(dir, "sources-v1"), err: err, limit: limit}
}

// Key joins parts into a name for an entry that reveals none of them.
func Key(parts ...string) string {
	h := sha256.New()
	for _, p := range parts {
		_, _ = fmt.Fprintf(h, "%d:%s", len(p), p)
	}
	return hex.EncodeToString(h.Sum(nil))
}

// Path is where the named entry is kept.
func (c *Cache) Path(name string) string { return filepath.Join(c.root, name) }

// Prepare creates the cache's folder.
func (c *Cache) Prepare() error {
	if c.err != nil {
		return unwritable(c.err)
	}
	return unwritable(os.MkdirAll(c.root, 0o700))
}

func unwritable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("write the chart cache: %w; give --cache-dir a writable folder with free space", err)
}

// Touch marks an entry as used, and reports whether it exists.
func (c *Cache) Touch(name string) bool {
	now := time.Now()
	return c.err == nil && os.Chtimes(c.Path(name), now, now) == nil
}

// Remove deletes an entry. One that resists is left to the next trim.
func (c *Cache) Remove(name string) {
	if c.err == nil {
		_ = os.RemoveAll(c.Path(name))
	}
}

// Draft is a temporary file in the cache.
type Draft struct {
	*os.File
	// Sum is the SHA-256 of the contents, in hex.
	Sum  string
	Size int64

	cache *Cache
}

// Draft stores what write writes. The caller must Discard the result.
func (c *Cache) Draft(write func(io.Writer) error) (*Draft, error) {
	if err := c.Prepare(); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(c.root, "*.tmp")
	if err != nil {
		return nil, unwritable(err)
	}
	d := &Draft{File: file, cache: c}
	sum := sha256.New()
	if err := write(io.MultiWriter(draftWriter{d}, sum)); err != nil {
		d.Discard()
		return nil, err
	}
	d.Sum = hex.EncodeToString(sum.Sum(nil))
	return d, nil
}

type draftWriter struct{ draft *Draft }

func (w draftWriter) Write(p []byte) (int, error) {
	n, err := w.draft.Write(p)
	w.draft.Size += int64(n)
	return n, unwritable(err)
}

// Reader reads the draft from its start.
func (d *Draft) Reader() *io.SectionReader { return io.NewSectionReader(d, 0, d.Size) }

// Keep makes the draft the named entry.
func (d *Draft) Keep(name string) error {
	if err := d.Close(); err != nil {
		return unwritable(err)
	}
	if err := os.Rename(d.Name(), d.cache.Path(name)); err != nil {
		return unwritable(err)
	}
	d.cache.Grew(name, d.Size)
	return nil
}

// Discard deletes the draft, unless it was kept.
func (d *Draft) Discard() {
	_ = d.Close()
	_ = os.Remove(d.Name())
}

// Save stores a small record.
func Save[T any](c *Cache, name string, record T) error {
	d, err := c.Draft(func(w io.Writer) error { return json.NewEncoder(w).Encode(record) })
	if err != nil {
		return err
	}
	defer d.Discard()
	return d.Keep(name)
}

// Load reads a record. A damaged one counts as absent.
func Load[T any](c *Cache, name string) (record T, ok bool) {
	if !c.Touch(name) {
		return record, false
	}
	data, err := os.ReadFile(c.Path(name))
	if err != nil || json.Unmarshal(data, &record) != nil {
		var none T
		return none, false
	}
	return record, true
}

// Grew notes that the named entry took more space. Now and then it trims the other entries.
func (c *Cache) Grew(name string, size int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.grown += size; c.trimmed && c.grown < c.limit/32 {
		return
	}
	c.trimmed = true
	c.grown = 0
	c.trim(name)
}

func (c *Cache) trim(spare string) {
	type item struct {
		name string
		size int64
		used time.Time
	}
	var items []item
	var total int64
	entries, _ := os.ReadDir(c.root)
	for _, e := range entries {
		info, err := e.Info()
		if err != nil || filepath.Ext(e.Name()) == ".lock" {
			continue
		}
		if filepath.Ext(e.Name()) == ".tmp" {
			if time.Since(info.ModTime()) > abandoned {
				c.Remove(e.Name())
			}
			continue
		}
		items = append(items, item{e.Name(), c.Size(e.Name()), info.ModTime()})
		total += items[len(items)-1].size
	}
	slices.SortFunc(items, func(a, b item) int { return a.used.Compare(b.used) })
	for _, it := range items {
		if total > c.limit && it.name != spare {
			c.Remove(it.name)
			total -= it.size
		}
	}
}

// Size is the number of bytes in an entry.
func (c *Cache) Size(name string) (size int64) {
	_ = filepath.WalkDir(c.Path(name), func(_ string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			if info, err := d.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}
