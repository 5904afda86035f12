package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

const addressFile = "address.json"

// Address is where clusters that have joined expect the API server.
type Address struct {
	Listen string `json:"listen"`
	// Names are further ones for its certificate.
	Names []string `json:"names,omitempty"`
}

// Address is empty until one is kept.
func (d Dir) Address() (address Address, _ error) {
	content, err := os.ReadFile(d.join(addressFile))
	if err == nil {
		err = json.Unmarshal(content, &address)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return address, fmt.Errorf("cannot read %s: %w; delete it, and give --listen and --tls-san", d.join(addressFile), err)
	}
	return address, nil
}

// SaveAddress stores it for the next start.
func (d Dir) SaveAddress(address Address) error {
	content, err := json.Marshal(address)
	if err == nil {
		err = WriteFile(d.join(addressFile), append(content, '\n'))
	}
	if err != nil {
		return d.unwritable(err)
	}
	return nil
}
