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

const namespaceToShowUsage = "show only this `NAMESPACE`, and what has none (default all, or the kubeconfig's if you may not see all)"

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
	connection := addConnectionFlags(cmd, namespaceToShowUsage)
	output := addOutputFlag(cmd)
	watch := cmd.Flags().BoolP("watch", "w", false, "go on, and print each change")
	cmd.Flags().BoolP("all-namespaces", "A", true, "accepted as in kubectl; it is the default")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		server, err := connection.connect()
		if err != nil {
			return err
		}
		namespace, tables, err := firstReport(cmd, connection, server)
		if err != nil {
			return err
		}
		if !*watch {
			return output.print(cmd, tables)
		}
		return watchStatus(cmd, output, func(ctx context.Context) (report.Report, error) {
			tables, err := view.Report(ctx, server.client, namespace, controller.All())
			if isPartial(err) && len(tables) > 0 {
				return tables, nil
			}
			return tables, err
		})
	}
	return cmd
}

func isPartial(err error) bool {
	_, is := errors.AsType[view.PartialError](err)
	return is
}

// firstReport finds out which namespace to show, and says what the user may not see there.
func firstReport(cmd *cobra.Command, connection *connectionFlags, server *server) (namespace string, _ report.Report, _ error) {
	namespace = connection.explicitNamespace()
	warnOfMissingNamespace(cmd, server.client, namespace)
	stopProgress := showProgress(cmd.ErrOrStderr(), "reading the hub")
	tables, err := view.Report(cmd.Context(), server.client, namespace, controller.All())
	if isPartial(err) && len(tables) == 0 && namespace == "" {
		namespace = server.namespace
		tables, err = view.Report(cmd.Context(), server.client, namespace, controller.All())
	}
	stopProgress()
	switch {
	case !isPartial(err):
		return namespace, tables, err
	case len(tables) == 0:
		const format = "you may list none of berth's kinds in the namespace %s: give yours with -n, or ask for the role view or edit there"
		return "", nil, fmt.Errorf(format, namespace)
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "Warning: this is not everything, since %v.\n", err)
	return namespace, tables, nil
}

// warnOfMissingNamespace catches a typo, which would look like a namespace with no objects. It is no error, since a watch may wait for it.
func warnOfMissingNamespace(cmd *cobra.Command, reader client.Reader, name string) {
	if name != "" && apierrors.IsNotFound(reader.Get(cmd.Context(), client.ObjectKey{Name: name}, &corev1.Namespace{})) {
		fmt.Fprintf(cmd.ErrOrStderr(), "Warning: there is no namespace %q.\n", name)
	}
}
