// Package manifest reads Kubernetes objects from files as people save them.
package manifest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxFileSize is far above an export of 10,000 servers, which is about 30 MiB.
const maxFileSize = 256 << 20

// Read takes files, folders and "-" for stdin. Its error lists every fault that it found.
func Read(paths []string, stdin io.Reader) ([]Document, error) {
	var documents []Document
	var faults []error
	for _, path := range paths {
		found, err := readPath(path, stdin)
		if err == nil && len(found) == 0 {
			err = fmt.Errorf("%s holds no objects: give YAML or JSON files, or a folder of them", displayName(path))
		}
		documents, faults = append(documents, found...), append(faults, err)
	}
	return documents, errors.Join(faults...)
}

func displayName(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

func readPath(path string, stdin io.Reader) (documents []Document, err error) {
	if path == "-" {
		return readStream(displayName(path), stdin)
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return readFile(path)
	}
	var faults []error
	// The separator makes the walk follow a path that is a link to a folder.
	root := filepath.Clean(path) + string(filepath.Separator)
	err = filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		switch hidden := name != root && strings.HasPrefix(filepath.Base(name), "."); {
		case err != nil:
			return err
		case hidden && entry.IsDir():
			return filepath.SkipDir
		case !hidden && !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))):
			found, err := readFile(name)
			documents, faults = append(documents, found...), append(faults, err)
		}
		return nil
	})
	return documents, errors.Join(append(faults, err)...)
}

func readFile(path string) ([]Document, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", path, errors.Unwrap(err))
	}
	defer file.Close()
	return readStream(path, file)
}

func readStream(name string, stream io.Reader) ([]Document, error) {
	content, err := io.ReadAll(io.LimitReader(stream, maxFileSize+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", name, err)
	}
	if len(content) > maxFileSize {
		return nil, fmt.Errorf("%s is larger than %d MiB: split it", name, maxFileSize>>20)
	}
	return Parse(name, content)
}
