// Package manifest reads Kubernetes objects from files as people save them, and gives each error its file, line and field.
//
// Input is loaded (files.go), decoded (text.go), split into documents (split.go), parsed into nodes (yaml.go, json.go),
// measured (limits.go), converted to values (values.go), and unpacked into objects (parse.go).
// [Schema] explains afterwards why a server has refused an object.
package manifest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// file is the content of one input.
type file struct {
	name    string
	content []byte
}

// Read takes files, folders and "-" for stdin. Its error lists every problem that it found.
func Read(paths []string, stdin io.Reader) ([]Document, error) {
	// Parsing is slow, so all that is too large is refused before any of it starts.
	l := loader{left: maxInput}
	files := make([][]file, len(paths))
	for i, path := range paths {
		var err error
		files[i], err = l.load(path, stdin)
		if err != nil {
			return nil, err
		}
	}
	var r parser
	for i, path := range paths {
		before := len(r.documents) + len(r.errs)
		for _, f := range files[i] {
			r.parse(f)
		}
		if len(r.documents)+len(r.errs) == before {
			r.fail(fmt.Errorf("%s holds no objects: give YAML or JSON files, or a folder of them", displayName(path)))
		}
	}
	return r.result()
}

func displayName(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

// loader counts the bytes that are left of maxInput.
type loader struct{ left int64 }

func (l *loader) load(path string, stdin io.Reader) ([]file, error) {
	if path == "-" {
		f, err := l.loadStream(displayName(path), stdin)
		return []file{f}, err
	}
	names, err := filesIn(path)
	if err != nil {
		return nil, err
	}
	var files []file
	for _, name := range names {
		f, err := l.loadFile(name)
		if err != nil {
			return nil, err
		}
		files = append(files, f)
	}
	return files, nil
}

// filesIn returns the manifests of a folder, or else the path itself.
func filesIn(path string) ([]string, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, nil
	}
	// The separator makes the walk follow a path that is a link to a folder.
	root := filepath.Clean(path) + string(filepath.Separator)
	var names []string
	err := filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		hidden := name != root && strings.HasPrefix(filepath.Base(name), ".")
		switch {
		case err != nil:
			return err
		case hidden && entry.IsDir():
			return filepath.SkipDir
		case hidden || entry.IsDir() || !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))):
			return nil
		}
		// Opening a pipe that nobody writes to would never return.
		if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a plain file: move it, or name it with an -f of its own", name)
		}
		names = append(names, name)
		return nil
	})
	return names, err
}

func (l *loader) loadFile(path string) (file, error) {
	stream, err := os.Open(path)
	if err != nil {
		return file{}, fmt.Errorf("cannot read %s: %w%s", path, errors.Unwrap(err), suggestFile(path))
	}
	defer stream.Close()
	return l.loadStream(path, stream)
}

func suggestFile(path string) string {
	if strings.Contains(path, "://") {
		return ": berth fetches nothing, so download it first"
	}
	folder, base := filepath.Split(path)
	entries, _ := os.ReadDir(filepath.Clean(folder))
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	if near := Nearest(base, names); near != "" && near != base {
		return ": did you mean " + folder + near + "?"
	}
	return ""
}

func (l *loader) loadStream(name string, stream io.Reader) (file, error) {
	if opened, isFile := stream.(fs.File); isFile {
		if info, err := opened.Stat(); err == nil && info.Mode().IsRegular() && info.Size() > l.left {
			return file{}, fmt.Errorf("%s: %w", name, errTooMuchInput)
		}
	}
	buffered := bufio.NewReader(io.LimitReader(stream, l.left+1))
	start, err := buffered.Peek(buffered.Size())
	content := bytes.Clone(start)
	// A binary file is refused for its first NUL, so the rest of it need not be read.
	text, _ := decodeText(start)
	if err == nil && !hasNUL(text) {
		content, err = io.ReadAll(buffered)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return file{}, fmt.Errorf("cannot read %s: %w", name, err)
	}
	l.left -= int64(len(content))
	if l.left < 0 {
		return file{}, fmt.Errorf("%s: %w", name, errTooMuchInput)
	}
	return file{name: name, content: content}, nil
}
