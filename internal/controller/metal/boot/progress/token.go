package progress

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
)

// IssueToken gives the boot a new token, in place of any other.
func IssueToken(boot *metalv1.BootStatus) (token string) {
	token = rand.Text()
	boot.TokenHash = hash(token)
	return token
}

func hash(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

// MatchesToken reports whether the token is that of the boot, expired or not.
func MatchesToken(boot *metalv1.BootStatus, token string) bool {
	return boot != nil && boot.Image != nil && subtle.ConstantTimeCompare([]byte(boot.TokenHash), []byte(hash(token))) == 1
}
