package member

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"math/big"
)

// Key is the secret that berth and one cluster's members share.
type Key string

// NewKey returns a random key.
func NewKey() Key { return Key(rand.Text() + rand.Text()) }

func (k Key) derive(purpose string) []byte {
	sum := sha256.Sum256([]byte(purpose + "\x00" + string(k)))
	return sum[:]
}

// ReplicationPassword is that of the account with which members replicate and clone. MySQL takes 32 characters at most.
func (k Key) ReplicationPassword() string {
	return PolicyPrefix + hex.EncodeToString(k.derive("replication")[:14])
}

// PolicyPrefix gives a random password each class of character that a password policy may ask for.
const PolicyPrefix = "Bx7-"

// TLS serves both ends of a control connection. Each accepts only a peer that has the same key,
// so there are no names to match, and no dates to run out.
func (k Key) TLS() (*tls.Config, error) {
	if k == "" {
		return nil, errors.New("the control key is empty")
	}
	private := ed25519.NewKeyFromSeed(k.derive("control"))
	public := private.Public().(ed25519.PublicKey)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		ClientAuth:   tls.RequireAnyClientCert,
		// VerifyConnection stands in for the check of a chain.
		InsecureSkipVerify: true,
		VerifyConnection: func(peer tls.ConnectionState) error {
			if len(peer.PeerCertificates) == 0 || !public.Equal(peer.PeerCertificates[0].PublicKey) {
				return errors.New("the peer has another control key")
			}
			return nil
		},
	}, err
}
