// Package peerkeys derives the TSIG keys with which the sites of one hub sign their answers to each other.
//
// Each site has an X25519 key, and the hub hands out the public ones. So each pair of sites has a key of its own,
// which the hub never sees, and with which neither can speak for a third. No key has to change when a member is revoked.
package peerkeys

import (
	"crypto/ecdh"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"

	"golang.org/x/time/rate"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/gslb/tsig"
	"berth.dev/berth/internal/runtime/digest"
)

// strangersPerSecond limits the keys that are derived for sites which the hub has not named, since anyone can ask for one.
const strangersPerSecond = 200

var labelEncoding = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// Keyring has a site's keys. It is safe for concurrent use.
type Keyring struct {
	keys      atomic.Pointer[keys]
	strangers *rate.Limiter
}

// keys are never edited.
type keys struct {
	// own has the present private key, and then the one before it, with which peers ask until the hub has told them.
	own []*ecdh.PrivateKey
	// asking has the keys for this site's questions, and answering, by name, those for its peers'.
	asking    map[site]*tsig.Key
	answering map[string]*tsig.Key
	// isWithdrawn is set once the Secret has gone.
	isWithdrawn bool
}

type site struct{ zone, tag string }

// New returns a keyring with no keys.
func New() *Keyring {
	k := &Keyring{strangers: rate.NewLimiter(strangersPerSecond, strangersPerSecond)}
	k.keys.Store(&keys{isWithdrawn: true})
	return k
}

// Load takes the data of the Secret, or nil if that has gone. After an error, the keys are as they were. It is for one goroutine.
func (k *Keyring) Load(data map[string][]byte) error {
	earlier := k.keys.Load()
	if data == nil {
		k.keys.Store(&keys{own: earlier.own, answering: earlier.answering, isWithdrawn: true})
		return nil
	}
	private, err := ecdh.X25519().NewPrivateKey(data[api.PeerPrivateKey])
	if err != nil {
		return fmt.Errorf("%s: %w", api.PeerPrivateKey, err)
	}
	var peers []berthv1.SigningKey
	if list := data[api.PeerPublicKeys]; len(list) > 0 {
		if err := json.Unmarshal(list, &peers); err != nil {
			return fmt.Errorf("%s: %w", api.PeerPublicKeys, err)
		}
	}
	loaded := &keys{own: earlier.own, asking: map[site]*tsig.Key{}, answering: map[string]*tsig.Key{}}
	if len(earlier.own) == 0 || !earlier.own[0].Equal(private) {
		loaded.own = append([]*ecdh.PrivateKey{private}, earlier.own[:min(len(earlier.own), 1)]...)
	}
	public := private.PublicKey().Bytes()
	for _, peer := range peers {
		// A member that reports a bad key harms only itself.
		if key := derive(private, peer.PublicKey, keyName(public, peer.PublicKey)); key != nil {
			loaded.asking[site{zone: peer.Zone, tag: peer.GeoTag}] = key
			name := keyName(peer.PublicKey, public)
			loaded.answering[name] = derive(private, peer.PublicKey, name)
		}
	}
	k.keys.Store(loaded)
	return nil
}

// PublicKey is nil while the site has none.
func (k *Keyring) PublicKey() []byte {
	if current := k.keys.Load(); !current.isWithdrawn {
		return current.own[0].PublicKey().Bytes()
	}
	return nil
}

// Asking returns the key with which a peer must sign, or nil if the hub knows none of it.
func (k *Keyring) Asking(zone, tag string) *tsig.Key {
	return k.keys.Load().asking[site{zone: zone, tag: tag}]
}

// Answering returns the key of that name, or nil. The name has the asker's public key, so a site can answer
// one that has learnt of it first, and one that the hub no longer lists.
func (k *Keyring) Answering(name string) *tsig.Key {
	current := k.keys.Load()
	if key := current.answering[name]; key != nil {
		return key
	}
	label, _, _ := strings.Cut(name, ".")
	asker, err := labelEncoding.DecodeString(label)
	for _, private := range current.own {
		if err == nil && name == keyName(asker, private.PublicKey().Bytes()) && k.strangers.Allow() {
			return derive(private, asker, name)
		}
	}
	return nil
}

func keyName(asker, answerer []byte) string {
	return labelEncoding.EncodeToString(asker) + "." + digest.Short(answerer, 4) + ".berth."
}

// derive returns nil if the other key is not a valid one.
func derive(private *ecdh.PrivateKey, other []byte, name string) *tsig.Key {
	public, err := ecdh.X25519().NewPublicKey(other)
	if err != nil {
		return nil
	}
	shared, err := private.ECDH(public)
	if err != nil {
		return nil
	}
	secret, err := hkdf.Key(sha256.New, shared, nil, name, sha256.Size)
	if err != nil {
		return nil
	}
	return tsig.NewTimeless(name, secret)
}
