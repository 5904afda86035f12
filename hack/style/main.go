// Command style checks the Go files below some folders for the few habits that golangci-lint has no rule for.
package main

import (
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"strings"
)

func main() {
	files := token.NewFileSet()
	count := 0
	check := func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for _, found := range findingsIn(file) {
			fmt.Printf("%s: %s\n", files.Position(found.at), found.advice)
			count++
		}
		return nil
	}
	for _, folder := range os.Args[1:] {
		if err := filepath.WalkDir(folder, check); err != nil {
			log.Fatal(err)
		}
	}
	if count > 0 {
		os.Exit(1)
	}
}
