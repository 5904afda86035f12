package main

import (
	"fmt"
	"strings"
	"testing"

	"berth.dev/berth/hack/internal/pack"
)

func TestTheVariablesAreChecked(t *testing.T) {
	for _, c := range []struct{ version, platforms, repository, want string }{
		{"", "", "", "localhost/berth:v0.0.0-dev linux/amd64 linux/arm64 darwin/amd64 darwin/arm64"},
		{
			"v1.2.3-rc.1", "darwin/arm64, linux/arm64 darwin/arm64", "example.com:5000/a/b",
			"example.com:5000/a/b:v1.2.3-rc.1 linux/arm64 darwin/arm64",
		},
		{"1.2.3", "", "", `VERSION cannot be "1.2.3"`},
		{"v1.2", "", "", "VERSION cannot"},
		{"v1.2.3+a", "", "", "VERSION cannot"},
		{"v1.2.3 -X a=b", "", "", "VERSION cannot"},
		{"", "linux/amd64,windows/amd64", "", `PLATFORMS cannot hold "windows/amd64"`},
		{"", "", "berth", "REPOSITORY cannot"},
		{"", "", "example.com/berth:1", "REPOSITORY cannot"},
	} {
		r, err := newRelease(c.version, c.platforms, c.repository)
		got := r.image
		for _, build := range r.builds {
			got += " " + build.OS + "/" + build.Arch
		}
		if err == nil && got != c.want || err != nil && !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%+v gave %q and %v", c, got, err)
		}
	}
}

func TestTheChartNamesTheRelease(t *testing.T) {
	files, err := release{version: "v1.2.3", image: "example.com/berth:v1.2.3"}.chart("../..")
	if err != nil {
		t.Fatal(err)
	}
	for path, lines := range map[string][]string{
		"Chart.yaml":  {`version: "1.2.3"`, `appVersion: "v1.2.3"`},
		"values.yaml": {`image: "example.com/berth:v1.2.3"`, "replicas: 2"},
		"definitions/metal.ironcore.dev_servers.yaml": {"kind: CustomResourceDefinition"},
	} {
		for _, line := range lines {
			if !strings.Contains(contentOf(files, path), fmt.Sprintf("\n%s\n", line)) {
				t.Errorf("%s lacks the line %s", path, line)
			}
		}
	}
}

func contentOf(files []pack.File, path string) string {
	for _, file := range files {
		if file.Path == path {
			return string(file.Content)
		}
	}
	return ""
}
