package layers

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"berth.dev/berth/test/property"
)

func layerOf(content, served string, fetches *atomic.Int32) Layer {
	return Layer{Digest: fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content))), Size: int64(len(content)), Source: served,
		Fetch: func(context.Context) (io.ReadCloser, error) {
			fetches.Add(1)
			return io.NopCloser(strings.NewReader(served)), nil
		}}
}

func read(ctx context.Context, c *Cache, layer Layer) (string, error) {
	file, err := c.Get(ctx, layer)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(file)
	return string(content), err
}

func mustOpen(t *testing.T, dir string, limit int64) *Cache {
	t.Helper()
	c, err := Open(t.Context(), dir, limit)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestManyReadersShareOneFetchGoodOrBad(t *testing.T) {
	c := mustOpen(t, t.TempDir(), 100)
	for _, served := range []string{"kernal", "kern", "kernel"} {
		var fetches atomic.Int32
		var readers sync.WaitGroup
		for range 200 {
			readers.Go(func() {
				got, err := read(t.Context(), c, layerOf("kernel", served, &fetches))
				if good := served == "kernel"; good && got != served || !good && !errors.Is(err, ErrCorrupt) {
					t.Errorf("with %q served, read %q, %v", served, got, err)
				}
			})
		}
		readers.Wait()
		if fetches.Load() != 1 {
			t.Errorf("%q was fetched %d times", served, fetches.Load())
		}
	}
}

func TestFilesOnDiskAreUsedOnlyIfSound(t *testing.T) {
	var fetches atomic.Int32
	dir, sound, damaged := t.TempDir(), layerOf("sound", "sound", &fetches), layerOf("whole", "whole", &fetches)
	path := func(layer Layer) string { return filepath.Join(dir, strings.TrimPrefix(layer.Digest, "sha256:")) }
	partial, other := filepath.Join(dir, "partial-1"), filepath.Join(dir, "notes")
	for name, content := range map[string]string{path(sound): "sound", path(damaged): "whale", partial: "x", other: "not ours"} {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	c := mustOpen(t, dir, 10)
	expect := func(layer Layer, want string, wantFetches int32) {
		t.Helper()
		if got, err := read(t.Context(), c, layer); got != want || fetches.Load() != wantFetches {
			t.Fatalf("read %q after %d fetches: %v", got, fetches.Load(), err)
		}
	}
	expect(sound, "sound", 0)
	expect(damaged, "whole", 1)
	if err := os.Truncate(path(sound), 2); err != nil {
		t.Fatal(err)
	}
	expect(sound, "sound", 2)
	overwriteErr := os.WriteFile(path(sound), []byte("round"), 0o600)
	if err := errors.Join(overwriteErr, os.Chtimes(path(sound), time.Time{}, time.Unix(1, 0))); err != nil {
		t.Fatal(err)
	}
	expect(sound, "sound", 3)
	_, partialErr := os.Stat(partial)
	if _, otherErr := os.Stat(other); partialErr == nil || otherErr != nil {
		t.Errorf("the partial download: %v; the other file: %v", partialErr, otherErr)
	}
	if _, err := Open(t.Context(), dir, 10); err == nil {
		t.Error("two caches share a folder")
	}
	if _, err := c.Get(t.Context(), Layer{Digest: "sha256:../notes", Size: 8}); !errors.Is(err, ErrCorrupt) {
		t.Errorf("a path for a digest gave %v", err)
	}
}

func TestCacheKeepsItsLimitAndWhatIsOpen(t *testing.T) {
	const limit = 20
	property.Check(t, 30, func(r *rapid.T) {
		dir, open := t.TempDir(), map[string]*File{}
		c := mustOpen(t, dir, limit)
		for _, size := range rapid.SliceOfN(rapid.IntRange(1, 9), 30, 30).Draw(r, "sizes") {
			content, held := strings.Repeat("x", size), 0
			if file := open[content]; file != nil {
				if _, err := os.Stat(file.Name()); errors.Join(err, file.Close()) != nil {
					r.Fatalf("an open layer was evicted: %v", err)
				}
				delete(open, content)
				continue
			}
			for other := range open {
				held += len(other)
			}
			file, err := c.Get(t.Context(), layerOf(content, content, new(atomic.Int32)))
			if errors.Is(err, ErrFull) != (held+size > limit) {
				r.Fatalf("%d bytes beside %d in use gave %v", size, held, err)
			} else if err == nil {
				open[content] = file
			}
			files, _ := os.ReadDir(dir)
			var total int64
			for _, file := range files {
				info, _ := file.Info()
				total += info.Size()
			}
			if total > limit {
				r.Fatalf("the folder has %d bytes", total)
			}
		}
	})
}
