package uki

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
)

// The sectors of a disc. Libraries for these formats write whole files, where only these few sectors are needed.
const (
	discSector = 2048

	primaryAt, bootRecordAt, terminatorAt = 16, 17, 18
	littlePathsAt, bigPathsAt             = 19, 20
	rootAt, catalogAt, volumeAt           = 21, 22, 23
)

// bootFileNames are what firmware looks for in /EFI/BOOT, in the form of a FAT directory entry.
var bootFileNames = map[string]string{"amd64": "BOOTX64 EFI", "arm64": "BOOTAA64EFI"}

// Disc returns an ISO 9660 image whose El Torito boot image is a FAT volume with just the program.
func Disc(program Content, architecture string) Content {
	volume := fatVolume(program, bootFileNames[architecture])
	total := volumeAt + roundUp(volume.Size(), discSector)/discSector
	head := make([]byte, volumeAt*discSector)
	put := func(sector, offset int, content []byte) { copy(head[sector*discSector+offset:], content) }
	self := record("\x00", rootAt, discSector, true)
	pathEntry := func(order binary.AppendByteOrder) []byte {
		return append(order.AppendUint16(order.AppendUint32([]byte{1, 0}, rootAt), 1), 0, 0)
	}

	put(primaryAt, 0, fmt.Appendf(nil, "\x01CD001\x01\x00%32s%-32s", "", "BERTH"))
	put(primaryAt, 80, both32(total))
	put(primaryAt, 120, slices.Concat(both16(1), both16(1), both16(discSector), both32(int64(len(pathEntry(order))))))
	put(primaryAt, 140, order.AppendUint32(nil, littlePathsAt))
	put(primaryAt, 148, binary.BigEndian.AppendUint32(nil, bigPathsAt))
	// After the root come unused names, four unset dates, and the format's version.
	put(primaryAt, 156, slices.Concat(self, bytes.Repeat([]byte(" "), 623), bytes.Repeat([]byte("0000000000000000\x00"), 4), []byte{1}))
	put(bootRecordAt, 0, []byte("\x00CD001\x01EL TORITO SPECIFICATION"))
	put(bootRecordAt, 71, order.AppendUint32(nil, catalogAt))
	put(terminatorAt, 0, []byte("\xffCD001\x01"))
	put(littlePathsAt, 0, pathEntry(order))
	put(bigPathsAt, 0, pathEntry(binary.BigEndian))
	put(rootAt, 0, slices.Concat(self, record("\x01", rootAt, discSector, true), record("EFI.IMG;1", volumeAt, volume.Size(), false)))
	put(catalogAt, 0, catalog())
	return join(inMemory(head), volume, padding(total*discSector-int64(len(head))-volume.Size()))
}

func catalog() []byte {
	const platformEFI, key, bootable = 0xef, 0xaa55, 0x88
	// The words of the first entry add up to zero. A count of one sector means the rest of the disc.
	validation := [16]uint16{0: platformEFI<<8 | 1, 15: key}
	validation[14] -= validation[0] + validation[15]
	return order.AppendUint32(append(encode(validation), bootable, 0, 0, 0, 0, 0, 1, 0), volumeAt)
}

// record takes a name of odd length, which needs no padding.
func record(name string, sector, size int64, isFolder bool) []byte {
	flags := byte(0)
	if isFolder {
		flags = 2
	}
	const fixedSize = 33
	return slices.Concat(
		[]byte{byte(fixedSize + len(name)), 0},
		both32(sector),
		both32(size),
		[]byte{80, 1, 1, 0, 0, 0, 0}, // 1 January 1980
		[]byte{flags, 0, 0},
		both16(1), // the number of the volume
		[]byte{byte(len(name))},
		[]byte(name),
	)
}

func both16(value uint16) []byte {
	return binary.BigEndian.AppendUint16(order.AppendUint16(nil, value), value)
}

func both32(value int64) []byte {
	return binary.BigEndian.AppendUint32(order.AppendUint32(nil, uint32(value)), uint32(value))
}
