package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"berth.dev/berth/internal/manifest"
	"berth.dev/berth/internal/manifest/apply"
)

// batchFlags are shared by apply and plan, so that a plan is of just what an apply would send.
type batchFlags struct {
	paths      []string
	connection *connectionFlags
}

func addBatchFlags(cmd *cobra.Command) *batchFlags {
	f := &batchFlags{connection: addConnectionFlags(cmd, "the `NAMESPACE` for objects that name none")}
	addFilesFlag(cmd, &f.paths)
	return f
}

// batch is manifests with the server and the namespace that they are for.
type batch struct {
	documents []manifest.Document
	server    *server
	namespace apply.Namespace
}

// open reads the manifests, and then connects to the server.
func (f *batchFlags) open(cmd *cobra.Command) (*batch, error) {
	if len(f.paths) == 0 {
		return nil, fmt.Errorf("nothing to %s: give a file or a folder with -f", cmd.Name())
	}
	documents, err := manifest.Read(f.paths, cmd.InOrStdin())
	if err != nil {
		return nil, err
	}
	server, err := f.connection.connect()
	if err != nil {
		return nil, err
	}
	return &batch{
		documents: documents,
		server:    server,
		namespace: apply.Namespace{Name: server.namespace, Explicit: f.connection.explicitNamespace() != ""},
	}, nil
}
