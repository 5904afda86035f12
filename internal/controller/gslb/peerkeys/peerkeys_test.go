package peerkeys

import (
	"bytes"
	"encoding/json"
	"testing"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
)

// load gives a keyring the private key that is made of that byte, and peers by their tags.
func load(t *testing.T, k *Keyring, seed byte, peers map[string]*Keyring) *Keyring {
	t.Helper()
	var list []berthv1.SigningKey
	for tag, peer := range peers {
		list = append(list, berthv1.SigningKey{Zone: "z", GeoTag: tag, PublicKey: peer.PublicKey()})
	}
	content, _ := json.Marshal(list)
	if err := k.Load(map[string][]byte{api.PeerPrivateKey: bytes.Repeat([]byte{seed}, 32), api.PeerPublicKeys: content}); err != nil {
		t.Fatal(err)
	}
	return k
}

func TestEachPairOfSitesHasAKeyOfItsOwn(t *testing.T) {
	us, za := load(t, New(), 20, nil), load(t, New(), 30, nil)
	eu := load(t, New(), 10, map[string]*Keyring{"us": us, "za": za})
	asking, name := eu.Asking("z", "us"), keyName(eu.PublicKey(), us.PublicKey())
	check := func(what string, holds bool) {
		t.Helper()
		if !holds {
			t.Error(what)
		}
	}
	check("a site that has not heard of the asker can answer", asking != nil && asking.Equal(us.Answering(name)))
	check("a third site cannot", za.Answering(name) == nil && !asking.Equal(eu.Asking("z", "za")))
	check("a site that the hub has not named is asked with no key", eu.Asking("z", "au") == nil && eu.Asking("other", "us") == nil)

	load(t, us, 21, map[string]*Keyring{"eu": eu})
	check("the earlier key answers until the peers have the new one", asking.Equal(us.Answering(name)))
	check("a damaged Secret changes nothing", eu.Load(map[string][]byte{}) != nil && asking.Equal(eu.Asking("z", "us")))
	check("a site without its Secret asks for no signature", eu.Load(nil) == nil && eu.Asking("z", "us") == nil && eu.PublicKey() == nil)
}
