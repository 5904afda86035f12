package endpoint

import (
	"os"
	"path/filepath"
	"testing"
)

func TestFindBMCPrefix(t *testing.T) {
	prefixes := []MACPrefix{
		{MACPrefix: "23", Type: "switch", Port: 1},
		{MACPrefix: "23-AB", Type: "bmc", Port: 2},
		{MACPrefix: "23", Type: "bmc", Port: 3},
	}
	for mac, wantPort := range map[string]int32{"23:ab:00:00:00:01": 2, "23AB.0000.0001": 2, "23:00:00:00:00:01": 3, "00:23:ab:00:00:01": 0} {
		if got, found := findBMCPrefix(prefixes, mac); got.Port != wantPort || found != (wantPort != 0) {
			t.Errorf("%s: got %+v, %t", mac, got, found)
		}
	}
}

func TestABMCPrefixMustBeComplete(t *testing.T) {
	const credentials = "defaultCredentials: [{username: u, password: p}]"
	for entry, isValid := range map[string]bool{
		"type: bmc, macPrefix: ab, protocol: Redfish, port: 443, " + credentials:  true,
		"type: bmc, macPrefix: ':', protocol: Redfish, port: 443, " + credentials: false,
		"type: bmc, macPrefix: ab, protocol: Redfish, port: 443":                  false,
		"type: switch, macPrefix: ab":                                             true,
	} {
		file := filepath.Join(t.TempDir(), "prefixes.yaml")
		if err := os.WriteFile(file, []byte("macPrefixes: [{"+entry+"}]"), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := ReadMACPrefixes(file); (err == nil) != isValid {
			t.Errorf("%s gave %v", entry, err)
		}
	}
}
