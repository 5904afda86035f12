// Package snapshot reads and writes the file that holds all of an embedded hub. docs/snapshots.md has the format.
package snapshot

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	// format changes when an older berth could misread the file.
	format    = 1
	firstLine = "berth snapshot %d\n"

	aboutName     = "about.json"
	filesFolder   = "files/"
	storeFolder   = "store"
	expiresRecord = "BERTH.expires"
	// largestEntry is far above what etcd stores.
	largestEntry = 64 << 20
)

// About describes a snapshot.
type About struct {
	SavedAt time.Time `json:"savedAt"`
	// Berth is the version that saved it.
	Berth    string `json:"berth"`
	Revision int64  `json:"revision"`
}

// Entry is one key of the store.
type Entry struct {
	Key   string
	Value []byte
	// Expires is set for what the store drops after a while, such as Events.
	Expires bool
}

// Snapshot is a file that has been found whole.
type Snapshot struct {
	About

	// Files are those of the data directory, by their paths in it.
	Files map[string][]byte
	// Objects counts the entries.
	Objects int
	content []byte
}

// Make calls entries with a function that adds one.
func Make(about About, files map[string][]byte, entries func(add func(Entry) error) error) ([]byte, error) {
	content := bytes.NewBuffer(fmt.Appendf(nil, firstLine, format))
	packed := gzip.NewWriter(content)
	archive := tar.NewWriter(packed)
	put := func(name string, body []byte, records map[string]string) error {
		err := archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(body)), Mode: 0o600, ModTime: about.SavedAt, PAXRecords: records})
		if err == nil {
			_, err = archive.Write(body)
		}
		return err
	}
	description, err := json.Marshal(about)
	err = errors.Join(err, put(aboutName, description, nil))
	for _, name := range slices.Sorted(maps.Keys(files)) {
		err = errors.Join(err, put(filesFolder+name, files[name], nil))
	}
	if err != nil {
		return nil, err
	}
	err = entries(func(entry Entry) error {
		if entry.Expires {
			return put(storeFolder+entry.Key, entry.Value, map[string]string{expiresRecord: "true"})
		}
		return put(storeFolder+entry.Key, entry.Value, nil)
	})
	if err := errors.Join(err, archive.Close(), packed.Close()); err != nil {
		return nil, err
	}
	sum := sha256.Sum256(content.Bytes())
	return append(content.Bytes(), sum[:]...), nil
}

// ErrOtherFile is the error for what does not even begin as a snapshot does.
var ErrOtherFile = errors.New("it is no berth snapshot, or its start is damaged")

// FormatOf reads no more than the start.
func FormatOf(r *bufio.Reader) (found int, _ error) {
	start, err := r.Peek(32)
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	if _, err := fmt.Sscanf(string(start), firstLine, &found); err != nil || found < 1 {
		return 0, ErrOtherFile
	}
	return found, nil
}

// Read checks every byte before it returns.
func Read(r io.Reader) (s *Snapshot, err error) {
	buffered := bufio.NewReader(r)
	found, err := FormatOf(buffered)
	if err != nil {
		return nil, err
	}
	if found > format {
		return nil, fmt.Errorf("it has format %d, and this berth reads format %d: use a newer berth", found, format)
	}
	s = &Snapshot{Files: map[string][]byte{}}
	s.content, err = io.ReadAll(buffered)
	if err != nil {
		return nil, err
	}
	end := max(len(s.content)-sha256.Size, 0)
	if sum := sha256.Sum256(s.content[:end]); !bytes.Equal(sum[:], s.content[end:]) {
		return nil, errors.New("it is damaged or cut short, since its checksum is wrong: use another copy")
	}
	if err := s.walk(s.index); err != nil {
		return nil, fmt.Errorf("it is damaged, since %w: use another copy", err)
	}
	if s.SavedAt.IsZero() {
		return nil, fmt.Errorf("it is damaged, since it lacks %s: use another copy", aboutName)
	}
	return s, nil
}

func (s *Snapshot) index(header *tar.Header, body []byte) error {
	switch file, isFile := strings.CutPrefix(header.Name, filesFolder); {
	case header.Name == aboutName:
		return json.Unmarshal(body, &s.About)
	case isFile:
		s.Files[file] = body
	case strings.HasPrefix(header.Name, storeFolder+"/"):
		s.Objects++
	default:
		return fmt.Errorf("it has a part %q", header.Name)
	}
	return nil
}

// Bytes is the whole file.
func (s *Snapshot) Bytes() []byte { return s.content }

// Entries calls visit for each, until that fails.
func (s *Snapshot) Entries(visit func(Entry) error) error {
	return s.walk(func(header *tar.Header, body []byte) error {
		if key, isEntry := strings.CutPrefix(header.Name, storeFolder); isEntry {
			return visit(Entry{Key: key, Value: body, Expires: header.PAXRecords[expiresRecord] != ""})
		}
		return nil
	})
}

func (s *Snapshot) walk(visit func(*tar.Header, []byte) error) error {
	_, packed, _ := bytes.Cut(s.content[:len(s.content)-sha256.Size], []byte("\n"))
	unpacked, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return err
	}
	for archive := tar.NewReader(unpacked); ; {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case header.Size > largestEntry:
			return fmt.Errorf("%q has %d bytes", header.Name, header.Size)
		}
		body, err := io.ReadAll(archive)
		if err == nil {
			err = visit(header, body)
		}
		if err != nil {
			return err
		}
	}
}
