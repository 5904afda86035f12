package pack

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
)

// licenceName matches LICENSE.txt, MIT-LICENSE, NOTICE and the like.
var licenceName = regexp.MustCompile(`(?i)^([a-z]+-)?(licen[cs]e|copying|notice|patents)([.-]|$)`)

const licencesHeading = `Beside its own code, this build holds the Go modules below, unchanged, and Go's standard library, which has
the licence of golang.org/x/sys. To get the source of one, run: go mod download MODULE@VERSION
`

// importedPackage is one that is compiled into a program.
type importedPackage struct {
	// module is MODULE@VERSION, and root its folder.
	module, root, dir string
}

func (b Build) licences(commands []string) (File, error) {
	const template = "{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}}\t{{.Dir}}\t{{$.Dir}}\n{{end}}{{end}}"
	args := []string{"list", "-deps", "-buildvcs=false", "-f", template}
	for _, command := range commands {
		args = append(args, "./"+command)
	}
	listed, err := runGo(b.environment(), args...)
	if err != nil {
		return File{}, err
	}
	var packages []importedPackage
	for line := range strings.SplitSeq(listed, "\n") {
		if fields := strings.Split(line, "\t"); len(fields) == 3 {
			packages = append(packages, importedPackage{fields[0], fields[1], fields[2]})
		}
	}
	content, err := licencesOf(packages)
	return File{Path: "THIRD-PARTY-LICENSES", Content: content}, err
}

// licencesOf gives each text once, under the names of all files that have it.
func licencesOf(packages []importedPackage) ([]byte, error) {
	paths := map[string]string{}
	for _, p := range packages {
		found, err := p.licenceFiles()
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			return nil, fmt.Errorf("%s has no licence file, so it may not be shipped", p.module)
		}
		for _, file := range found {
			paths[p.module+strings.TrimPrefix(file, p.root)] = file
		}
	}
	var texts []string
	names := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		content, err := os.ReadFile(paths[name])
		if err != nil {
			return nil, err
		}
		text := string(content)
		if names[text] == nil {
			texts = append(texts, text)
		}
		names[text] = append(names[text], name)
	}
	all := bytes.NewBufferString(licencesHeading)
	rule := strings.Repeat("=", 80)
	for _, text := range texts {
		fmt.Fprintf(all, "\n%s\n%s\n%[1]s\n\n%[3]s\n", rule, strings.Join(names[text], "\n"), strings.TrimRight(text, "\n"))
	}
	return all.Bytes(), nil
}

// licenceFiles looks in every folder from the package up to its module, since code that a module has copied keeps its own.
func (p importedPackage) licenceFiles() (found []string, _ error) {
	for dir := p.dir; strings.HasPrefix(dir, p.root); dir = path.Dir(dir) {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if name := entry.Name(); !entry.IsDir() && licenceName.MatchString(name) && path.Ext(name) != ".go" {
				found = append(found, path.Join(dir, name))
			}
		}
	}
	return found, nil
}
