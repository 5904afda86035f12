package management

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha512"
	"encoding/base64"
	"slices"
)

// Limits are by their names on the broker, such as max-connections.
type Limits map[string]int32

// limitsEntry is how the broker lists those of a virtual host or of a user.
type limitsEntry struct {
	Vhost, User string
	Value       Limits
}

func limitsByName(ctx context.Context, c *Client, path string) (map[string]Limits, error) {
	entries, err := get[[]limitsEntry](ctx, c, path)
	limits := map[string]Limits{}
	for _, entry := range entries {
		limits[entry.Vhost+entry.User] = entry.Value
	}
	return limits, err
}

func (l Limits) declare(ctx context.Context, c *Client, collection, name string) error {
	found, err := limitsByName(ctx, c, Path(collection, name))
	for limit := range found[name] {
		if _, wanted := l[limit]; !wanted && err == nil {
			err = c.Delete(ctx, Path(collection, name, limit))
		}
	}
	for limit, value := range l {
		if err == nil {
			err = put(ctx, c, Path(collection, name, limit), map[string]int32{"value": value})
		}
	}
	return err
}

func (d *differences) noteLimits(found, wanted Limits) {
	if len(found)+len(wanted) > 0 {
		note(d, "limits", found, wanted)
	}
}

// Vhost is a virtual host.
type Vhost struct {
	Name             string   `json:"name"`
	Tracing          bool     `json:"tracing"`
	Tags             []string `json:"tags"`
	DefaultQueueType string   `json:"default_queue_type,omitempty"`
	Limits           Limits   `json:"-"`

	// closed is set if the client's user has no permissions in it, and so can declare nothing there.
	closed bool
}

// Vhosts lists them.
func Vhosts(ctx context.Context, c *Client) (Inventory, error) {
	vhosts, err := list[Vhost](ctx, c, "vhosts?disable_stats=true&columns=name,tracing,tags,default_queue_type")
	limits, limitsErr := limitsByName(ctx, c, "vhost-limits")
	own, ownErr := list[Permission](ctx, c, Path("users", c.Username, "permissions"))
	for i, vhost := range vhosts {
		vhosts[i].Limits = limits[vhost.Name]
		vhosts[i].closed = !slices.ContainsFunc(own, func(p Permission) bool { return p.Vhost == vhost.Name })
	}
	return inventoryOf(vhosts, cmp.Or(err, limitsErr, ownErr))
}

// Path implements Entity.
func (v Vhost) Path() string { return Path("vhosts", v.Name) }

// Needs implements Entity.
func (Vhost) Needs() []Need { return nil }

// QueueNames lists those that it has.
func (v Vhost) QueueNames(ctx context.Context, c *Client) (names []string, _ error) {
	queues, err := list[Queue](ctx, c, Path("queues", v.Name)+"?disable_stats=true&columns=name")
	for _, queue := range queues {
		names = append(names, queue.Name)
	}
	return names, err
}

// Differs takes any default queue type where none was asked for.
func (v Vhost) Differs(other Entity) string {
	found := other.(Vhost)
	var d differences
	note(&d, "tracing", found.Tracing, v.Tracing)
	note(&d, "tags", asSet(found.Tags), asSet(v.Tags))
	note(&d, "defaultQueueType", found.DefaultQueueType, cmp.Or(v.DefaultQueueType, found.DefaultQueueType))
	d.noteLimits(found.Limits, v.Limits)
	if found.closed {
		d = append(d, "berth's user has no permissions in it")
	}
	return d.String()
}

// Declare also lets the client's user in, as the broker does for the one that makes a virtual host.
func (v Vhost) Declare(ctx context.Context, c *Client) error {
	v.Tags = asSet(v.Tags)
	if err := put(ctx, c, v.Path(), v); err != nil {
		return err
	}
	if all := (Permission{v.Name, c.Username, ".*", ".*", ".*"}); c.Lacks(ctx, all.Path()) {
		if err := all.Declare(ctx, c); err != nil {
			return err
		}
	}
	return v.Limits.declare(ctx, c, "vhost-limits", v.Name)
}

const (
	sha512Algorithm = "rabbit_password_hashing_sha512"
	saltSize        = 4
)

