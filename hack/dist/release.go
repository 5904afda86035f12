package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/mod/semver"

	"berth.dev/berth/hack/internal/pack"
)

const (
	unreleased      = "v0.0.0-dev"
	localRepository = "localhost/berth"
)

var allPlatforms = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64"}

// release is what was asked for.
type release struct {
	version, image string
	builds         []pack.Build
}

// newRelease takes the variables of make dist. An empty one has its default.
func newRelease(version, platforms, repository string) (r release, _ error) {
	// A chart needs all three numbers, and an image's tag cannot hold the plus of a build's suffix.
	r.version = cmp.Or(version, unreleased)
	if semver.Canonical(r.version) != r.version {
		return r, fmt.Errorf("VERSION cannot be %q: give one such as v1.2.3 or v1.2.3-rc.1", version)
	}
	r.image = cmp.Or(repository, localRepository) + ":" + r.version
	if _, err := pack.Tag(r.image); err != nil {
		return r, fmt.Errorf("REPOSITORY cannot be %q: give REGISTRY/NAME with no tag, such as registry.example.com/berth", repository)
	}
	asked := strings.Fields(strings.ReplaceAll(platforms, ",", " "))
	for _, platform := range asked {
		if !slices.Contains(allPlatforms, platform) {
			return r, fmt.Errorf("PLATFORMS cannot hold %q: give some of %s", platform, strings.Join(allPlatforms, ", "))
		}
	}
	// The image's digest depends on the order.
	for _, platform := range allPlatforms {
		if system, arch, _ := strings.Cut(platform, "/"); len(asked) == 0 || slices.Contains(asked, platform) {
			r.builds = append(r.builds, pack.Build{OS: system, Arch: arch, Version: r.version, Image: r.image})
		}
	}
	return r, nil
}
