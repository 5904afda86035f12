package snapshot

import (
	"bytes"
	"crypto/sha256"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	about   = About{SavedAt: time.Date(2030, time.March, 4, 5, 6, 7, 8000, time.UTC), Berth: "v1.2.3", Revision: 42}
	files   = map[string][]byte{"format": []byte("1\n"), "pki/ca.key": []byte("key")}
	entries = []Entry{
		{Key: "/registry/secrets/default/a", Value: []byte("k8s:enc:\x00\xff\n")},
		{Key: "/registry/events/default/b", Value: []byte("{}"), Expires: true},
		{Key: "/registry/clusterroles/system:a b/../ü" + strings.Repeat("long", 200), Value: []byte{}},
	}
)

func sample(t testing.TB) []byte {
	t.Helper()
	content, err := Make(about, files, func(add func(Entry) error) error {
		for _, entry := range entries {
			if err := add(entry); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func TestWhatIsSavedIsRead(t *testing.T) {
	s, err := Read(bytes.NewReader(sample(t)))
	if err != nil {
		t.Fatal(err)
	}
	var read []Entry
	err = s.Entries(func(entry Entry) error {
		read = append(read, entry)
		return nil
	})
	if err != nil || s.About != about || s.Objects != len(entries) || !reflect.DeepEqual(s.Files, files) || !reflect.DeepEqual(read, entries) {
		t.Errorf("read %+v with %q and %d objects %+v: %v", s.About, s.Files, s.Objects, read, err)
	}
}

func TestAnyDamageIsRefused(t *testing.T) {
	whole := sample(t)
	for at := range whole {
		flipped := slices.Clone(whole)
		flipped[at] ^= 1 << (at % 8)
		for damage, content := range map[string][]byte{
			"a flipped bit": flipped,
			"a cut":         whole[:at],
			"a lost byte":   slices.Delete(slices.Clone(whole), at, at+1),
		} {
			if _, err := Read(bytes.NewReader(content)); err == nil {
				t.Errorf("%s at %d went unnoticed", damage, at)
			}
		}
	}
	if _, err := Read(bytes.NewReader(append(whole, '\n'))); err == nil {
		t.Error("a further byte went unnoticed")
	}
}

func sealed(content []byte) *bytes.Reader {
	sum := sha256.Sum256(content)
	return bytes.NewReader(slices.Concat(content, sum[:]))
}

func TestRefusalsNameTheCause(t *testing.T) {
	for content, want := range map[string]string{
		"":                         "no berth snapshot",
		"apiVersion: v1\n":         "no berth snapshot",
		"berth snapshot 2\nfuture": "use a newer berth",
		"berth snapshot 1\nnoise":  "it is damaged",
	} {
		if _, err := Read(sealed([]byte(content))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", content, err, want)
		}
	}
}

// FuzzRead corrects the checksum, which would otherwise turn every input away.
func FuzzRead(f *testing.F) {
	whole := sample(f)
	f.Add(whole[:len(whole)-sha256.Size])
	f.Fuzz(func(t *testing.T, content []byte) {
		s, err := Read(sealed(content))
		if err != nil {
			return
		}
		count := 0
		if err := s.Entries(func(Entry) error { count++; return nil }); err != nil || count != s.Objects {
			t.Errorf("Read found %d objects, and Entries %d: %v", s.Objects, count, err)
		}
	})
}

func TestASnapshotThatDoesNotSayWhenItWasSavedIsRefused(t *testing.T) {
	content, err := Make(About{}, nil, func(func(Entry) error) error { return nil })
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Read(bytes.NewReader(content)); err == nil || !strings.Contains(err.Error(), "it lacks about.json") {
		t.Errorf("got %v", err)
	}
}
