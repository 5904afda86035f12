//go:build !linux

package dnsserver

import (
	"errors"
	"net"
	"os"
)

func prepareUDP(*net.UDPConn) error { return nil }

func (s *Server) serveUDP() {
	r := &responder{Server: s}
	packet, buffer := make([]byte, 4096), make([]byte, MaxUDPSize)
	for {
		size, source, err := s.udp.ReadFromUDPAddrPort(packet)
		if errors.Is(err, net.ErrClosed) || errors.Is(err, os.ErrDeadlineExceeded) {
			return
		} else if err != nil {
			continue
		}
		if response := r.respond(packet[:size], buffer, source.Addr().Unmap()); response != nil {
			_, _ = s.udp.WriteToUDPAddrPort(response, source)
		}
	}
}
