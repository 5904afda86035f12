package cli

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"text/template"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/cli/demo"
	"berth.dev/berth/internal/controller"
	"berth.dev/berth/internal/runtime/status"
	"berth.dev/berth/internal/view"
)

var demoGuide = template.Must(template.New("").Parse(`
The demo is running. The hub, the sites frankfurt and virginia, their agents and their DNS servers are real.
Simulated: six servers with their BMCs and boot images, and the sites' pods. The storefront's is a small web server.

  page  {{.Page}}

In another terminal:
  export KUBECONFIG={{.Kubeconfig "hub"}}
  berth status --watch

Claim a server:
  berth apply -f {{.Dir}}/claim.yaml
  berth explain serverclaim/search -n shop

Roll out a new version, one site at a time:
  berth plan -f {{.Dir}}/shop-v2.yaml
  berth apply -f {{.Dir}}/shop-v2.yaml
  curl http://127.0.0.2:{{.WebPort}} http://127.0.0.3:{{.WebPort}}

Fail a site's pods, and see DNS leave it:
  curl -X PUT {{.Switch}}/fail/frankfurt
  dig @127.0.0.2 -p {{.DNSPort}} +short ` + demo.Host + `
  curl -X PUT {{.Switch}}/heal/frankfurt

Evacuate a site, and bring it back:
  berth drain frankfurt
  berth undrain frankfurt

Ctrl-C stops the demo, and deletes its data.
`))

func demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Try berth: a hub, two sites and simulated servers on this machine",
		Long: `Start a hub, two joined sites and simulated BMCs on loopback, and print the commands
that show a claim, a rollout, a failover and a drain. It needs about 2 GB of memory.`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := runDemo(cmd.Context(), cmd.OutOrStdout())
			return ignoreIfStopped(cmd.Context(), err)
		},
	}
}

func runDemo(ctx context.Context, out io.Writer) error {
	progress := newProgress(out)
	d, err := demo.Start(ctx, progress.step)
	if err != nil {
		return err
	}
	defer d.Close()
	hub, err := d.Client("hub")
	if err != nil {
		return err
	}
	if err := demo.AddServers(ctx, hub); err != nil {
		return err
	}
	go demo.ProvideBoots(ctx, hub)
	if err := d.Berth("apply", "-f", filepath.Join(d.Dir, "shop.yaml")); err != nil {
		return err
	}
	if err := waitForShop(ctx, hub, progress); err != nil {
		return err
	}
	if err := demoGuide.Execute(out, d); err != nil {
		return err
	}
	return d.Wait()
}

func waitForShop(ctx context.Context, hub client.Reader, progress *progress) error {
	start := time.Now()
	return poll(ctx, 300*time.Millisecond, func() (bool, error) {
		progress.step("rolling out the shop")
		tables, err := view.Report(ctx, hub, "shop", controller.All())
		if err != nil {
			return false, err
		}
		if tables.Count(status.StateReady) == len(tables.Rows()) {
			return true, nil
		}
		if time.Since(start) > 2*time.Minute {
			tables.Print(progress.out)
			return false, fmt.Errorf("the demo is not ready after %.0f s; the tables say why", time.Since(start).Seconds())
		}
		return false, nil
	})
}
