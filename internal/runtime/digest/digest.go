// Package digest makes the short hashes that go into names and annotations.
package digest

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
)

// Of returns, in hexadecimal, the first bytes of the SHA-256 of an API value's JSON. Digests are stored, so every build must agree on them.
func Of[T any](value T, bytes int) string {
	// The API's types always encode.
	content, _ := json.Marshal(value)
	return fmt.Sprintf("%.*x", bytes, sha256.Sum256(content))
}
