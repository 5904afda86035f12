package uki

import "fmt"

const (
	fatSector = 512
	// A volume is FAT16 by its number of clusters alone.
	minClusters, maxClusters = 4096, 65000
	rootEntries              = 512
	entrySize                = 32

	// The clusters of the folders EFI and BOOT, and the first of the file.
	efiCluster, bootCluster, fileCluster = 2, 3, 4
	endOfChain                           = 0xffff
)

type bootSector struct {
	Jump              [3]byte
	Maker             [8]byte
	SectorSize        uint16
	SectorsPerCluster uint8
	ReservedSectors   uint16
	Tables            uint8
	RootEntries, _    uint16
	Medium            uint8
	TableSectors      uint16
	SectorsPerTrack   uint16
	Heads             uint16
	_, Sectors        uint32
	Drive, _, Mark    uint8
	_                 uint32
	LabelAndType      [19]byte
	_                 [448]byte
	Signature         uint16
}

type fatEntry struct {
	Name          [11]byte
	Attributes    uint8
	_             [12]byte
	Date, Cluster uint16
	Size          uint32
}

// fatVolume holds the file in /EFI/BOOT, in one run of clusters. Its name is in the form of a directory entry.
func fatVolume(file Content, name string) Content {
	clusterSize := int64(discSector)
	for file.Size() > maxClusters*clusterSize {
		clusterSize *= 2
	}
	end := fileCluster + roundUp(file.Size(), clusterSize)/clusterSize
	clusters := max(end-efiCluster, minClusters)
	table := make([]byte, roundUp(2*(efiCluster+clusters), fatSector))
	for cluster := range end {
		next := uint16(cluster + 1)
		if cluster < fileCluster || cluster == end-1 {
			next = endOfChain
		}
		order.PutUint16(table[2*cluster:], next)
	}
	const fixedDisk, isFolder, firstDate = 0xf8, 0x10, 1<<5 | 1
	table[0] = fixedDisk

	entry := func(name string, attributes uint8, cluster uint16, size int64) fatEntry {
		return fatEntry{
			Name:       [11]byte(fmt.Appendf(nil, "%-11s", name)),
			Attributes: attributes,
			Date:       firstDate,
			Cluster:    cluster,
			Size:       uint32(size),
		}
	}
	folder := func(size int64, entries ...fatEntry) Content {
		return join(inMemory(encode(entries)), padding(size-int64(len(entries))*entrySize))
	}
	size := fatSector + 2*int64(len(table)) + rootEntries*entrySize + clusters*clusterSize
	header := bootSector{
		Jump:              [3]byte{0xeb, 0x3c, 0x90},
		Maker:             [8]byte([]byte("BERTH   ")),
		SectorSize:        fatSector,
		SectorsPerCluster: uint8(clusterSize / fatSector),
		ReservedSectors:   1,
		Tables:            2,
		RootEntries:       rootEntries,
		Medium:            fixedDisk,
		TableSectors:      uint16(len(table) / fatSector),
		SectorsPerTrack:   32,
		Heads:             64,
		Sectors:           uint32(size / fatSector),
		Drive:             0x80,
		Mark:              0x29,
		LabelAndType:      [19]byte([]byte("NO NAME    FAT16   ")),
		Signature:         0xaa55,
	}
	used := join(
		inMemory(encode(header)),
		inMemory(table), inMemory(table),
		folder(rootEntries*entrySize, entry("EFI", isFolder, efiCluster, 0)),
		folder(clusterSize, entry(".", isFolder, efiCluster, 0), entry("..", isFolder, 0, 0), entry("BOOT", isFolder, bootCluster, 0)),
		folder(clusterSize, entry(".", isFolder, bootCluster, 0), entry("..", isFolder, efiCluster, 0), entry(name, 0, fileCluster, file.Size())),
		file,
	)
	return join(used, padding(size-used.Size()))
}
