package pack

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path"
	"runtime"
	"strings"
)

// Build is one way to compile the programs. It works in the repository's root.
type Build struct {
	OS, Arch string
	// Version and Image are what berth gives as its own. Without them it is a development build.
	Version, Image string
	// Quick takes the compiled packages of an ordinary go build, which saves ten minutes. The result depends on the machine.
	Quick bool
}

// Programs compiles the commands, which are paths such as cmd/berth. The last file has the licences of all that is in them.
func (b Build) Programs(commands ...string) (files []File, _ error) {
	for _, command := range commands {
		program, err := b.compile(command)
		if err != nil {
			return nil, err
		}
		files = append(files, program)
	}
	licences, err := b.licences(commands)
	return append(files, licences), err
}

func (b Build) compile(command string) (File, error) {
	const variables = "berth.dev/berth/internal/version."
	// The output stays, so that Go need not link it again.
	output := path.Join("bin", b.OS+"-"+b.Arch, path.Base(command))
	environment := b.environment()
	link := "-s -w"
	if b.Version != "" {
		link += " -X " + variables + "release=" + b.Version + " -X " + variables + "image=" + b.Image
	}
	// The linker would drop the debugging data anyway. Without -buildvcs=false, a checkout and a copy of it would differ.
	args := []string{"build", "-trimpath", "-gcflags=all=-dwarf=false", "-buildvcs=false"}
	if b.Quick {
		args = []string{"build"}
		output = path.Join("bin", "quick", path.Base(command))
		environment = []string{"GOOS=" + b.OS, "GOARCH=" + b.Arch, "CGO_ENABLED=0"}
		// Only berth is worth it, and berth-instance runs in other images too, where nothing can be said of the C library.
		if command == "cmd/berth" && b.isNativeWithCgo() {
			environment = nil
			link += " -linkmode external -extldflags -static"
		}
	}
	if _, err := runGo(environment, append(args, "-ldflags", link, "-o", output, "./"+command)...); err != nil {
		return File{}, err
	}
	content, err := os.ReadFile(output)
	return File{Path: path.Base(command), Content: content, IsProgram: true}, err
}

// environment overrides the settings of whoever builds that would change the program.
func (b Build) environment() []string {
	return []string{
		"GOOS=" + b.OS,
		"GOARCH=" + b.Arch,
		"CGO_ENABLED=0",
		"GOAMD64=v1",
		"GOARM64=v8.0",
		"GOFIPS140=off",
		"GOEXPERIMENT=",
		"GOFLAGS=-mod=readonly",
		"GOWORK=off",
	}
}

func (b Build) isNativeWithCgo() bool {
	hasCgo, _ := runGo(nil, "env", "CGO_ENABLED")
	return b.OS == runtime.GOOS && b.Arch == runtime.GOARCH && hasCgo == "1"
}

func runGo(environment []string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command("go", args...)
	cmd.Env = append(os.Environ(), environment...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", args[0], err, &stderr)
	}
	return strings.TrimSpace(string(output)), nil
}
