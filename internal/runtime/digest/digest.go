// Package digest makes the short hashes that go into names and annotations. They are stored, so every build must agree on them.
package digest

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
)

// Short returns the first size bytes of the content's SHA-256, in hexadecimal, which takes two characters for each.
func Short[Content ~string | ~[]byte](content Content, size int) string {
	sum := sha256.Sum256([]byte(content))
	return hex.EncodeToString(sum[:size])
}

// Of returns the [Short] digest of an API value's JSON.
func Of[T any](value T, size int) string {
	// The API's types always encode.
	content, _ := json.Marshal(value)
	return Short(content, size)
}
