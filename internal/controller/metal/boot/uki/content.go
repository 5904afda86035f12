package uki

import (
	"bytes"
	"io"
)

// Content is a file that is put together while it is read, so that a copy for each machine costs neither disk nor memory.
type Content = *io.SectionReader

func inMemory(content []byte) Content {
	return io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content)))
}

type zeros struct{}

func (zeros) ReadAt(p []byte, _ int64) (int, error) {
	clear(p)
	return len(p), nil
}

func padding(size int64) Content { return io.NewSectionReader(zeros{}, 0, size) }

type joined []Content

func join(parts ...Content) Content {
	var size int64
	for _, part := range parts {
		size += part.Size()
	}
	return io.NewSectionReader(joined(parts), 0, size)
}

func (j joined) ReadAt(p []byte, offset int64) (total int, _ error) {
	for _, part := range j {
		if offset >= part.Size() {
			offset -= part.Size()
			continue
		}
		want := int(min(int64(len(p)-total), part.Size()-offset))
		n, err := part.ReadAt(p[total:total+want], offset)
		total += n
		offset = 0
		if n < want {
			return total, err
		}
		if total == len(p) {
			return total, nil
		}
	}
	return total, io.EOF
}

func roundUp(value, unit int64) int64 { return (value + unit - 1) / unit * unit }
