package management

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha512"
	"encoding/base64"
	"slices"
)

const (
	sha512Algorithm = "rabbit_password_hashing_sha512"
	saltSize        = 4
)

// User logs in to the broker.
type User struct {
	Name string   `json:"name"`
	Tags []string `json:"tags"`
	// Password is never sent. If it is empty, PasswordHash is sent as it is, and an empty hash accepts no password.
	Password     string `json:"-"`
	PasswordHash string `json:"password_hash"`
	Algorithm    string `json:"hashing_algorithm"`
	Limits       Limits `json:"-"`
}

// ListUsers lists all that the broker has.
func ListUsers(ctx context.Context, c *Client) (Inventory, error) {
	users, err := list[User](ctx, c, "users")
	if err != nil {
		return nil, err
	}
	limits, err := limitsByName(ctx, c, "user-limits")
	if err != nil {
		return nil, err
	}
	for i, user := range users {
		users[i].Limits = limits[user.Name]
	}
	return inventoryOf(users), nil
}

func saltedHash(salt []byte, password string) []byte {
	sum := sha512.Sum512(slices.Concat(salt, []byte(password)))
	return slices.Concat(salt, sum[:])
}

// IsHash reports whether the text has the form of a SHA-512 password hash.
func IsHash(text string) bool {
	raw, err := base64.StdEncoding.DecodeString(text)
	return err == nil && len(raw) == saltSize+sha512.Size
}

// IsHashOf reports whether the password is the one that was hashed.
func IsHashOf(hash, password string) bool {
	raw, _ := base64.StdEncoding.DecodeString(hash)
	return IsHash(hash) && bytes.Equal(raw, saltedHash(raw[:saltSize], password))
}

// Path implements Entity.
func (u User) Path() string { return Path("users", u.Name) }

// Dependencies implements Entity.
func (User) Dependencies() []Dependency { return nil }

// Diff implements Entity.
func (u User) Diff(other Entity) string {
	found := other.(User)
	var d differences
	compare(&d, "tags", asSet(found.Tags), asSet(u.Tags))
	d.compareLimits(found.Limits, u.Limits)
	same := found.PasswordHash == u.PasswordHash
	if u.Password != "" {
		same = IsHashOf(found.PasswordHash, u.Password)
	}
	if !same || (found.PasswordHash != "" && found.Algorithm != sha512Algorithm) {
		d = append(d, "the password is another")
	}
	return d.String()
}

// Declare implements Entity.
func (u User) Declare(ctx context.Context, c *Client) error {
	u.Tags = asSet(u.Tags)
	u.Algorithm = sha512Algorithm
	if u.Password != "" {
		salt := make([]byte, saltSize)
		_, _ = rand.Read(salt)
		u.PasswordHash = base64.StdEncoding.EncodeToString(saltedHash(salt, u.Password))
	}
	if err := put(ctx, c, u.Path(), u); err != nil {
		return err
	}
	return u.Limits.declare(ctx, c, "user-limits", u.Name)
}
