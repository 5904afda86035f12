package dnsserver

import (
	"net/netip"

	"github.com/miekg/dns"
)

// responder answers one packet at a time.
type responder struct {
	*Server

	query   query
	overTCP bool
	// more holds the messages that follow the last response, which only an Exchange over TCP has.
	more [][]byte
}

// respond returns the response, which is in buffer unless it is signed or an Exchange's. It returns nil for none.
func (r *responder) respond(packet, buffer []byte, source netip.Addr) []byte {
	if len(packet) < headerSize || be.Uint16(packet[2:])&flagQR != 0 {
		return nil
	}
	q := &r.query
	wellFormed := q.parse(packet)
	limit := dns.MaxMsgSize
	if !r.overTCP {
		limit = q.udpLimit()
	}
	if q.signed && wellFormed {
		return r.respondSigned(packet, buffer, source, limit)
	}
	return r.respondWithin(buffer, source, wellFormed, limit)
}

func (r *responder) respondWithin(buffer []byte, source netip.Addr, wellFormed bool, limit int) []byte {
	q := &r.query
	a := answer{rcode: validate(q, wellFormed)}
	if index := r.index.Load(); a.rcode == dns.RcodeSuccess && index == nil {
		a.rcode = dns.RcodeServerFailure
	} else if a.rcode == dns.RcodeSuccess {
		found := index.find(q.name())
		if found.isExchange && q.qtype == dns.TypeTXT && r.config.Exchange != nil {
			return r.exchange(buffer, found.zone, limit)
		}
		a = found.answer(q, source)
		if a.rcode == dns.RcodeNameError && r.isDeferred(q) {
			a = answer{rcode: dns.RcodeServerFailure}
		}
	}
	r.responses[a.rcode].Add(1)
	return a.write(buffer, q, limit)
}

func (r *responder) exchange(buffer []byte, z *zone, limit int) []byte {
	q := &r.query
	r.responses[dns.RcodeSuccess].Add(1)
	room := limit - headerSize - len(q.question) - optSize - subnetSize(q) - 2 - recordFields
	name := q.name()
	// Each string of a TXT record spends a byte on its length.
	texts := r.config.Exchange(z.name, string(name[1:1+name[0]]), room-room/255-1, r.overTCP)
	if len(texts) == 0 {
		out := (&answer{}).write(buffer, q, limit)
		be.PutUint16(out[2:], be.Uint16(out[2:])|flagAA|flagTC)
		return out
	}
	messages := make([][]byte, len(texts))
	for i, text := range texts {
		a := answer{zone: z}
		a.records.add(dns.TypeTXT, 0, textData(text))
		messages[i] = a.write(nil, q, limit)
	}
	r.more = messages[1:]
	return messages[0]
}
