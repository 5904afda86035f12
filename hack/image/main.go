// Command image builds berth's OCI image with no container engine. Run it from the repository's root, through make image.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"berth.dev/berth/hack/internal/pack"
	"berth.dev/berth/internal/version"
)

func main() {
	build := pack.Build{OS: "linux"}
	push := flag.String("push", "", "push the image to this `REFERENCE`, in place of writing it to bin")
	example := flag.Bool("example", false, "build the image of examples/binding in place of berth's")
	flag.StringVar(&build.Arch, "arch", runtime.GOARCH, "the processor of the nodes")
	flag.BoolVar(&build.Quick, "quick", false, "take the compiled packages of an ordinary go build, for tests")
	flag.Parse()
	if err := run(build, *push, *example); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(build pack.Build, push string, example bool) error {
	commands := pack.ImageCommands
	target := version.DevelopmentImage
	path := "bin/berth-image.tar"
	next := "run:\n  berth install --image"
	if example {
		commands = []string{"examples/binding/orders"}
		target = "localhost/orders:dev"
		path = "bin/orders-image.tar"
		next = "give the example's Deployment the image"
	}
	if push != "" {
		target = push
	}
	tag, err := pack.Tag(target)
	if err != nil {
		return err
	}
	if push != "" && tag.RegistryStr() == "" {
		return fmt.Errorf("%q lacks the registry's port, as in localhost:5000/berth:1", push)
	}
	image, err := build.ImageOf(commands...)
	if err != nil {
		return err
	}
	if push == "" {
		if err := tarball.WriteToFile(path, tag, image); err != nil {
			return err
		}
		fmt.Printf("Wrote %s. Load it on every node, and %s %s\n", path, next, target)
		return nil
	}
	digest, err := image.Digest()
	if err := errors.Join(err, remote.Write(tag, image, remote.WithAuthFromKeychain(authn.DefaultKeychain))); err != nil {
		return fmt.Errorf("push to %s: %w", tag.RegistryStr(), err)
	}
	fmt.Printf("Pushed. Now %s %s@%s\n", next, tag, digest)
	return nil
}
