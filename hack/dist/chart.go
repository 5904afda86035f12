package main

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"berth.dev/berth/hack/internal/pack"
)

const chartFolder = "deploy/chart"

// chartVersion is the release's without its v, as Helm wants it.
func (r release) chartVersion() string { return strings.TrimPrefix(r.version, "v") }

// chart returns the files of the repository's chart, with the release's version and image.
func (r release) chart(root string) ([]pack.File, error) {
	files, err := pack.Read(path.Join(root, chartFolder), ".")
	if err != nil {
		return nil, err
	}
	// They come with the link to the CRDs.
	files = slices.DeleteFunc(files, func(file pack.File) bool { return path.Ext(file.Path) == ".go" })
	for _, setting := range []struct{ file, key, value string }{
		{"Chart.yaml", "version", r.chartVersion()}, {"Chart.yaml", "appVersion", r.version}, {"values.yaml", "image", r.image},
	} {
		// Decoding the file would lose its comments.
		line := regexp.MustCompile(`(?m)^` + setting.key + `: .*$`)
		i := slices.IndexFunc(files, func(file pack.File) bool { return file.Path == setting.file && line.Match(file.Content) })
		if i < 0 {
			return nil, fmt.Errorf("%s/%s has no line for %s", chartFolder, setting.file, setting.key)
		}
		files[i].Content = line.ReplaceAllLiteral(files[i].Content, fmt.Appendf(nil, "%s: %q", setting.key, setting.value))
	}
	return files, nil
}

// packagedChart has the name and form that helm package gives.
func (r release) packagedChart(root string, chart []pack.File) (pack.File, error) {
	licence, err := pack.Read(root, "LICENSE")
	if err != nil {
		return pack.File{}, err
	}
	content, err := pack.TarGz(pack.Under("berth", slices.Concat(chart, licence)))
	return pack.File{Path: "berth-" + r.chartVersion() + ".tgz", Content: content}, err
}
