package peers

import (
	"reflect"
	"testing"
)

func TestAPeerWithAnUnknownDigestGetsThePresentOffersAndNoOthers(t *testing.T) {
	publisher := NewPublisher("us")
	for _, offer := range []*Offer{healthyAt(1), healthyAt(2)} {
		offers := map[string]*Offer{"present": offer}
		publisher.Publish(zone, offers)
		p := &poller{Peer: &Peer{digest: "unknown", offers: map[string]*Offer{"withdrawn": offer}, changed: func([]string) {}}}
		u, err := readUpdate(publisher.Exchange(zone, p.digest+"-nonce", 0, true)[0], nil)
		if err != nil {
			t.Fatal(err)
		}
		p.apply("", p.digest, &u)
		if !reflect.DeepEqual(p.offers, offers) {
			t.Errorf("the peer has %v, want %v", p.offers, offers)
		}
	}
}
