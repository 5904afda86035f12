// Package options has the settings of the control plane, so that the commands can fill them in without linking it.
package options

import (
	"io"
	"net"

	"berth.dev/berth/internal/controlplane/datadir"
	"berth.dev/berth/internal/controlplane/snapshot"
)

// Options are the settings of one run.
type Options struct {
	Dir      datadir.Dir
	Listener net.Listener
	// Hosts are where clients reach the listener. The first is the administrator's, or loopback if it stands for all addresses.
	Hosts []string
	// Out gets what the administrator must see at once, such as a full disk. Log is etcd's.
	Out, Log io.Writer
	// AuthenticationConfig is the path of an AuthenticationConfiguration, or is empty.
	AuthenticationConfig string
	// Snapshots says where those go that the hub takes by itself. It is nil while a snapshot is being restored.
	Snapshots *snapshot.Schedule
}
