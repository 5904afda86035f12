package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/view"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show what is ready, what waits and why",
		Long: `Show every object in one of four states:

  Ready    it does its job
  Waiting  for a cause outside berth, which is named
  Pending  berth has work to do on it, or is retrying
  Failed   it needs an edit`,
		Args: noArgs,
	}
	connection := addConnectionFlags(cmd, "show only this `NAMESPACE`, and what has none (default all)")
	output := addOutputFlag(cmd)
	watch := cmd.Flags().BoolP("watch", "w", false, "go on, and print each change")
	cmd.Flags().BoolP("all-namespaces", "A", true, "accepted as in kubectl; it is the default")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		server, err := connection.connect()
		if err != nil {
			return err
		}
		warnOfMissingNamespace(cmd, server.client, connection.explicitNamespace())
		read := func(ctx context.Context) (report.Report, error) {
			tables, err := view.Report(ctx, server.client, connection.explicitNamespace(), controller.All())
			if refusal, isRefusal := errors.AsType[*apierrors.StatusError](err); isRefusal && apierrors.IsForbidden(refusal) {
				err = fmt.Errorf("%w; berth status must list all of berth's kinds: ask for those rights, or use kubectl get", refusal)
			}
			return tables, err
		}
		if *watch {
			return watchStatus(cmd, output, read)
		}
		defer showProgress(cmd.ErrOrStderr(), "reading the hub")()
		tables, err := read(cmd.Context())
		if err != nil {
			return err
		}
		return output.print(cmd, tables)
	}
	return cmd
}

// warnOfMissingNamespace catches a typo, which would look like a namespace with no objects. It is no error, since a watch may wait for it.
func warnOfMissingNamespace(cmd *cobra.Command, reader client.Reader, name string) {
	if name != "" && apierrors.IsNotFound(reader.Get(cmd.Context(), client.ObjectKey{Name: name}, &corev1.Namespace{})) {
		fmt.Fprintf(cmd.ErrOrStderr(), "Warning: there is no namespace %q.\n", name)
	}
}