// User logs in to the broker.
type User struct {
	Name string   `json:"name"`
	Tags []string `json:"tags"`
	// Password is never sent. Without it, PasswordHash is, and an empty one lets no password in.
	Password     string `json:"-"`
	PasswordHash string `json:"password_hash"`
	Algorithm    string `json:"hashing_algorithm"`
	Limits       Limits `json:"-"`
}

// Users lists them.
func Users(ctx context.Context, c *Client) (Inventory, error) {
	users, err := list[User](ctx, c, "users")
	limits, limitsErr := limitsByName(ctx, c, "user-limits")
	for i, user := range users {
		users[i].Limits = limits[user.Name]
	}
	return inventoryOf(users, cmp.Or(err, limitsErr))
}

func salted(salt []byte, password string) []byte {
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
	return IsHash(hash) && bytes.Equal(raw, salted(raw[:saltSize], password))
}

// Path implements Entity.
func (u User) Path() string { return Path("users", u.Name) }

// Needs implements Entity.
func (User) Needs() []Need { return nil }

// Differs implements Entity.
func (u User) Differs(other Entity) string {
	found := other.(User)
	var d differences
	note(&d, "tags", asSet(found.Tags), asSet(u.Tags))
	d.noteLimits(found.Limits, u.Limits)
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
	u.Tags, u.Algorithm = asSet(u.Tags), sha512Algorithm
	if u.Password != "" {
		salt := make([]byte, saltSize)
		_, _ = rand.Read(salt)
		u.PasswordHash = base64.StdEncoding.EncodeToString(salted(salt, u.Password))
	}
	if err := put(ctx, c, u.Path(), u); err != nil {
		return err
	}
	return u.Limits.declare(ctx, c, "user-limits", u.Name)
}

// Permission lets a user into a virtual host.
type Permission struct {
	Vhost     string `json:"vhost"`
	User      string `json:"user"`
	Configure string `json:"configure"`
	Write     string `json:"write"`
	Read      string `json:"read"`
}

// Permissions lists them.
func Permissions(ctx context.Context, c *Client) (Inventory, error) {
	return inventoryOf(list[Permission](ctx, c, "permissions"))
}

// Path implements Entity.
func (p Permission) Path() string { return Path("permissions", p.Vhost, p.User) }

// Needs implements Entity.
func (p Permission) Needs() []Need {
	return []Need{vhostNeed(p.Vhost), {"User", p.User, Path("users", p.User)}}
}

// Differs implements Entity.
func (p Permission) Differs(other Entity) string {
	found := other.(Permission)
	var d differences
	note(&d, "configure", found.Configure, p.Configure)
	note(&d, "write", found.Write, p.Write)
	note(&d, "read", found.Read, p.Read)
	return d.String()
}

// Declare implements Entity.
func (p Permission) Declare(ctx context.Context, c *Client) error { return put(ctx, c, p.Path(), p) }

// TopicPermission limits a user's routing keys on one exchange.
type TopicPermission struct {
	Vhost    string `json:"vhost"`
	User     string `json:"user"`
	Exchange string `json:"exchange"`
	Write    string `json:"write"`
	Read     string `json:"read"`
}

// TopicPermissions lists them.
func TopicPermissions(ctx context.Context, c *Client) (Inventory, error) {
	return inventoryOf(list[TopicPermission](ctx, c, "topic-permissions"))
}

// Path implements Entity.
func (p TopicPermission) Path() string { return Path("topic-permissions", p.Vhost, p.User, p.Exchange) }

// Needs implements Entity.
func (p TopicPermission) Needs() []Need { return Permission{Vhost: p.Vhost, User: p.User}.Needs() }

// Differs implements Entity.
func (p TopicPermission) Differs(other Entity) string {
	found := other.(TopicPermission)
	return Permission{Write: p.Write, Read: p.Read}.Differs(Permission{Write: found.Write, Read: found.Read})
}

// Declare implements Entity.
func (p TopicPermission) Declare(ctx context.Context, c *Client) error {
	return put(ctx, c, Path("topic-permissions", p.Vhost, p.User), p)
}
