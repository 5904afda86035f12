// Package docs checks the manual against the tree and the command line. It starts nothing.
package docs

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

var tree = os.DirFS("../..")

// page is what can be checked in one Markdown file.
type page struct {
	path           string
	anchors, links []string
	// code has the spans, and the lines of blocks that are for a shell.
	code []string
}

// filesOf returns the content of the files that end so, by their paths.
func filesOf(t *testing.T, endings ...string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "bin", "dist"}, name):
			return fs.SkipDir
		case entry.Type().IsRegular() && slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(name, ending) }):
			content, err := fs.ReadFile(tree, name)
			files[name] = string(content)
			return err
		}
		return nil
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d files that end in %s: %v", len(files), endings, err)
	}
	return files
}

func readPages(t *testing.T) map[string]page {
	t.Helper()
	pages := map[string]page{}
	for name, content := range filesOf(t, ".md") {
		pages[name] = parse(name, []byte(content))
	}
	return pages
}

func parse(name string, source []byte) page {
	p := page{path: name}
	root := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	visit(root, func(node ast.Node) {
		switch node := node.(type) {
		case *ast.Heading:
			p.addAnchor(textOf(node, source))
		case *ast.Link:
			p.links = append(p.links, string(node.Destination))
		case *ast.Image:
			p.links = append(p.links, string(node.Destination))
		case *ast.CodeSpan:
			p.code = append(p.code, textOf(node, source))
		case *ast.FencedCodeBlock:
			for line := range strings.Lines(strings.ReplaceAll(string(node.Lines().Value(source)), "\\\n", " ")) {
				if typed, hasPrompt := strings.CutPrefix(line, "$ "); hasPrompt || string(node.Language(source)) == "sh" {
					p.code = append(p.code, strings.TrimSpace(typed))
				}
			}
		}
	})
	return p
}

func visit(node ast.Node, see func(ast.Node)) {
	see(node)
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		visit(child, see)
	}
}

func textOf(node ast.Node, source []byte) string {
	var all []byte
	visit(node, func(node ast.Node) {
		if part, isText := node.(*ast.Text); isText {
			all = append(all, part.Value(source)...)
		}
	})
	return strings.ReplaceAll(string(all), "\n", " ")
}

var notInAnchors = regexp.MustCompile(`[^\pL\pN _-]`)

// addAnchor names a heading as GitHub does.
func (p *page) addAnchor(heading string) {
	name := strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
	anchor := name
	for n := 1; slices.Contains(p.anchors, anchor); n++ {
		anchor = fmt.Sprintf("%s-%d", name, n)
	}
	p.anchors = append(p.anchors, anchor)
}

// target is the file and the anchor that a link on the page leads to.
func (p page) target(link string) (file, anchor string) {
	file, anchor, _ = strings.Cut(link, "#")
	if file == "" {
		return p.path, anchor
	}
	return path.Join(path.Dir(p.path), file), anchor
}

func TestPagesAreReadAsGitHubReadsThem(t *testing.T) {
	got := parse("docs/a.md", []byte("# OCM's `agent`, again\n\n## Limits\n\n## Limits\n\n| A |\n|---|\n| [`--ttl`](b.md#c) |\n\n"+
		"1. ![x](x.png)\n\n   ```sh\n   berth up \\\n   --once\n   ```\n\n```\n$ berth status\nberth prints [this](no.md)\n```\n"))
	for _, c := range []struct{ got, want []string }{
		{got.anchors, []string{"ocms-agent-again", "limits", "limits-1"}},
		{got.links, []string{"b.md#c", "x.png"}},
		{got.code, []string{"agent", "--ttl", "berth up  --once", "berth status"}},
	} {
		if !slices.Equal(c.got, c.want) {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}
