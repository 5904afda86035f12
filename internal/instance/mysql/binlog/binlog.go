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

	// These are the types of the events that are read.
	formatEvent    = 15
	gtidEvent      = 33
	anonymousEvent = 34
	previousEvent  = 35
	taggedEvent    = 42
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

// gtidBody is what is needed of either kind of GTID event.
type gtidBody struct {
	source uuid.UUID
	// tag is empty, or begins with a colon.
	tag    string
	number uint64
	// committed is in microseconds since 1970.
	committed uint64
	// length is that of the whole transaction, in bytes.
	length uint64
}

// parse gives the transaction's length as its End.
func parse(kind byte, body []byte) (Transaction, error) {
	f := &fields{rest: body}
	var event gtidBody
	if kind == gtidEvent {
		event = f.untaggedGTID()
	} else {
		event = f.taggedGTID()
	}
	one, err := gtid.Parse(fmt.Sprintf("%s%s:%d", event.source, event.tag, event.number))
	if f.short || err != nil || one.Count() != 1 || event.length > 1<<62 {
		return Transaction{}, errMalformed
	}
	return Transaction{GTID: one, Committed: time.UnixMicro(int64(event.committed)).UTC(), End: int64(event.length)}, nil
}

func (f *fields) untaggedGTID() (event gtidBody) {
	const hasOriginal = 1 << 55
	f.bytes(1) // The flags.
	event.source = uuid.UUID(f.bytes(16))
	event.number = f.fixed(8)
	f.bytes(17) // The logical clock.
	event.committed = f.fixed(7)
	if event.committed&hasOriginal != 0 {
		event.committed = f.fixed(7)
	}
	event.length = f.packed()
	return event
}

func (f *fields) taggedGTID() (event gtidBody) {
	const (
		sourceField          = 1
		numberField          = 2
		tagField             = 3
		immediateCommitField = 6
		originalCommitField  = 7
		lengthField          = 8
	)
	// A version, a size and the last field that may not be skipped come before the numbered fields.
	for range 3 {
		f.varying()
	}
	for event.length == 0 && !f.short {
		switch f.varying() {
		case sourceField:
			for i := range event.source {
				event.source[i] = byte(f.varying())
			}
		case numberField:
			event.number = f.varying() >> 1
		case tagField:
			size := min(f.varying(), maxGTIDEvent)
			event.tag = ":" + string(f.bytes(int(size)))
		case immediateCommitField, originalCommitField:
			event.committed = f.varying()
		case lengthField:
			event.length = f.varying()
		default:
			f.varying()
		}
	}
	return event
}
