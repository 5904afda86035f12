package member

import (
	"time"

	"berth.dev/berth/internal/instance/mysql/gtid"
)

// Lineage says whether a cluster's data came from an external source. Members keep it too, in case berth's record is lost.
type Lineage struct {
	// Followed is unique to a cluster that began as a standby, and stays after its promotion.
	Followed string `json:"followed,omitempty"`
	// Standby says that it has not been promoted.
	Standby bool `json:"standby,omitempty"`
}

// ExternalSource is the server that a standby follows. Host is empty if no source is available.
type ExternalSource struct {
	// ID changes with the other fields, and with each request to promote.
	ID       string `json:"id"`
	Host     string `json:"host,omitempty"`
	Port     int    `json:"port,omitempty"`
	User     string `json:"user,omitempty"`
	Password string `json:"password,omitempty"`
	// CA, if set, must have signed its certificate. With VerifyName, that must also name Host.
	CA         []byte `json:"ca,omitempty"`
	VerifyName bool   `json:"verifyName,omitempty"`
	// Promoting says that a promotion waits.
	Promoting bool `json:"promoting,omitempty"`
}

// SourceStatus is what a member has learnt by polling the external source, since it was given the source with that ID.
type SourceStatus struct {
	ID string `json:"id,omitempty"`
	// Reachable says that the last poll succeeded, and Error why it did not. Before the first, neither is set.
	Reachable bool   `json:"answers,omitempty"`
	Error     string `json:"silence,omitempty"`
	// First is what the server had at the first poll, and Executed and Purged at the last.
	First    gtid.Set `json:"first,omitzero"`
	Executed gtid.Set `json:"executed,omitzero"`
	Purged   gtid.Set `json:"purged,omitzero"`
	// UnchangedFor is the time between the first and the last poll that found Executed as it is.
	UnchangedFor time.Duration `json:"quiet,omitempty"`
	// Extra is what the member has and the server lacks.
	Extra gtid.Set `json:"extra,omitzero"`
	// Receiving says that the member is connected, or tries to be.
	Receiving bool `json:"receiving,omitempty"`
	// NonInnoDBTables names tables that the clone has left empty, and TablesWithoutKey those that a group could not write to.
	NonInnoDBTables  string `json:"hollow,omitempty"`
	TablesWithoutKey string `json:"keyless,omitempty"`
	// Checked is what the member had when it last looked for those.
	Checked gtid.Set `json:"checked,omitzero"`
}
