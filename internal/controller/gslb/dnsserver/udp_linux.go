package dnsserver

import (
	"errors"
	"net"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	batchSize = 64
	// maxQuery is far above any real query. A longer one is cut, and so gets FORMERR.
	maxQuery = 2048
)

// prepareUDP makes a socket on all addresses tell which one a query came to. The response must come from that one.
func prepareUDP(conn *net.UDPConn) error {
	local := conn.LocalAddr().(*net.UDPAddr).IP
	raw, err := conn.SyscallConn()
	if err != nil || !local.IsUnspecified() {
		return err
	}
	var optionErr error
	err = raw.Control(func(fd uintptr) {
		if local.To4() != nil {
			optionErr = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_PKTINFO, 1)
		} else {
			optionErr = unix.SetsockoptInt(int(fd), unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO, 1)
		}
	})
	return errors.Join(err, optionErr)
}

// message is the kernel's struct mmsghdr.
type message struct {
	header unix.Msghdr
	size   uint32
}

// slot has the memory for one query and its response.
type slot struct {
	peer    unix.RawSockaddrInet6
	in, out unix.Iovec
	control struct {
		header unix.Cmsghdr
		data   [32]byte
	}
	query    [maxQuery]byte
	response [MaxUDPSize]byte
}

// batch reads and writes many packets in one system call. golang.org/x/net does that too, but allocates for each.
type batch struct {
	responder

	slots   [batchSize]slot
	in, out [batchSize]message
	// received counts the messages in in.
	received int
}

func (s *Server) serveUDP() {
	raw, err := s.udp.SyscallConn()
	if err != nil {
		return
	}
	b := &batch{responder: responder{Server: s}}
	for i := range b.slots {
		b.reset(i)
	}
	receive, send := b.receive, b.send
	// Both fail only once the server is closed.
	for raw.Read(receive) == nil && raw.Control(send) == nil {
		for i := range b.received {
			b.reset(i)
		}
	}
}

func (b *batch) reset(i int) {
	slot, header := &b.slots[i], &b.in[i].header
	slot.in.Base = &slot.query[0]
	slot.in.SetLen(maxQuery)
	header.Name, header.Namelen = (*byte)(unsafe.Pointer(&slot.peer)), unix.SizeofSockaddrInet6
	header.Iov, header.Control = &slot.in, (*byte)(unsafe.Pointer(&slot.control))
	header.SetIovlen(1)
	header.SetControllen(int(unsafe.Sizeof(slot.control)))
}

// receive returns false to wait for packets. The socket never blocks, so the scheduler need not hear of the call.
func (b *batch) receive(fd uintptr) bool {
	count, _, errno := unix.RawSyscall6(unix.SYS_RECVMMSG, fd, uintptr(unsafe.Pointer(&b.in[0])), batchSize, 0, 0, 0)
	b.received = int(count)
	if errno != 0 {
		b.received = 0
	}
	return errno != unix.EAGAIN
}

func (b *batch) send(fd uintptr) {
	count := 0
	for i := range b.received {
		slot := &b.slots[i]
		response := b.respond(slot.query[:b.in[i].size], slot.response[:], slot.source())
		if response == nil {
			continue
		}
		slot.out.Base = &response[0]
		slot.out.SetLen(len(response))
		b.out[count].header = b.in[i].header
		b.out[count].header.Iov, b.out[count].header.Flags = &slot.out, 0
		if b.in[i].header.Controllen > 0 {
			slot.leaveRouteToKernel()
		}
		count++
	}
	for sent := 0; sent < count; {
		done, _, errno := unix.RawSyscall6(unix.SYS_SENDMMSG, fd, uintptr(unsafe.Pointer(&b.out[sent])), uintptr(count-sent), 0, 0, 0)
		if errno != 0 {
			// One response that cannot be sent must not hold up the others. Its client asks again.
			done = 1
		}
		sent += int(done)
	}
}

func (s *slot) source() netip.Addr {
	if s.peer.Family == unix.AF_INET {
		return netip.AddrFrom4((*unix.RawSockaddrInet4)(unsafe.Pointer(&s.peer)).Addr)
	}
	return netip.AddrFrom16(s.peer.Addr).Unmap()
}

// leaveRouteToKernel keeps the address that the query came to, and drops the interface: the way back may be another.
func (s *slot) leaveRouteToKernel() {
	if data := unsafe.Pointer(&s.control.data); s.control.header.Level == unix.IPPROTO_IP {
		(*unix.Inet4Pktinfo)(data).Ifindex = 0
	} else {
		(*unix.Inet6Pktinfo)(data).Ifindex = 0
	}
}
