// Package uki gives a unified kernel image another command line, and wraps it in a disc that UEFI firmware boots.
package uki

import (
	"bytes"
	"debug/pe"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"
)

const (
	maxHeaders     = 64 << 10
	maxCommandLine = 16 << 10
	// MaxSize is what the file system of a disc holds.
	MaxSize = 2000 << 20
)

var (
	order          = binary.LittleEndian
	commandSection = [8]byte([]byte(".cmdline"))
	kernelSection  = [8]byte([]byte(".linux\x00\x00"))
	architectures  = map[uint16]string{pe.IMAGE_FILE_MACHINE_AMD64: "amd64", pe.IMAGE_FILE_MACHINE_ARM64: "arm64"}

	errNotEFI = errors.New("it is no 64-bit EFI program")
)

// Image is a UKI. debug/pe reads such files, but would load whatever sizes they claim, and writes none.
type Image struct {
	// Architecture is amd64, arm64, or empty for any other.
	Architecture string
	CommandLine  string
	Signed       bool

	content  Content
	headers  []byte
	fileAt   int
	file     pe.FileHeader
	optional pe.OptionalHeader64
	// sections are all but the command line.
	sections []pe.SectionHeader32
}

// Parse reads only the headers and the command line.
func Parse(content Content) (*Image, error) {
	i := &Image{content: content, headers: make([]byte, min(content.Size(), maxHeaders))}
	if n, err := content.ReadAt(i.headers, 0); n < len(i.headers) {
		return nil, err
	}
	if err := i.parseHeaders(); err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(i.sections, func(s pe.SectionHeader32) bool { return s.Name == kernelSection }) {
		return nil, errors.New("it has no section .linux")
	}
	if at := slices.IndexFunc(i.sections, func(s pe.SectionHeader32) bool { return s.Name == commandSection }); at >= 0 {
		section := i.sections[at]
		text := make([]byte, min(section.VirtualSize, section.SizeOfRawData, maxCommandLine))
		if n, _ := content.ReadAt(text, int64(section.PointerToRawData)); n < len(text) {
			return nil, errors.New("it is cut short")
		}
		text, _, _ = bytes.Cut(text, []byte{0})
		i.CommandLine = string(bytes.Join(bytes.Fields(text), []byte(" ")))
		i.sections = slices.Delete(i.sections, at, at+1)
	}
	switch {
	case slices.ContainsFunc(i.sections, func(s pe.SectionHeader32) bool { return s.Name == commandSection }):
		return nil, errors.New("it has several command lines")
	case i.tableAt()+(len(i.sections)+1)*binary.Size(pe.SectionHeader32{}) > len(i.headers):
		return nil, errors.New("it has no room for a section .cmdline, so build it with one")
	}
	i.Architecture = architectures[i.file.Machine]
	i.Signed = i.optional.DataDirectory[pe.IMAGE_DIRECTORY_ENTRY_SECURITY].Size > 0
	return i, nil
}

func (i *Image) tableAt() int {
	return i.fileAt + binary.Size(i.file) + int(i.file.SizeOfOptionalHeader)
}

func (i *Image) parseHeaders() error {
	const signatureAt, signature, magic64, maxAlignment = 0x3c, "PE\x00\x00", 0x20b, 1 << 16
	if len(i.headers) < signatureAt+4 || string(i.headers[:2]) != "MZ" {
		return errNotEFI
	}
	at := int64(order.Uint32(i.headers[signatureAt:]))
	if at < signatureAt+4 || at > int64(len(i.headers)) || !bytes.HasPrefix(i.headers[at:], []byte(signature)) {
		return errNotEFI
	}
	i.fileAt = int(at) + len(signature)
	n, err := binary.Decode(i.headers[i.fileAt:], order, &i.file)
	if err != nil || i.tableAt() > len(i.headers) {
		return errNotEFI
	}
	// The optional header may leave out its last directories.
	optional := make([]byte, binary.Size(i.optional))
	copy(optional, i.headers[i.fileAt+n:i.tableAt()])
	_, _ = binary.Decode(optional, order, &i.optional)
	o := i.optional
	if o.Magic != magic64 || o.FileAlignment == 0 || o.SectionAlignment == 0 || max(o.FileAlignment, o.SectionAlignment) > maxAlignment ||
		int64(o.SizeOfHeaders) > int64(len(i.headers)) || int(o.SizeOfHeaders) < i.tableAt() {
		return errNotEFI
	}
	i.headers = i.headers[:o.SizeOfHeaders]
	i.sections = make([]pe.SectionHeader32, i.file.NumberOfSections)
	if _, err := binary.Decode(i.headers[i.tableAt():], order, i.sections); err != nil {
		return errNotEFI
	}
	if i.content.Size() > MaxSize-2*maxAlignment-maxCommandLine || i.memoryEnd() > math.MaxInt32 {
		return errors.New("it is larger than firmware loads")
	}
	return nil
}

func (i *Image) memoryEnd() int64 {
	end := int64(i.optional.SizeOfImage)
	for _, section := range i.sections {
		end = max(end, int64(section.VirtualAddress)+int64(section.VirtualSize))
	}
	return roundUp(end, int64(i.optional.SectionAlignment))
}

// WithCommandLine returns the image with the text in a section at its end. That voids a signature, which is dropped.
func (i *Image) WithCommandLine(text string) Content {
	size := i.content.Size()
	alignment := int64(i.optional.FileAlignment)
	section := pe.SectionHeader32{
		Name:             commandSection,
		VirtualAddress:   uint32(i.memoryEnd()),
		VirtualSize:      uint32(len(text)),
		PointerToRawData: uint32(roundUp(size, alignment)),
		SizeOfRawData:    uint32(roundUp(int64(len(text)), alignment)),
		Characteristics:  pe.IMAGE_SCN_CNT_INITIALIZED_DATA | pe.IMAGE_SCN_MEM_READ,
	}
	sections := append(slices.Clone(i.sections), section)
	file := i.file
	file.NumberOfSections = uint16(len(sections))
	optional := i.optional
	optional.SizeOfImage = section.VirtualAddress + uint32(roundUp(int64(len(text)), int64(optional.SectionAlignment)))
	optional.CheckSum = 0
	optional.DataDirectory[pe.IMAGE_DIRECTORY_ENTRY_SECURITY] = pe.DataDirectory{}

	headers := slices.Clone(i.headers)
	copy(headers[i.fileAt:i.tableAt()], append(encode(file), encode(optional)...))
	copy(headers[i.tableAt():], encode(sections))
	return join(
		inMemory(headers),
		io.NewSectionReader(i.content, int64(len(headers)), size-int64(len(headers))),
		padding(int64(section.PointerToRawData)-size),
		inMemory([]byte(text)),
		padding(int64(section.SizeOfRawData)-int64(len(text))),
	)
}

// encode is for types of a fixed size, with which it cannot fail.
func encode[T any](value T) []byte {
	content, _ := binary.Append(nil, order, value)
	return content
}
