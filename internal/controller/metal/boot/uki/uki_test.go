package uki

import (
	"bytes"
	"debug/pe"
	"io"
	"slices"
	"strings"
	"testing"
)

// build takes the names of sections, each followed by its content.
func build(signed bool, sections ...string) []byte {
	const unit = 1024
	optional := pe.OptionalHeader64{Magic: 0x20b, FileAlignment: 512, SectionAlignment: 4096, SizeOfHeaders: unit, NumberOfRvaAndSizes: 16}
	if signed {
		optional.DataDirectory[pe.IMAGE_DIRECTORY_ENTRY_SECURITY].Size = 8
	}
	file := pe.FileHeader{Machine: pe.IMAGE_FILE_MACHINE_AMD64, NumberOfSections: uint16(len(sections) / 2), SizeOfOptionalHeader: 240}
	image := make([]byte, unit*(1+len(sections)/2))
	var table []byte
	for i := 0; i < len(sections); i += 2 {
		header := pe.SectionHeader32{
			VirtualAddress:   uint32(i+1) * 4096,
			VirtualSize:      uint32(len(sections[i+1])),
			PointerToRawData: uint32(i/2+1) * unit,
			SizeOfRawData:    unit,
		}
		copy(header.Name[:], sections[i])
		copy(image[header.PointerToRawData:], sections[i+1])
		table = append(table, encode(header)...)
	}
	copy(image, slices.Concat([]byte("MZ"), make([]byte, 58), []byte("\x40\x00\x00\x00PE\x00\x00"), encode(file), encode(optional), table))
	return image
}

func TestWithCommandLineIsReadByAnotherParser(t *testing.T) {
	for own, original := range map[string][]byte{
		"quiet ro": build(true, ".cmdline", "quiet\nro\n", ".linux", "kernel"),
		"":         build(false, ".linux", "kernel"),
	} {
		image, err := Parse(inMemory(original))
		if err != nil || image.CommandLine != own || image.Signed != (own != "") || image.Architecture != "amd64" {
			t.Fatalf("parsed %+v, %v", image, err)
		}
		text := strings.Repeat("long ", 300)
		file, err := pe.NewFile(image.WithCommandLine(text))
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, section := range file.Sections {
			content, _ := section.Data()
			got = append(got, section.Name, string(content[:section.VirtualSize]))
		}
		last, optional := file.Sections[len(file.Sections)-1], file.OptionalHeader.(*pe.OptionalHeader64)
		if !slices.Equal(got, []string{".linux", "kernel", ".cmdline", text}) || last.VirtualAddress <= file.Sections[0].VirtualAddress ||
			optional.SizeOfImage < last.VirtualAddress+last.VirtualSize || optional.DataDirectory[pe.IMAGE_DIRECTORY_ENTRY_SECURITY].Size != 0 {
			t.Errorf("it has %q, with %+v", got, optional)
		}
	}
}

// TestDiscHoldsTheProgram walks it as firmware does. The end-to-end tests boot one.
func TestDiscHoldsTheProgram(t *testing.T) {
	for _, size := range []int64{1, 2048, 9 << 20, 200<<20 + 1, MaxSize} {
		disc := Disc(join(padding(size-1), inMemory([]byte("$"))), "arm64")
		at := func(offset, length int64) []byte {
			content := make([]byte, length)
			if _, err := disc.ReadAt(content, offset); err != nil {
				t.Fatalf("%d bytes: reading at %d: %v", size, offset, err)
			}
			return content
		}
		word := func(offset int64) int64 { return int64(order.Uint16(at(offset, 2))) }
		volume := word(word(17*2048+71)*2048+40) * 2048
		clusterSize, root := int64(at(volume+13, 1)[0])*512, volume+512+2*word(volume+22)*512
		data := root + word(volume+17)*32
		place, entry := root, int64(0)
		for _, name := range []string{"EFI        ", "BOOT       ", "BOOTAA64EFI"} {
			entry = place + int64(bytes.Index(at(place, 128), []byte(name)))
			place = data + (word(entry+26)-2)*clusterSize
		}
		cluster, left := word(entry+26), word(entry+28)|word(entry+30)<<16
		for ; left > clusterSize; left -= clusterSize {
			cluster = word(volume + 512 + 2*cluster)
		}
		clusters := (volume + (word(volume+32)|word(volume+34)<<16)*512 - data) / clusterSize
		last := at(data+(cluster-2)*clusterSize+left-1, 1)
		endsChain := word(volume+512+2*cluster) == 0xffff
		isFAT16 := clusters >= 4085 && clusters <= 65524
		if last[0] != '$' || !endsChain || !isFAT16 || disc.Size()%2048 != 0 {
			t.Errorf("%d bytes: it ends in %q, in a volume of %d clusters", size, last, clusters)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(build(true, ".cmdline", "quiet", ".linux", "kernel"))
	f.Add(build(false, ".linux", "kernel")[:400])
	f.Fuzz(func(t *testing.T, content []byte) {
		image, err := Parse(inMemory(content))
		if err != nil {
			return
		}
		patched, err := io.ReadAll(image.WithCommandLine("a=b"))
		if err != nil {
			t.Fatal(err)
		}
		if again, err := Parse(inMemory(patched)); err == nil && again.CommandLine != "a=b" {
			t.Fatalf("the command line is %q", again.CommandLine)
		}
	})
}
