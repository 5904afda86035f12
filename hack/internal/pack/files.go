// Package pack makes what berth is shipped as: programs, tar files and images. The same source and version of Go give the same bytes.
package pack

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path"
	"strings"
	"time"
)

// modified is the time of every file. It is not zero, of which tar warns.
var modified = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// File is one of an archive or an image.
type File struct {
	Path      string
	Content   []byte
	IsProgram bool
}

// Read returns the files at or below the paths, in order of name. It follows links, and leaves out hidden files.
func Read(root string, paths ...string) (files []File, _ error) {
	for _, name := range paths {
		full := path.Join(root, name)
		info, err := os.Stat(full)
		if err != nil {
			return nil, err
		}
		if !info.IsDir() {
			content, err := os.ReadFile(full)
			if err != nil {
				return nil, err
			}
			files = append(files, File{Path: name, Content: content})
			continue
		}
		entries, err := os.ReadDir(full)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), ".") {
				continue
			}
			below, err := Read(root, path.Join(name, entry.Name()))
			if err != nil {
				return nil, err
			}
			files = append(files, below...)
		}
	}
	return files, nil
}

// Under returns the files moved into a folder.
func Under(folder string, files []File) (moved []File) {
	for _, file := range files {
		file.Path = path.Join(folder, file.Path)
		moved = append(moved, file)
	}
	return moved
}

// Tar has no owner, mode or time of this machine.
func Tar(files []File) ([]byte, error) {
	var content bytes.Buffer
	err := writeTar(&content, files)
	return content.Bytes(), err
}

// TarGz is Tar, compressed.
func TarGz(files []File) ([]byte, error) {
	var content bytes.Buffer
	compressor := gzip.NewWriter(&content)
	err := errors.Join(writeTar(compressor, files), compressor.Close())
	return content.Bytes(), err
}

func writeTar(w io.Writer, files []File) error {
	archive := tar.NewWriter(w)
	for _, file := range files {
		header := &tar.Header{Name: file.Path, Mode: 0o644, Size: int64(len(file.Content)), ModTime: modified}
		if file.IsProgram {
			header.Mode = 0o755
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(file.Content); err != nil {
			return err
		}
	}
	return archive.Close()
}
