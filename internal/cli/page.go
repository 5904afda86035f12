package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller"
	"berth.dev/berth/internal/runtime/listen"
	"berth.dev/berth/internal/view"
	"berth.dev/berth/internal/view/web"
)

func pageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "page",
		Short: "Open the web page with your own rights",
		Long: `Serve the web page on this machine until Ctrl-C, and print a link that signs one browser
tab in. The page reads with your kubeconfig, so it shows what you may see and no more.
Once a link has been used, the next is printed.`,
		Example: "  berth page -n shop",
		Args:    noArgs,
	}
	connection := addConnectionFlags(cmd, namespaceToShowUsage)
	address := listen.Default("listen", 7481)
	cmd.Flags().Var(address, address.Flag, "the address for the page")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		server, err := connection.connect()
		if err != nil {
			return err
		}
		namespace, _, err := firstReport(cmd, connection, server)
		if err != nil {
			return err
		}
		listener, err := address.TCP(ctx)
		if err != nil {
			return err
		}
		source := &view.Source{
			Running:   controller.All(),
			Live:      server.client,
			ReaderFor: func(string) client.Reader { return server.client },
			Namespace: namespace,
			Config:    server.config,
		}
		links := web.NewLinks(func(code string) {
			fmt.Fprintf(cmd.OutOrStdout(), "Open this link, which works once: http://%s/#code=%s\n", localAddress(listener), code)
		})
		return ignoreIfStopped(ctx, web.ServePage(ctx, listener, source, web.Guard{Links: links, Hosts: []string{address.Host()}}))
	}
	return cmd
}
