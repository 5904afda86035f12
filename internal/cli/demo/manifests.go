package demo

import (
	_ "embed"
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
