package binlog

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
)

// sample was written by MySQL 8.4.2. What is expected of it is what mysqlbinlog prints.
func sample(t testing.TB) []byte {
	log, err := os.ReadFile("testdata/three.binlog")
	if err != nil {
		t.Fatal(err)
	}
	return log
}

func TestALogAndEachBeginningOfIt(t *testing.T) {
	const server = "57c4d0be-00b0-11f2-bde3-02fc00000001"
	log, ends := sample(t), []int{777, 1061, 1333}
	all := []string{server + ":3 1767225600000000 579", server + ":batch:1 1767225601000000 284", server + ":4 1798236783864611 272"}
	for size := range len(log) + 1 {
		var got []string
		for transaction, err := range Transactions(bytes.NewReader(log[:size]), 0, int64(size)) {
			if err != nil {
				t.Fatalf("with %d bytes: %v", size, err)
			}
			got = append(got, fmt.Sprint(transaction.GTID, " ", transaction.Committed.UnixMicro(), transaction.End-transaction.Start))
		}
		if whole, _ := slices.BinarySearch(ends, size+1); !slices.Equal(got, all[:whole]) {
			t.Fatalf("with %d bytes: got %q, want %q", size, got, all[:whole])
		}
	}
	if preamble, err := Preamble(bytes.NewReader(log)); err != nil || !bytes.Equal(preamble, log[:ends[0]-579]) {
		t.Errorf("the preamble has %d bytes: %v", len(preamble), err)
	}
}

func TestATransactionWithNoGTIDIsNotSkipped(t *testing.T) {
	log := sample(t)
	log[777+4] = anonymousEvent
	var last error
	for _, err := range Transactions(bytes.NewReader(log), 0, int64(len(log))) {
		last = err
	}
	if !errors.Is(last, errMalformed) {
		t.Errorf("got %v", last)
	}
}

func TestThePreambleOfALogInUseIsMarkedAsClosed(t *testing.T) {
	const flags = len(magic) + 17
	log := sample(t)
	log[flags] |= 1
	if preamble, err := Preamble(bytes.NewReader(log)); err != nil || preamble[flags]&1 != 0 {
		t.Errorf("got %x, %v", preamble, err)
	}
}

func FuzzTransactions(f *testing.F) {
	f.Add(sample(f))
	f.Fuzz(func(t *testing.T, log []byte) {
		_, _ = Preamble(bytes.NewReader(log))
		var last int64
		for transaction, err := range Transactions(bytes.NewReader(log), 0, int64(len(log))) {
			isInOrder := last <= transaction.Start && transaction.Start < transaction.End && transaction.End <= int64(len(log))
			if err == nil && (!isInOrder || transaction.GTID.Count() != 1) {
				t.Fatalf("after byte %d comes %+v", last, transaction)
			}
			last = transaction.End
		}
	})
}
