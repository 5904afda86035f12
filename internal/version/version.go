// Package version reads from the binary what it was built from.
package version

import (
	"cmp"
	"runtime"
	"runtime/debug"
)

// Info names this build and the servers inside it.
type Info struct {
	Berth      string `json:"berth"`
	Kubernetes string `json:"kubernetes"`
	Etcd       string `json:"etcd"`
	Go         string `json:"go"`
	Platform   string `json:"platform"`
}

// DevelopmentImage is the name that make image gives, and that the chart in the repository takes.
const DevelopmentImage = "localhost/berth:dev"

// make dist sets these, as in -ldflags '-X berth.dev/berth/internal/version.release=v1.2.3'.
var release, image string

// Image is the one that goes with this build.
func Image() string { return cmp.Or(image, DevelopmentImage) }

// Get needs no linker flags, so a plain go build reports real versions.
func Get() Info {
	info := Info{Berth: "devel", Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return info
	}
	if v := cmp.Or(release, build.Main.Version); v != "" && v != "(devel)" {
		info.Berth = v
	}
	for _, module := range build.Deps {
		switch module.Path {
		case "k8s.io/kubernetes":
			info.Kubernetes = module.Version
		case "go.etcd.io/etcd/server/v3":
			info.Etcd = module.Version
		}
	}
	return info
}
