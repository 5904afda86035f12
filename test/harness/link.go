package harness

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// Link relays TCP to one address on loopback, and can be cut.
type Link struct {
	// Address is where to dial.
	Address string

	// cuts is odd while the link is cut.
	cuts atomic.Int64
}

// NewLink lasts until the test is over.
func NewLink(t testing.TB, target string) *Link {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	l := &Link{Address: listener.Addr().String()}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go l.relay(near, target)
		}
	}()
	return l
}

// Cut drops all bytes and closes nothing, as a lost route does. Connections that it has hit stay dead.
func (l *Link) Cut() { l.cuts.Add(1) }

// Heal follows Cut.
func (l *Link) Heal() { l.cuts.Add(1) }

func (l *Link) relay(near net.Conn, target string) {
	defer near.Close()
	born := l.cuts.Load()
	far, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer far.Close()
	var both sync.WaitGroup
	for _, ends := range [][2]net.Conn{{near, far}, {far, near}} {
		both.Go(func() {
			isWhole := func() bool { return born%2 == 0 && l.cuts.Load() == born }
			_, _ = io.Copy(gate{ends[0], isWhole}, ends[1])
			if isWhole() {
				_ = ends[0].Close()
			}
		})
	}
	both.Wait()
}

type gate struct {
	out    io.Writer
	isOpen func() bool
}

func (g gate) Write(content []byte) (int, error) {
	if !g.isOpen() {
		return len(content), nil
	}
	return g.out.Write(content)
}
