package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/gslb"
	"berth.dev/berth/internal/controlplane/datadir"
	"berth.dev/berth/internal/controlplane/options"
	"berth.dev/berth/internal/install"
	"berth.dev/berth/internal/manager"
	"berth.dev/berth/internal/manifest"
	"berth.dev/berth/internal/manifest/apply"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/listen"
	"berth.dev/berth/internal/runtime/report"
)

// upRun is one run of berth up.
type upRun struct {
	// These are set by flags.
	paths   []string
	once    bool
	replace bool
	dataDir string
	listen  *listen.Address
	address datadir.Address
	serving *servingFlags
	// authenticationConfig is a path.
	authenticationConfig string
	snapshots            *scheduleFlags

	out          io.Writer
	started      time.Time
	stopProgress func()
	handover     handover
	dir          datadir.Dir
	documents    []manifest.Document
	options      manager.Options
}

func upCommand(controlPlane ControlPlane) *cobra.Command {
	u := &upRun{listen: listen.Default("listen", 7443)}
	cmd := &cobra.Command{
		Use:   "up [-f PATH]...",
		Short: "Start a control plane and the controllers on this machine",
		Long: `Start a Kubernetes API server, etcd and the controllers in this process, apply
the manifests, print where each object stands, and keep serving.`,
		Example: "  berth up -f examples/quickstart",
		Args:    noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := u.run(cmd, controlPlane)
			if u.once && cmd.Context().Err() != nil {
				return context.Canceled
			}
			return ignoreIfStopped(cmd.Context(), err)
		},
	}
	addFilesFlag(cmd, &u.paths)
	flags := cmd.Flags()
	flags.BoolVar(&u.once, "once", false, "exit after printing; the status is 0 if everything settled")
	flags.BoolVar(&u.replace, "replace", false, "take the place of the berth that runs in the data directory, with no gap in DNS")
	flags.StringVar(&u.dataDir, "data-dir", "", "keep state in `DIR` (default $XDG_DATA_HOME/berth, or ~/.local/share/berth)")
	flags.Var(u.listen, u.listen.Flag, "the API server's address; port 0 takes a free one")
	flags.StringSliceVar(&u.address.Names, "tls-san", nil, "a further `NAME` or address for the API server's certificate (repeatable)")
	flags.StringVar(&u.authenticationConfig, "authentication-config", "", "a `FILE` with Kubernetes' AuthenticationConfiguration, for OIDC")
	cobra.CheckErr(cmd.MarkFlagDirname("data-dir"))
	u.snapshots = addScheduleFlags(cmd)
	u.serving = addServingFlags(cmd)
	return cmd
}

func (u *upRun) run(cmd *cobra.Command, controlPlane ControlPlane) error {
	ctx := cmd.Context()
	u.out = cmd.OutOrStdout()
	u.started = time.Now()
	var err error
	u.documents, err = manifest.Read(u.paths, cmd.InOrStdin())
	if err != nil {
		return err
	}
	u.dir, err = dataDirOf(u.dataDir)
	if err != nil {
		return err
	}
	settings := options.Options{Dir: u.dir, Out: u.out, AuthenticationConfig: u.authenticationConfig}
	settings.Snapshots, err = u.snapshots.parse(u.dir)
	if err != nil {
		return err
	}
	if err := checkAuthenticationConfig(u.authenticationConfig); err != nil {
		return fmt.Errorf("--authentication-config: %w", err)
	}
	release, err := u.acquireDataDir(ctx)
	if err != nil {
		return err
	}
	defer release()
	u.options, err = u.serving.open(ctx, string(u.dir))
	if err != nil {
		return err
	}
	go u.handover.serve(ctx, u.dir, u.options.DNS)
	settings.Listener, err = u.openAPIPort(ctx)
	if err != nil {
		return err
	}
	settings.Log, err = logToFiles(cmd, u.dir, u.serving.verbose)
	if datadir.IsNoSpace(err) {
		return u.dir.Full()
	}
	if err != nil {
		return err
	}
	u.stopProgress = showProgress(u.out, "starting the API server, and applying the manifests")
	defer u.stopProgress()
	settings.Hosts = append([]string{u.listen.Host()}, u.address.Names...)
	return controlPlane(ctx, settings, u.serve)
}

// serve applies the manifests before the controllers start, so that they decide with all of them in view.
func (u *upRun) serve(ctx context.Context, config *rest.Config) error {
	var policies errgroup.Group
	policies.Go(func() error { return install.ApplyPolicies(ctx, config, u.options.Controllers) })
	results, err := apply.Run(ctx, config, u.documents, apply.Namespace{Name: metav1.NamespaceDefault})
	policiesErr := policies.Wait()
	if err := cmp.Or(err, policiesErr); err != nil {
		return err
	}
	mgr, err := manager.New(ctx, config, u.options)
	if err != nil {
		return err
	}
	reader, err := kube.NewClient(config)
	if err != nil {
		return err
	}
	if err := u.dir.PublishKubeconfig(); err != nil {
		return err
	}
	u.stopProgress()
	fmt.Fprintf(u.out, "berth is up at %s after %.1f s\n", config.Host, time.Since(u.started).Seconds())
	u.serving.print(u.out, u.options)
	fmt.Fprintf(u.out, "  data         %s\n", u.dir)
	if len(results) > 0 {
		fmt.Fprintf(u.out, "  applied      %s\n", humanize.Count(len(results), "object"))
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return mgr.Run(ctx) })
	group.Go(func() error { return u.saveAddressOnJoin(ctx, reader) })
	group.Go(func() error {
		tables, err := waitUntilSettled(ctx, reader, u.options.Controllers, u.out)
		u.printReport(tables, err)
		if !u.once {
			u.printDig(ctx, reader)
			return nil
		}
		defer stop()
		if err != nil {
			return err
		}
		return checkSettled(tables)
	})
	return group.Wait()
}

func (u *upRun) printReport(tables report.Report, err error) {
	fmt.Fprintln(u.out)
	switch {
	case err == nil:
		tables.Print(u.out)
	case u.once || errors.Is(err, context.Canceled):
		return
	default:
		fmt.Fprintln(u.out, "The status could not be read:", err)
	}
	if u.once {
		fmt.Fprintln(u.out, "\nThe state is kept. To go on with kubectl, run berth up without --once, and:")
	} else {
		fmt.Fprintln(u.out, "\nCtrl-C stops berth. To go on with kubectl, in another terminal:")
	}
	fmt.Fprintf(u.out, "  export KUBECONFIG=%s\n", shellQuote(u.dir.Kubeconfig()))
}

func (u *upRun) printDig(ctx context.Context, reader client.Reader) {
	if u.options.DNS == nil {
		return
	}
	if host := gslb.ExampleHost(ctx, reader); host != "" {
		fmt.Fprintf(u.out, "To ask its DNS server:\n  %s\n", u.options.DNS.DigCommand(host))
	}
}
