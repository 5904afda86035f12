// Package hubapi has the routes that the API server of berth up serves beside Kubernetes' own, and their client.
// They are for what cannot be an object: the hub's keys, and its audit log.
package hubapi

import "time"

// The routes. RBAC decides who may use one, by its path, but for the first two.
const (
	// HistoryRoute answers whoever may get the object.
	HistoryRoute = "/berth/history"
	// SnapshotRoute answers only the administrator.
	SnapshotRoute    = "/berth/snapshot"
	KubeconfigsRoute = "/berth/kubeconfigs"
	// RotationRoute begins a rotation on POST, and on DELETE ends it without the members that it waits for.
	RotationRoute = "/berth/rotation"
)

// Administrator is the user of the kubeconfig in the data directory.
const Administrator = "berth-admin"

// Kubeconfigs are those that one user holds with the same groups, and in the same state.
type Kubeconfigs struct {
	User   string   `json:"user"`
	Groups []string `json:"groups,omitempty"`
	Count  int      `json:"count"`
	// Expires is when the last of them runs out.
	Expires time.Time `json:"expires"`
	Revoked bool      `json:"revoked"`
}

// State is "valid" or "revoked".
func (k Kubeconfigs) State() string {
	if k.Revoked {
		return "revoked"
	}
	return "valid"
}

// Keys says which of the hub's keys to replace.
type Keys struct{ Authority, EncryptionKey bool }

// Rotation is where the replacement of the keys stands.
type Rotation struct {
	// IsUnderWay holds while the previous authority's certificates are still taken from members.
	IsUnderWay bool `json:"isUnderWay"`
	// WaitsFor names the members that have not yet used a certificate from the new authority.
	WaitsFor []string `json:"waitsFor,omitempty"`
	// Revoked names the clusters that cannot get one.
	Revoked []string `json:"revoked,omitempty"`
	// HasBegun is set if this request has replaced the authority. It does not while an earlier replacement is under way.
	HasBegun bool `json:"hasBegun,omitempty"`
	// Reencrypted counts the objects that this request has put under a new key.
	Reencrypted int `json:"reencrypted,omitempty"`
	// EndedUsers had kubeconfigs that this request has ended.
	EndedUsers []string `json:"endedUsers,omitempty"`
}

// Object names one of any kind.
type Object struct{ Group, Resource, Namespace, Name string }

// History is what the audit log has about an object.
type History struct {
	// Since is the time of the log's oldest record.
	Since time.Time `json:"since"`
	// Changes are in order, the oldest first.
	Changes []Change `json:"changes"`
}

// Change is one write that changed an object.
type Change struct {
	Time time.Time `json:"time"`
	User string    `json:"user"`
	// As is the user whom User impersonated.
	As string `json:"as,omitempty"`
	// Action is created, changed, deleted, or deleted-collection for a request to delete many objects.
	Action      string   `json:"action"`
	Subresource string   `json:"subresource,omitempty"`
	Fields      []string `json:"fields,omitempty"`
	// Client is the program's name, as it gave it.
	Client string `json:"client,omitempty"`
}
