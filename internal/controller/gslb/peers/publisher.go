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
	// historyLength is how many postings back a peer can be and still get only the changes.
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

type zoneOffers struct {
	offers  map[string]*Offer
	digest  digest
	history []revision
	// whole is the encoding of all offers, once someone has asked for it.
	whole func() []string
}

type revision struct {
	before string
	keys   []string
}

// NewPublisher returns an empty board of the site with the tag.
func NewPublisher(tag string) *Publisher {
	return &Publisher{tag: tag, zones: map[string]*zoneOffers{}}
}

func (b *Publisher) offersIn(zone string) *zoneOffers {
	if b.zones[zone] == nil {
		b.zones[zone] = &zoneOffers{offers: map[string]*Offer{}}
	}
	return b.zones[zone]
}

// Publish changes offers, by their keys, as one step. A nil offer is withdrawn. None may be edited afterwards.
func (b *Publisher) Publish(zone string, offers map[string]*Offer) {
	b.mu.Lock()
	defer b.mu.Unlock()
	n := b.offersIn(zone)
	step := revision{before: n.digest.String()}
	for key, offer := range offers {
		before := n.digest
		n.digest.toggle(key, n.offers[key])
		n.digest.toggle(key, offer)
		if n.digest == before {
			continue
		}
		step.keys, n.offers[key] = append(step.keys, key), offer
		if offer == nil {
			delete(n.offers, key)
		}
	}
	if len(step.keys) == 0 {
		return
	}
	n.history, n.whole = append(n.history, step), nil
	// Changes that outnumber the offers are no shorter than the whole.
	for kept, i := 0, len(n.history)-1; i >= 0; i-- {
		kept += len(n.history[i].keys)
		if kept > len(n.offers)+maxUDPOffers || len(n.history)-i > historyLength {
			n.history = slices.Delete(n.history, 0, i+1)
			break
		}
	}
}

// Exchange is the DNS server's authority.Exchange.
func (b *Publisher) Exchange(zone, label string, limit int, overTCP bool) []string {
	known, _, _ := strings.Cut(label, "-")
	encode := b.since(zone, known, overTCP)
	if encode == nil {
		return nil
	}
	parts := encode()
	if !overTCP && (len(parts) > 1 || len(parts[0]) > limit) {
		return nil
	}
	return parts
}

// since leaves the encoding to its caller, so that a long one holds up neither postings nor polls.
func (b *Publisher) since(zone, known string, overTCP bool) (encode func() []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	n := b.offersIn(zone)
	u := update{Tag: b.tag, Digest: n.digest.String()}
	if known == u.Digest {
		return u.parts
	}
	for i, step := range slices.Backward(n.history) {
		if step.before != known {
			continue
		}
		u.Offers = map[string]*Offer{}
		for _, step := range n.history[i:] {
			for _, key := range step.keys {
				u.Offers[key] = n.offers[key]
				if !overTCP && len(u.Offers) > maxUDPOffers {
					return nil
				}
			}
		}
		return u.parts
	}
	if !overTCP && len(n.offers) > maxUDPOffers {
		return nil
	}
	if n.whole == nil {
		u.Whole, u.Offers = true, maps.Clone(n.offers)
		n.whole = sync.OnceValue(u.parts)
	}
	return n.whole
}
