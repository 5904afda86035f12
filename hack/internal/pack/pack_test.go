package pack

import (
	"bytes"
	"crypto/x509"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func folderWith(t *testing.T, mode os.FileMode, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	for name, content := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), mode); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestAnArchiveDependsOnlyOnNamesAndContents(t *testing.T) {
	archive := func(root string) []byte {
		files, readErr := Read(root, "docs")
		content, err := TarGz(files)
		if readErr != nil || err != nil {
			t.Fatal(readErr, err)
		}
		return content
	}
	want := archive(folderWith(t, 0o644, map[string]string{"docs/a": "1", "docs/b/c": "2"}))
	alike := folderWith(t, 0o700, map[string]string{"docs/a": "1", "docs/b/c": "2", "docs/.DS_Store": "3"})
	if err := os.Chtimes(filepath.Join(alike, "docs/a"), time.Time{}, time.Unix(1e9, 0)); err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(archive(alike), want) {
		t.Error("a mode, a time or a hidden file changes the archive")
	}
	if bytes.Equal(archive(folderWith(t, 0o644, map[string]string{"docs/a": "1", "docs/b/c": "other"})), want) {
		t.Error("a file in a folder is left out")
	}
}

func TestLicencesAreThoseOfWhatIsImported(t *testing.T) {
	root := folderWith(t, 0o644, map[string]string{
		"a/LICENSE.txt": "common terms", "a/NOTICE": "a's notice", "a/license.go": "code",
		"a/forked/COPYING": "the fork's terms", "a/forked/deep/x.go": "", "a/unused/LICENSE": "unused terms",
		"b/MIT-LICENSE": "common terms", "c/x.go": "", "LICENSE": "outside terms",
	})
	imported := func(module, dir string) importedPackage {
		return importedPackage{module + "@v1", filepath.Join(root, module), filepath.Join(root, module, dir)}
	}
	content, err := licencesOf([]importedPackage{imported("b", ""), imported("a", "forked/deep"), imported("a", "")})
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]int{
		"a@v1/LICENSE.txt\nb@v1/MIT-LICENSE\n": 1, "common terms": 1, "a's notice": 1, "the fork's terms": 1,
		"license.go": 0, "unused": 0, "outside": 0, root: 0,
	} {
		if got := strings.Count(string(content), text); got != want {
			t.Errorf("%q is there %d times, want %d:\n%s", text, got, want, content)
		}
	}
	if _, err := licencesOf([]importedPackage{imported("c", "")}); err == nil || !strings.Contains(err.Error(), "c@v1 has no licence") {
		t.Errorf("a module with no licence gave %v", err)
	}
}

func TestGoReadsTheAuthorities(t *testing.T) {
	if !x509.NewCertPool().AppendCertsFromPEM(authorities().Content) {
		t.Error("the file has no certificate")
	}
}
