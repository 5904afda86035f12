// Command dist builds a release in the folder dist. Run it from the repository's root, through make dist.
package main

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"berth.dev/berth/hack/internal/pack"
)

const folder = "dist"

func main() {
	version := flag.String("version", "", "such as v1.2.3 (default "+unreleased+")")
	platforms := flag.String("platforms", "", "some of "+strings.Join(allPlatforms, ", ")+" (default all)")
	repository := flag.String("repository", "", "the image's `REGISTRY/NAME` (default "+localRepository+")")
	flag.Parse()
	r, err := newRelease(*version, *platforms, *repository)
	if err == nil {
		err = run(r)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

// run leaves the folder as it was until everything is built.
func run(r release) error {
	chart, err := r.chart(".")
	if err != nil {
		return err
	}
	packaged, err := r.packagedChart(".", chart)
	if err != nil {
		return err
	}
	files := []pack.File{packaged}
	for _, build := range r.builds {
		fmt.Printf("Building for %s/%s. The first time, that takes some minutes.\n", build.OS, build.Arch)
		archive, err := archiveOf(build, chart)
		if err != nil {
			return err
		}
		files = append(files, archive)
	}
	linux := slices.DeleteFunc(slices.Clone(r.builds), func(b pack.Build) bool { return b.OS != "linux" })
	if len(linux) > 0 {
		fmt.Printf("Building the image %s.\n", r.image)
		image, err := r.imageArchive(linux)
		if err != nil {
			return err
		}
		files = append(files, image)
	}
	return write(folder, files)
}

// archiveOf has the program, and all that the manual refers to.
func archiveOf(build pack.Build, chart []pack.File) (pack.File, error) {
	programs, err := build.Programs("cmd/berth")
	if err != nil {
		return pack.File{}, err
	}
	texts, err := pack.Read(".", "LICENSE", "README.md", "CONTRIBUTING.md", "docs", "examples", "deploy/systemd")
	if err != nil {
		return pack.File{}, err
	}
	name := fmt.Sprintf("berth-%s-%s-%s", build.Version, build.OS, build.Arch)
	content, err := pack.TarGz(pack.Under(name, slices.Concat(programs, texts, pack.Under(chartFolder, chart))))
	return pack.File{Path: name + ".tar.gz", Content: content}, err
}

// write replaces the folder. The checksums come last, so a folder that has them is whole.
func write(folder string, files []pack.File) error {
	slices.SortFunc(files, func(a, b pack.File) int { return strings.Compare(a.Path, b.Path) })
	checksums := pack.File{Path: "checksums.txt"}
	for _, file := range files {
		checksums.Content = fmt.Appendf(checksums.Content, "%x  %s\n", sha256.Sum256(file.Content), file.Path)
	}
	if err := errors.Join(os.RemoveAll(folder), os.Mkdir(folder, 0o755)); err != nil {
		return err
	}
	for _, file := range append(files, checksums) {
		path := filepath.Join(folder, file.Path)
		if err := os.WriteFile(path, file.Content, 0o644); err != nil {
			return err
		}
		fmt.Println("Wrote", path)
	}
	return nil
}
