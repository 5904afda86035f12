package supervisor

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"syscall"
)

const (
	// ballastFile, in berth/, holds space that is given up when the volume is full: for mysqld to start, and for a tail to be saved.
	ballastFile = "ballast"
	ballastSize = 16 << 20
	// sectorSize is what any disk writes wholly or not at all.
	sectorSize = 512
)

func isFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// adjustBallast gives the ballast up if space is short, and makes it if there is plenty. A member can run without it.
func (v *volume) adjustBallast() {
	disk := v.disk()
	if disk.Size > 0 && disk.Free < ballastSize {
		v.dropBallast()
		return
	}
	info, err := os.Stat(v.own(ballastFile))
	if (err == nil && info.Size() == ballastSize) || disk.Free < ballastSize+reserve {
		return
	}
	file, err := os.Create(v.own(ballastFile))
	if err == nil {
		// Zeros take no space on a file system that compresses.
		_, err = io.CopyN(file, rand.Reader, ballastSize)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		slog.Warn("No space is set aside for when the volume is full", "error", err)
	}
}

func (v *volume) dropBallast() {
	if os.Remove(v.own(ballastFile)) == nil {
		slog.Warn("The volume is full, and the space that was set aside is given up: make it larger")
	}
}

// overwriteJSON replaces a small file's content within the block that it has, and so needs no free space
// unless the file system copies on write. A loss of power leaves the old content or the new.
func overwriteJSON(path string, content []byte) (err error) {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.Size() > sectorSize || len(content) > sectorSize {
		return fmt.Errorf("%s is too long to be overwritten safely", path)
	}
	write := func(part []byte, offset int64) error {
		_, err := file.WriteAt(part, offset)
		return errors.Join(err, file.Sync())
	}
	// The length changes first, and only by spaces, since it is not stored together with the content.
	sector := bytes.Repeat([]byte{' '}, sectorSize)
	if err := write(sector[info.Size():], info.Size()); err != nil {
		return err
	}
	copy(sector, content)
	return write(sector, 0)
}
