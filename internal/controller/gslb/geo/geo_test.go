package geo

import (
	"bytes"
	"errors"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/maxmind/mmdbwriter"
	"github.com/maxmind/mmdbwriter/mmdbtype"
)

var fields = []string{"datacenter", "subdivisions.0.iso_code"}

func place(datacenter, subdivision string) mmdbtype.Map {
	return mmdbtype.Map{
		"datacenter":   mmdbtype.String(datacenter),
		"subdivisions": mmdbtype.Slice{mmdbtype.Map{"iso_code": mmdbtype.String(subdivision)}},
	}
}

// writeFile replaces the file, as an updater does.
func writeFile(t *testing.T, path string, records map[string]mmdbtype.Map) {
	t.Helper()
	tree, err := mmdbwriter.New(mmdbwriter.Options{IncludeReservedNetworks: true})
	if err != nil {
		t.Fatal(err)
	}
	for prefix, record := range records {
		_, network, _ := net.ParseCIDR(prefix)
		err = errors.Join(err, tree.Insert(network, record))
	}
	var content bytes.Buffer
	_, writeErr := tree.WriteTo(&content)
	if err := errors.Join(err, writeErr, os.WriteFile(path+".new", content.Bytes(), 0o600), os.Rename(path+".new", path)); err != nil {
		t.Fatal(err)
	}
}

func mustOpen(t *testing.T, path string, before *Map) *Map {
	t.Helper()
	m, err := Open(path, fields, before)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestAnAddressHasAPlaceForEachOfItsFields(t *testing.T) {
	path := filepath.Join(t.TempDir(), "geo.mmdb")
	writeFile(t, path, map[string]mmdbtype.Map{"192.0.2.0/25": place("eu", "BY"), "2001:db8::/48": place("", "eu")})
	m := mustOpen(t, path, nil)
	for address, want := range map[string]struct {
		places []string
		bits   int
	}{
		"192.0.2.1":   {[]string{"0=eu", "1=BY"}, 25},
		"192.0.2.2":   {[]string{"0=eu", "1=BY"}, 25},
		"192.0.2.200": {nil, 25},
		"2001:db8::1": {[]string{"1=eu"}, 48},
	} {
		if places, bits := m.Locate(netip.MustParseAddr(address)); !slices.Equal(places, want.places) || bits != want.bits {
			t.Errorf("%s is in %q with %d bits, want %v", address, places, bits, want)
		}
	}
}

func TestTheFileIsReadAgainOnlyOnceItHasChanged(t *testing.T) {
	path := filepath.Join(t.TempDir(), "geo.mmdb")
	writeFile(t, path, map[string]mmdbtype.Map{"192.0.2.0/24": place("eu", "BY")})
	first := mustOpen(t, path, nil)
	if mustOpen(t, path, first) != first {
		t.Error("a file that has not changed is read again")
	}
	writeFile(t, path, map[string]mmdbtype.Map{"192.0.2.0/24": place("us", "CA")})
	// An updater may keep the time of its download.
	if err := os.Chtimes(path, first.file.ModTime(), first.file.ModTime()); err != nil {
		t.Fatal(err)
	}
	if places, _ := mustOpen(t, path, first).Locate(netip.MustParseAddr("192.0.2.1")); !slices.Contains(places, "0=us") {
		t.Errorf("after an update, the places are %q", places)
	}
}

func TestABadFileIsNamed(t *testing.T) {
	folder := t.TempDir()
	if err := os.WriteFile(filepath.Join(folder, "geo.csv"), []byte("192.0.2.0/24,eu\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"geo.csv": "geo.csv is not in MaxMind's format", "geo.mmdb": "geo.mmdb does not exist"} {
		if _, err := Open(filepath.Join(folder, name), fields, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
