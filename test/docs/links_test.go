package docs

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func resolve(pages map[string]page, file, anchor string) error {
	if _, err := fs.Stat(tree, file); err != nil {
		return fmt.Errorf("there is no file %s", file)
	}
	if anchor != "" && !slices.Contains(pages[file].anchors, anchor) {
		return fmt.Errorf("%s has no heading #%s, but %s", file, anchor, pages[file].anchors)
	}
	return nil
}

func TestLinksResolve(t *testing.T) {
	pages := readPages(t)
	for _, p := range pages {
		for _, link := range p.links {
			if strings.Contains(link, "://") {
				continue
			}
			file, anchor := p.target(link)
			if err := resolve(pages, file, anchor); err != nil {
				t.Errorf("%s: %v", p.path, err)
			}
		}
	}
}

func TestPagesThatTheCodeNamesExist(t *testing.T) {
	pages, mention := readPages(t), regexp.MustCompile(`(?:^|[ ("])(docs/[\w/-]+\.md)(?:#([\w-]+))?`)
	for name, content := range filesOf(t, ".go", ".yaml", "Makefile") {
		if path.Dir(name) == "test/docs" {
			continue
		}
		for _, match := range mention.FindAllStringSubmatch(content, -1) {
			if err := resolve(pages, match[1], match[2]); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

func TestReadmeListsEveryPage(t *testing.T) {
	pages := readPages(t)
	for name := range pages {
		if path.Dir(name) == "docs" && !slices.Contains(pages["README.md"].links, name) {
			t.Errorf("README.md does not link to %s", name)
		}
	}
}
