package dnsserver

import (
	"bufio"
	"container/list"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	// tcpIdleTimeout bounds the wait for a whole query, and for the client to take a response.
	tcpIdleTimeout = 10 * time.Second
	maxConnections = 1000
	// tcpGracePeriod is how long a connection outlasts the server, since its query may be on the way.
	tcpGracePeriod = 500 * time.Millisecond
)

// connections keeps the open ones, least recently used first, so that idle clients cannot keep others out.
type connections struct {
	mu    sync.Mutex
	byUse list.List
}

func (c *connections) add(conn net.Conn) *list.Element {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byUse.Len() == maxConnections {
		_ = c.byUse.Remove(c.byUse.Front()).(net.Conn).Close()
	}
	return c.byUse.PushBack(conn)
}

func (c *connections) touch(entry *list.Element) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byUse.MoveToBack(entry)
}

func (c *connections) remove(entry *list.Element) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byUse.Remove(entry)
}

func (s *Server) serveTCP(ctx context.Context) {
	var open connections
	for {
		conn, err := s.tcp.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			// The process is out of descriptors, which may pass.
			time.Sleep(50 * time.Millisecond)
			continue
		}
		entry := open.add(conn)
		s.running.Go(func() {
			defer open.remove(entry)
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { time.AfterFunc(tcpGracePeriod, func() { _ = conn.Close() }) })()
			s.serveConnection(conn, func() { open.touch(entry) })
		})
	}
}

func (s *Server) serveConnection(conn net.Conn, used func()) {
	r := &responder{Server: s, overTCP: true}
	source := conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
	in := bufio.NewReaderSize(conn, 1024)
	buffer := make([]byte, MaxUDPSize)
	var packet []byte
	for {
		_ = conn.SetDeadline(time.Now().Add(tcpIdleTimeout))
		var prefix [2]byte
		if _, err := io.ReadFull(in, prefix[:]); err != nil {
			return
		}
		size := int(be.Uint16(prefix[:]))
		packet = slices.Grow(packet[:0], size)[:size]
		if _, err := io.ReadFull(in, packet); err != nil {
			return
		}
		r.more = nil
		response := r.respond(packet, buffer, source)
		if response == nil {
			continue
		}
		used()
		frames := net.Buffers{be.AppendUint16(nil, uint16(len(response))), response}
		for _, message := range r.more {
			frames = append(frames, be.AppendUint16(nil, uint16(len(message))), message)
		}
		_ = conn.SetDeadline(time.Now().Add(tcpIdleTimeout))
		if _, err := frames.WriteTo(conn); err != nil {
			return
		}
	}
}
