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
	connection *connection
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

func (f *batchFlags) open(cmd *cobra.Command) (b batch, err error) {
	if len(f.paths) == 0 {
		return b, fmt.Errorf("nothing to %s: give a file or a folder with -f", cmd.Name())
	}
	b.documents, err = manifest.Read(f.paths, cmd.InOrStdin())
	if err != nil {
		return b, err
	}
	b.server, err = f.connection.connect()
	if err != nil {
		return b, err
	}
	b.namespace = apply.Namespace{Name: b.server.namespace, Asked: f.connection.overrides.Context.Namespace != ""}
	return b, nil
}
