package simulator

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
)

// OVMF's files, by Debian's names.
const (
	firmwareCode      = "OVMF_CODE_4M.fd"
	firmwareVariables = "OVMF_VARS_4M.fd"
)

// globalVariable is the vendor of Boot#### and BootNext, 8be4df61-93ca-11d2-aa0d-00e098032b8c.
var globalVariable = []byte{0x61, 0xdf, 0xe4, 0x8b, 0xca, 0x93, 0xd2, 0x11, 0xaa, 0x0d, 0x00, 0xe0, 0x98, 0x03, 0x2b, 0x8c}

var little = binary.LittleEndian

// writeVariables gives the firmware an empty store, with a boot option for UEFI HTTP boot if that is what comes next.
func (g *guest) writeVariables(b boot) error {
	store, err := os.ReadFile(filepath.Join(g.Firmware, firmwareVariables))
	if err != nil {
		return err
	}
	const volumeHeader, storeHeader, optionNumber = 72, 28, 0x99
	if b.source == "UefiHttp" {
		// A path of just a URI has the firmware try each port. An empty URI is taken from DHCP.
		path := slices.Concat([]byte{3, 24}, little.AppendUint16(nil, uint16(4+len(b.uri))), []byte(b.uri), []byte{0x7f, 0xff, 4, 0})
		option := slices.Concat([]byte{1, 0, 0, 0}, little.AppendUint16(nil, uint16(len(path))), utf16("HTTP"), path)
		variables := slices.Concat(variable("Boot0099", option), variable("BootNext", []byte{optionNumber, 0}))
		if len(store) < volumeHeader+storeHeader+len(variables) {
			return errors.New(firmwareVariables + " is too small")
		}
		copy(store[volumeHeader+storeHeader:], variables)
	}
	return os.WriteFile(g.path(firmwareVariables), store, 0o600)
}

// variable is an entry of EDK II's store of authenticated variables.
func variable(name string, data []byte) []byte {
	const added, lasting = 0x3f, 7
	entry := slices.Concat([]byte{0xaa, 0x55, added, 0, lasting, 0, 0, 0}, make([]byte, 28),
		little.AppendUint32(nil, uint32(len(utf16(name)))), little.AppendUint32(nil, uint32(len(data))), globalVariable, utf16(name), data)
	for len(entry)%4 != 0 {
		entry = append(entry, 0xff)
	}
	return entry
}

func utf16(text string) (encoded []byte) {
	for _, character := range []byte(text + "\x00") {
		encoded = append(encoded, character, 0)
	}
	return encoded
}
