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

// Bind opens both sockets.
func Bind(address string) (Sockets, error) {
	// If the kernel chooses the port, one that was free for TCP may be taken for UDP.
	const maxRetries = 20
	_, port, _ := net.SplitHostPort(address)
	for retries := 0; ; retries++ {
		sockets, err := bindOnce(address)
		if port != "0" || retries == maxRetries || !errors.Is(err, syscall.EADDRINUSE) {
			return sockets, err
		}
	}
}

func bindOnce(address string) (Sockets, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return Sockets{}, err
	}
	s := Sockets{TCP: listener.(*net.TCPListener)}
	s.UDP, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(s.Addr()))
	if err != nil {
		_ = s.TCP.Close()
		return Sockets{}, err
	}
	// The kernel caps this, and a smaller buffer only drops bursts sooner.
	_ = s.UDP.SetReadBuffer(4 << 20)
	if err := prepareUDP(s.UDP); err != nil {
		s.Close()
		return Sockets{}, err
	}
	return s, nil
}

// Addr is where they listen.
func (s Sockets) Addr() netip.AddrPort {
	address := s.TCP.Addr().(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(address.Addr().Unmap(), address.Port())
}

// Close ends this process's share.
func (s Sockets) Close() {
	_ = s.UDP.Close()
	_ = s.TCP.Close()
}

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
