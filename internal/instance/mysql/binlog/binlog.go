// Package binlog finds the transactions in a binary log of MySQL 8.4. It reads only the event that begins each.
package binlog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/bits"
	"time"

	"github.com/google/uuid"

	"berth.dev/berth/internal/instance/mysql/gtid"
)

const (
	magic      = "\xfebin"
	headerSize = 19
	// maxGTIDEvent is more than either kind of GTID event takes.
	maxGTIDEvent = 256

	formatEvent, gtidEvent, anonymousEvent, previousEvent, taggedEvent = 15, 33, 34, 35, 42
)

var errMalformed = errors.New("the event is malformed")

// Transaction is one, with the range of bytes that it has in its log.
type Transaction struct {
	GTID gtid.Set
	// Committed is the time on the server that it began on.
	Committed  time.Time
	Start, End int64
}

// Preamble returns what a log must begin with for a server to read the transactions that follow: its format, and the GTIDs before it.
func Preamble(log io.ReaderAt) ([]byte, error) {
	preamble := make([]byte, len(magic))
	if _, err := log.ReadAt(preamble, 0); err != nil || string(preamble) != magic {
		return nil, errors.New("it is no plain binary log: binlog_encryption must be off")
	}
	for _, wanted := range []byte{formatEvent, previousEvent} {
		header := make([]byte, headerSize)
		_, err := log.ReadAt(header, int64(len(preamble)))
		kind, size := headerOf(header)
		if err != nil || kind != wanted || size < headerSize || size > 16<<20 {
			return nil, errMalformed
		}
		event := make([]byte, size)
		if _, err := log.ReadAt(event, int64(len(preamble))); err != nil {
			return nil, err
		}
		preamble = append(preamble, event...)
	}
	// This flag says that the file is still open. The checksum is of the event without it.
	preamble[len(magic)+17] &^= 1
	return preamble, nil
}

func headerOf(event []byte) (kind byte, size int64) {
	return event[4], int64(binary.LittleEndian.Uint32(event[9:]))
}

// Transactions yields those that begin at an offset or later, and end within the size. One that is being written is left out.
func Transactions(log io.ReaderAt, offset, size int64) iter.Seq2[Transaction, error] {
	return func(yield func(Transaction, error) bool) {
		buffer := make([]byte, maxGTIDEvent)
		for offset = max(offset, int64(len(magic))); offset+headerSize <= size; {
			event := buffer[:min(maxGTIDEvent, size-offset)]
			_, err := log.ReadAt(event, offset)
			kind, length := headerOf(event)
			var transaction Transaction
			switch {
			case err != nil:
			case length < headerSize || kind == anonymousEvent:
				err = errMalformed
			case offset+length > size:
				return
			case kind == gtidEvent || kind == taggedEvent:
				transaction, err = parse(kind, event[headerSize:min(length, int64(len(event)))])
				if err == nil && transaction.End < length {
					err = errMalformed
				}
				length = transaction.End
			}
			if err != nil {
				yield(Transaction{}, fmt.Errorf("at byte %d: %w", offset, err))
				return
			}
			transaction.Start, transaction.End = offset, offset+length
			if length > size-offset || (!transaction.GTID.IsZero() && !yield(transaction, nil)) {
				return
			}
			offset += length
		}
	}
}

// fields reads from an event's body, and gives zeros past its end.
type fields struct {
	rest  []byte
	short bool
}

func (f *fields) bytes(count int) []byte {
	if count > len(f.rest) {
		f.rest, f.short = make([]byte, count), true
	}
	taken := f.rest[:count]
	f.rest = f.rest[count:]
	return taken
}

func (f *fields) fixed(count int) uint64 {
	var wide [8]byte
	copy(wide[:], f.bytes(count))
	return binary.LittleEndian.Uint64(wide[:])
}

// packed is the client protocol's integer.
func (f *fields) packed() uint64 {
	first := f.fixed(1)
	if count, isLong := map[uint64]int{252: 2, 253: 3, 254: 8}[first]; isLong {
		return f.fixed(count)
	}
	return first
}

// varying is the integer of tagged events. The ones at the low end of its first byte count the bytes that follow.
func (f *fields) varying() uint64 {
	first := f.fixed(1)
	more := bits.TrailingZeros8(^uint8(first))
	if more == 8 {
		return f.fixed(8)
	}
	return first>>(more+1) | f.fixed(more)<<(7-more)
}

// parse gives the transaction's length as its End.
func parse(kind byte, body []byte) (Transaction, error) {
	f := &fields{rest: body}
	var source uuid.UUID
	var tag string
	var number, committed, length uint64
	if kind == gtidEvent {
		const hasOriginal = 1 << 55
		f.bytes(1)
		source, number = uuid.UUID(f.bytes(16)), f.fixed(8)
		f.bytes(17)
		committed = f.fixed(7)
		if committed&hasOriginal != 0 {
			committed = f.fixed(7)
		}
		length = f.packed()
	} else {
		// A version, a size and the last field that may not be skipped come before the numbered fields.
		_, _, _ = f.varying(), f.varying(), f.varying()
		for length == 0 && !f.short {
			switch f.varying() {
			case 1:
				for i := range source {
					source[i] = byte(f.varying())
				}
			case 2:
				number = f.varying() >> 1
			case 3:
				tag = ":" + string(f.bytes(int(min(f.varying(), maxGTIDEvent))))
			case 6, 7:
				committed = f.varying()
			case 8:
				length = f.varying()
			default:
				f.varying()
			}
		}
	}
	one, err := gtid.Parse(fmt.Sprintf("%s%s:%d", source, tag, number))
	if f.short || err != nil || one.Count() != 1 || length > 1<<62 {
		return Transaction{}, errMalformed
	}
	return Transaction{GTID: one, Committed: time.UnixMicro(int64(committed)).UTC(), End: int64(length)}, nil
}
