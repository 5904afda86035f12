package demo

import (
	_ "embed"
	"os"
	"path/filepath"
	"strings"
)

// Host is the one that the demo's sites serve.
const Host = "shop.cloud.example.com"

var (
	//go:embed shop.yaml
	shop string
	//go:embed claim.yaml
	claim string
)

func shopAt(version string) string { return strings.ReplaceAll(shop, "VERSION", version) }

func writeManifests(dir string) error {
	files := map[string]string{"shop.yaml": shopAt("1"), "shop-v2.yaml": shopAt("2"), "claim.yaml": claim}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			return err
		}
	}
	return nil
}
