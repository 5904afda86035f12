// Package geo places addresses by a file in MaxMind's format.
package geo

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/oschwald/maxminddb-golang/v2"
)

// maxCached bounds the memory for a file with a record for every city.
const maxCached = 1 << 16

// Map is one reading of the file.
type Map struct {
	reader *maxminddb.Reader
	file   fs.FileInfo
	// fields holds the path of each field. The library takes keys and indexes in one list.
	fields [][]any

	mu     sync.RWMutex
	places map[uintptr][]string
}

// Open reads the file, unless it is still what the map before, which may be nil, was read from.
// Fields are dotted paths, such as country.iso_code.
func Open(path string, fields []string, before *Map) (*Map, error) {
	file, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the geo file %s does not exist", path)
	} else if err != nil {
		return nil, err
	}
	if before != nil && os.SameFile(file, before.file) && file.ModTime().Equal(before.file.ModTime()) && file.Size() == before.file.Size() {
		return before, nil
	}
	// A mapped file would crash the process if someone wrote over it.
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	m := &Map{file: file, places: map[uintptr][]string{}}
	m.reader, err = maxminddb.OpenBytes(content)
	if err != nil {
		return nil, fmt.Errorf("the geo file %s is not in MaxMind's format", path)
	}
	for _, field := range fields {
		var steps []any
		for step := range strings.SplitSeq(field, ".") {
			if index, err := strconv.Atoi(step); err == nil {
				steps = append(steps, index)
			} else {
				steps = append(steps, step)
			}
		}
		m.fields = append(m.fields, steps)
	}
	return m, nil
}

// Locate returns a place for each field that the address has, and the length of the prefix that has the same.
func (m *Map) Locate(address netip.Addr) (places []string, bits int) {
	result := m.reader.Lookup(address)
	if result.Err() != nil {
		return nil, address.BitLen()
	}
	// An IPv4 address may lie in a shorter prefix of the IPv6 tree.
	if prefix := result.Prefix(); prefix.Addr().Is4() == address.Is4() {
		bits = prefix.Bits()
	}
	if !result.Found() {
		return nil, bits
	}
	m.mu.RLock()
	places, cached := m.places[result.Offset()]
	m.mu.RUnlock()
	if !cached {
		places = m.decode(result)
	}
	return places, bits
}

func (m *Map) decode(result maxminddb.Result) (places []string) {
	for i, steps := range m.fields {
		var value any
		if result.DecodePath(&value, steps...) == nil && value != nil && value != "" {
			places = append(places, fmt.Sprint(i, "=", value))
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.places) == maxCached {
		clear(m.places)
	}
	m.places[result.Offset()] = places
	return places
}
