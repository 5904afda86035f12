package peers

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
)

const (
	// historyLength is how many revisions back a peer can be and still get only the changes.
	historyLength = 256
	// maxUDPOffers is more than a datagram holds, and spares encoding a long list only to find that out.
	maxUDPOffers = 40
)

// digest stands for a set of offers. It depends on nothing else, so a site's replicas agree on it.
type digest [16]byte

func (d *digest) toggle(key string, offer *Offer) {
	if offer != nil {
		content, _ := json.Marshal(offer) // It has nothing that JSON cannot hold.
		sum := sha256.Sum256(append([]byte(key), content...))
		subtle.XORBytes(d[:], d[:], sum[:])
	}
}

func (d digest) String() string { return hex.EncodeToString(d[:]) }

func isDigest(text string) bool {
	decoded, err := hex.DecodeString(text)
	return err == nil && len(decoded) == len(digest{})
}

// Publisher holds what this site offers, for its peers to read.
type Publisher struct {
	tag   string
	mu    sync.Mutex
	zones map[string]*zoneOffers
}

// zoneOffers is what this site offers in one zone.
type zoneOffers struct {
	offers  map[string]*Offer
	digest  digest
	history []revision
	// whole is the encoding of all offers, once someone has asked for it.
	whole func() []string
}

// revision lists the keys that changed after the state with the digest before.
type revision struct {
	before string
	keys   []string
}

// NewPublisher returns that of the site with the tag. It has no offers yet.
func NewPublisher(tag string) *Publisher {
	return &Publisher{tag: tag, zones: map[string]*zoneOffers{}}
}

func (p *Publisher) offersIn(zone string) *zoneOffers {
	if p.zones[zone] == nil {
		p.zones[zone] = &zoneOffers{offers: map[string]*Offer{}}
	}
	return p.zones[zone]
}

// Publish changes offers, by their keys, as one step. A nil offer is withdrawn. None may be edited afterwards.
func (p *Publisher) Publish(zone string, offers map[string]*Offer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	z := p.offersIn(zone)
	step := revision{before: z.digest.String()}
	for key, offer := range offers {
		before := z.digest
		z.digest.toggle(key, z.offers[key])
		z.digest.toggle(key, offer)
		if z.digest == before {
			continue
		}
		step.keys = append(step.keys, key)
		if offer == nil {
			delete(z.offers, key)
		} else {
			z.offers[key] = offer
		}
	}
	if len(step.keys) == 0 {
		return
	}
	z.history = append(z.history, step)
	z.whole = nil
	z.trimHistory()
}

// trimHistory drops the oldest revisions. Changes that outnumber the offers are no shorter than the whole.
func (z *zoneOffers) trimHistory() {
	changes := 0
	for i, step := range slices.Backward(z.history) {
		changes += len(step.keys)
		if changes > len(z.offers)+maxUDPOffers || len(z.history)-i > historyLength {
			z.history = slices.Delete(z.history, 0, i+1)
			return
		}
	}
}

// Exchange answers a peer's poll. It is a dnsserver.Exchange.
func (p *Publisher) Exchange(zone, label string, limit int, overTCP bool) []string {
	known, _, _ := strings.Cut(label, "-")
	encode := p.since(zone, known, overTCP)
	if encode == nil {
		return nil
	}
	parts := encode()
	if !overTCP && (len(parts) > 1 || len(parts[0]) > limit) {
		return nil
	}
	return parts
}

// since returns a function that encodes the update for a peer with the known digest, or nil if that is too long for UDP.
// The caller runs it without the lock, so that a long update holds up neither Publish nor other polls.
func (p *Publisher) since(zone, known string, overTCP bool) (encode func() []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	z := p.offersIn(zone)
	u := update{Tag: p.tag, Digest: z.digest.String()}
	if known == u.Digest {
		return u.parts
	}
	for i, step := range slices.Backward(z.history) {
		if step.before != known {
			continue
		}
		u.Offers = map[string]*Offer{}
		for _, step := range z.history[i:] {
			for _, key := range step.keys {
				u.Offers[key] = z.offers[key]
				if !overTCP && len(u.Offers) > maxUDPOffers {
					return nil
				}
			}
		}
		return u.parts
	}
	if !overTCP && len(z.offers) > maxUDPOffers {
		return nil
	}
	if z.whole == nil {
		u.Whole = true
		u.Offers = maps.Clone(z.offers)
		z.whole = sync.OnceValue(u.parts)
	}
	return z.whole
}
