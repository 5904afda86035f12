package dnsserver

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"
)

// Sockets are a server's, on one address. Two processes can share them, so that one takes over from the other with no query lost.
type Sockets struct {
	UDP *net.UDPConn
	TCP *net.TCPListener
}

// Bind opens them.
func Bind(address string) (s Sockets, _ error) {
	_, port, _ := net.SplitHostPort(address)
	for attempt := 0; s.UDP == nil; attempt++ {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return s, err
		}
		s.TCP = listener.(*net.TCPListener)
		s.UDP, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(s.Addr()))
		if err == nil {
			break
		}
		_ = s.TCP.Close()
		// A port that was free for TCP may be taken for UDP.
		if port != "0" || attempt == 20 || !errors.Is(err, syscall.EADDRINUSE) {
			return s, err
		}
	}
	// The kernel caps this, and a smaller buffer only drops bursts sooner.
	_ = s.UDP.SetReadBuffer(4 << 20)
	err := prepareUDP(s.UDP)
	if err != nil {
		s.Close()
	}
	return s, err
}

// Addr is where they listen.
func (s Sockets) Addr() netip.AddrPort {
	address := s.TCP.Addr().(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(address.Addr().Unmap(), address.Port())
}

// Close ends this process's share.
func (s Sockets) Close() { _, _ = s.UDP.Close(), s.TCP.Close() }

// Send shares them with the process at the other end. They may be nil, to say that there are none.
func (s *Sockets) Send(to *net.UnixConn) error {
	var rights []byte
	if s != nil {
		var descriptors []int
		for _, socket := range []syscall.Conn{s.UDP, s.TCP} {
			// The method File would make the socket block, also for the server.
			raw, err := socket.SyscallConn()
			if err == nil {
				err = raw.Control(func(descriptor uintptr) { descriptors = append(descriptors, int(descriptor)) })
			}
			if err != nil {
				return err
			}
		}
		rights = syscall.UnixRights(descriptors...)
	}
	_, _, err := to.WriteMsgUnix([]byte{0}, rights, nil)
	return err
}

// ReceiveSockets returns what Send was given.
func ReceiveSockets(from *net.UnixConn) (*Sockets, error) {
	control := make([]byte, 64)
	read, size, _, _, err := from.ReadMsgUnix(make([]byte, 1), control)
	if err == nil && read == 0 {
		err = io.ErrUnexpectedEOF
	}
	if err != nil || size == 0 {
		return nil, err
	}
	messages, err := syscall.ParseSocketControlMessage(control[:size])
	if err != nil {
		return nil, err
	}
	descriptors, err := syscall.ParseUnixRights(&messages[0])
	if err != nil || len(descriptors) != 2 {
		return nil, errors.Join(errors.New("the message does not hold two sockets"), err)
	}
	udpFile, tcpFile := os.NewFile(uintptr(descriptors[0]), "udp"), os.NewFile(uintptr(descriptors[1]), "tcp")
	defer udpFile.Close()
	defer tcpFile.Close()
	udp, udpErr := net.FilePacketConn(udpFile)
	tcp, tcpErr := net.FileListener(tcpFile)
	if err := errors.Join(udpErr, tcpErr); err != nil {
		return nil, err
	}
	return &Sockets{udp.(*net.UDPConn), tcp.(*net.TCPListener)}, nil
}
