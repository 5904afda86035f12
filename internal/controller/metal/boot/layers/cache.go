// Package layers keeps images' layers on disk: each is fetched once, checked against its digest, and evicted when room is needed.
package layers

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"k8s.io/apimachinery/pkg/util/cache"
)

const (
	partialPrefix = "partial-"
	// failureTTL keeps a rack of machines from each fetching a bad layer.
	failureTTL = 10 * time.Second
	// corruptionTTL is longer, because only a whole download shows it.
	corruptionTTL = 10 * time.Minute
)

var (
	// ErrCorrupt means that the source gave other bytes than the digest names.
	ErrCorrupt = errors.New("its content does not match its digest")
	// ErrFull means that the layers in use leave no room.
	ErrFull = errors.New("the cache is full of layers that are in use: raise --boot-cache-size if this lasts")

	errChanged = errors.New("its file in the cache keeps changing")
	fileName   = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

// Layer is a file, and where to get it.
type Layer struct {
	Digest string
	Size   int64
	// Source tells apart the ways to fetch it, so that the failure of one does not bar the others.
	Source string
	Fetch  func(context.Context) (io.ReadCloser, error)
}

// Cache is a folder of files that are named by their SHA-256.
type Cache struct {
	// ctx bounds the fetches, which outlast the request that began them.
	ctx   context.Context
	dir   string
	limit int64

	failures *cache.Expiring

	mu      sync.Mutex
	entries map[string]*entry
}

type entry struct {
	size     int64
	lastUsed time.Time
	// users keep it from being evicted, since an open file would hold its room anyway.
	users int
	// verified is the file's time of change when it was last hashed, and zero before.
	verified time.Time
	// filling is closed when the file has been hashed or fetched.
	filling chan struct{}
}

// Open takes the folder for this process until the context ends, with the layers that it has.
func Open(ctx context.Context, dir string, limit int64) (*Cache, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, err
	}
	if !locked {
		return nil, fmt.Errorf("another berth uses %s", dir)
	}
	context.AfterFunc(ctx, func() { _ = lock.Unlock() })
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	c := &Cache{ctx: ctx, dir: dir, limit: limit, failures: cache.NewExpiring(), entries: map[string]*entry{}}
	for _, file := range files {
		if strings.HasPrefix(file.Name(), partialPrefix) {
			_ = os.Remove(c.path(file.Name()))
		} else if info, err := file.Info(); err == nil && fileName.MatchString(file.Name()) {
			c.entries[file.Name()] = &entry{size: info.Size(), lastUsed: info.ModTime()}
		}
	}
	return c, c.evict(0)
}

// Limit is the most bytes that the cache holds.
func (c *Cache) Limit() int64 { return c.limit }

func (c *Cache) path(name string) string { return filepath.Join(c.dir, name) }

// File is a layer, which stays in the cache until it is closed.
type File struct {
	*os.File

	release func()
}

// Close lets the layer be evicted.
func (f *File) Close() error {
	defer f.release()
	return f.File.Close()
}

// Get returns the layer. Callers that ask at the same time share one fetch.
func (c *Cache) Get(ctx context.Context, layer Layer) (*File, error) {
	name, isSHA256 := strings.CutPrefix(layer.Digest, "sha256:")
	if !isSHA256 || !fileName.MatchString(name) || layer.Size <= 0 {
		return nil, fmt.Errorf("%w: %.80q with %d bytes is no SHA-256 of a file", ErrCorrupt, layer.Digest, layer.Size)
	}
	for range 10 {
		file, pending, err := c.openOrFill(name, layer)
		if pending == nil {
			return file, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-pending:
		}
	}
	return nil, errChanged
}

// openOrFill returns either the file, or a channel that is closed when it is worth asking again.
func (c *Cache) openOrFill(name string, layer Layer) (_ *File, pending chan struct{}, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[name]
	if e != nil && e.filling != nil {
		return nil, e.filling, nil
	}
	if e != nil && !e.verified.IsZero() {
		if e.size != layer.Size {
			return nil, nil, ErrCorrupt
		}
		if file := c.openUnchanged(name, e); file != nil {
			return file, nil, nil
		}
	}
	if err, failed := c.failures.Get(name + layer.Source); failed {
		return nil, nil, err.(error)
	}
	if e == nil {
		e = &entry{}
	}
	e.users++
	defer func() { e.users-- }()
	if err := c.evict(layer.Size - e.size); err != nil {
		return nil, nil, err
	}
	e.size = layer.Size
	e.filling = make(chan struct{})
	c.entries[name] = e
	go c.fill(name, e, layer)
	return nil, e.filling, nil
}

func (c *Cache) openUnchanged(name string, e *entry) *File {
	file, err := os.Open(c.path(name))
	if err != nil {
		return nil
	}
	if info, err := file.Stat(); err != nil || info.Size() != e.size || !info.ModTime().Equal(e.verified) {
		_ = file.Close()
		return nil
	}
	e.users++
	return &File{file, sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		e.users--
		e.lastUsed = time.Now()
	})}
}

// evict removes the layers that were used longest ago, and none if that would not be enough.
func (c *Cache) evict(needed int64) error {
	var total, held int64
	for _, e := range c.entries {
		total += e.size
		if e.isPinned() {
			held += e.size
		}
	}
	if needed > c.limit-held {
		return ErrFull
	}
	for total+needed > c.limit {
		oldest := ""
		for name, e := range c.entries {
			if !e.isPinned() && (oldest == "" || e.lastUsed.Before(c.entries[oldest].lastUsed)) {
				oldest = name
			}
		}
		if err := os.Remove(c.path(oldest)); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
		total -= c.entries[oldest].size
		delete(c.entries, oldest)
	}
	return nil
}

func (e *entry) isPinned() bool { return e.users > 0 || e.filling != nil }

// fill hashes a file that was found on disk, and fetches it if it is missing or damaged.
func (c *Cache) fill(name string, e *entry, layer Layer) {
	file, err := os.Open(c.path(name))
	if err == nil {
		err = errors.Join(copyVerified(io.Discard, file, name, layer.Size), file.Close())
	}
	if err != nil {
		_ = os.Remove(c.path(name))
		err = c.download(name, layer)
	}
	var info os.FileInfo
	if err == nil {
		info, err = os.Stat(c.path(name))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		e.verified = info.ModTime()
		e.lastUsed = time.Now()
	} else {
		delete(c.entries, name)
		ttl := failureTTL
		if errors.Is(err, ErrCorrupt) {
			ttl = corruptionTTL
		}
		c.failures.Set(name+layer.Source, err, ttl)
	}
	close(e.filling)
	e.filling = nil
}

// download needs no fsync, because every file is hashed again after a start.
func (c *Cache) download(name string, layer Layer) error {
	source, err := layer.Fetch(c.ctx)
	if err != nil {
		return err
	}
	defer source.Close()
	partial, err := os.CreateTemp(c.dir, partialPrefix)
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	if err := errors.Join(copyVerified(partial, source, name, layer.Size), partial.Close()); err != nil {
		return err
	}
	return os.Rename(partial.Name(), c.path(name))
}

func copyVerified(to io.Writer, from io.Reader, name string, size int64) error {
	hash := sha256.New()
	copied, err := io.Copy(io.MultiWriter(to, hash), io.LimitReader(from, size))
	if err != nil && copied != size {
		// The download broke off, which says nothing about the layer.
		return err
	}
	if copied != size || hex.EncodeToString(hash.Sum(nil)) != name {
		return ErrCorrupt
	}
	return err
}
