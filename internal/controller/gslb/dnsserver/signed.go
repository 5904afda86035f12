package dnsserver

import (
	"cmp"
	"net/netip"

	"github.com/miekg/dns"
)

// respondSigned answers a query that has a TSIG record, as RFC 8945 asks.
func (r *responder) respondSigned(packet, buffer []byte, source netip.Addr, limit int) []byte {
	q := &r.query
	request := new(dns.Msg)
	if err := request.Unpack(packet); err != nil || request.IsTsig() == nil || request.IsTsig().Algorithm == "" {
		return r.respondWithin(buffer, source, false, limit)
	}
	signature := request.IsTsig()
	key := r.config.Key
	if r.config.KeyNamed != nil {
		key = cmp.Or(r.config.KeyNamed(dns.CanonicalName(signature.Hdr.Name)), key)
	}
	tsigError := key.Verify(packet, signature, "")
	var response []byte
	if tsigError == dns.RcodeSuccess {
		response = r.respondWithin(buffer, source, true, limit-key.Overhead())
	} else {
		r.responses[dns.RcodeNotAuth].Add(1)
		response = (&answer{rcode: dns.RcodeNotAuth}).write(buffer, q, limit)
	}
	for i, message := range r.more {
		r.more[i] = key.SignResponse(message, signature, tsigError)
	}
	response = key.SignResponse(response, signature, tsigError)
	if len(response) > limit {
		// Only a refusal of a key with a very long name gets here.
		return nil
	}
	return response
}
