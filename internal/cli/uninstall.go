package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/fleet/agent"
	"berth.dev/berth/internal/controller/fleet/registration"
	"berth.dev/berth/internal/controller/gslb/withdrawal"
	"berth.dev/berth/internal/controller/mysql/uninstall"
	"berth.dev/berth/internal/install"
	"berth.dev/berth/internal/install/finalizers"
	"berth.dev/berth/internal/manifest/apply"
	"berth.dev/berth/internal/runtime/humanize"
)

// uninstallOptions are the flags of berth uninstall.
type uninstallOptions struct {
	connection     *connectionFlags
	output         *outputFormat
	keepDelegation bool
	force          bool
	forHelm        bool
	timeout        time.Duration
}

// uninstaller is one run of berth uninstall. Each step may be repeated, so another run finishes one that was interrupted.
type uninstaller struct {
	uninstallOptions

	cluster   install.Cluster
	namespace string
	out       io.Writer
	// kinds are those whose CRDs are berth's.
	kinds   []schema.GroupVersionKind
	deleted []apply.Result
}

func uninstallCommand() *cobra.Command {
	u := &uninstaller{deleted: []apply.Result{}}
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove berth from a Kubernetes cluster, and keep all data",
		Long: `Take this site out of its parent zones, stop berth, and remove its finalizers,
Services and permissions. Databases and brokers go on serving, and members keep
what they run. The namespace, the CRDs and your objects stay. If it is
interrupted, run it again.`,
		Args: noArgs,
		RunE: u.run,
	}
	flags := cmd.Flags()
	flags.BoolVar(&u.keepDelegation, "keep-delegation", false,
		"leave this site in its parent zones, because another server is to answer in its place")
	flags.BoolVar(&u.force, "force", false, "go on although a database is in the middle of something, or no install is found")
	flags.DurationVar(&u.timeout, "timeout", 5*time.Minute, "how long to wait for each step")
	flags.BoolVar(&u.forHelm, "for-helm", false, "run as the chart's hook, and leave the chart's objects to Helm")
	cobra.CheckErr(flags.MarkHidden("for-helm"))
	u.connection = addConnectionFlags(cmd, "berth's `NAMESPACE` (default the one that it is in)")
	u.output = addOutputFlag(cmd)
	return cmd
}

func (u *uninstaller) run(cmd *cobra.Command, _ []string) error {
	ctx := cmd.Context()
	u.out = cmd.ErrOrStderr()
	var err error
	u.cluster, u.namespace, err = connectToInstall(ctx, u.connection)
	if err != nil {
		return err
	}
	state, err := u.cluster.StateIn(ctx, u.namespace, u.forHelm)
	if err != nil {
		return err
	}
	u.kinds, err = finalizers.Kinds(ctx, u.cluster.Client)
	if err != nil {
		return err
	}
	proceed, err := u.checkInstalled(ctx, state)
	if err != nil {
		return err
	}
	if !proceed {
		return u.output.print(cmd, applyOutput{Items: u.deleted})
	}
	if err := u.stop(ctx, state); err != nil {
		return err
	}
	steps := []func(context.Context) error{u.waitForPods, u.handOverDatabases, u.suspendMembers, u.releaseObjects, u.remove}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return fmt.Errorf("%w\nberth is stopped, and not yet removed: uninstall it again to go on", err)
		}
	}
	if _, err := agent.Load(ctx, u.cluster.Client); err == nil {
		fmt.Fprintln(u.out, "This cluster's agent still runs: berth leave removes it.")
	}
	err = u.output.print(cmd, applyOutput{Items: u.deleted})
	fmt.Fprintln(u.out, "The CRDs and your objects stay, and databases and brokers go on serving.",
		"Deleting a CRD deletes all objects of its kind.")
	return err
}

// stop deletes berth's Deployment, after the steps that need it to run.
func (u *uninstaller) stop(ctx context.Context, state install.State) error {
	if state.Deployment == nil {
		return u.printDelegations(ctx)
	}
	if err := u.checkDatabases(ctx); err != nil {
		return err
	}
	if err := u.withdrawFromDNS(ctx); err != nil {
		return fmt.Errorf("%w\nberth still runs. The withdrawal of this site from DNS goes on, until berth withdraw --undo", err)
	}
	result, err := u.cluster.Stop(ctx, state.Deployment)
	if err != nil {
		return err
	}
	u.deleted = append(u.deleted, result)
	return nil
}

func (u *uninstaller) ownsGroup(group string) bool {
	return slices.ContainsFunc(u.kinds, func(kind schema.GroupVersionKind) bool { return kind.Group == group })
}

// checkInstalled stops an uninstall from removing the finalizers of a berth that runs in some other way.
func (u *uninstaller) checkInstalled(ctx context.Context, state install.State) (proceed bool, err error) {
	elsewhere, err := u.cluster.Namespace(ctx)
	switch {
	case err != nil:
		return false, err
	case elsewhere != "" && elsewhere != u.namespace:
		fmt.Fprintf(u.out, "berth is not installed in the namespace %s, but in %s.\n", u.namespace, elsewhere)
		return false, nil
	case state.Installed || u.force:
		return true, nil
	}
	fmt.Fprintf(u.out, "berth is not installed in the namespace %s.\n", u.namespace)
	held, err := finalizers.Held(ctx, u.cluster.Client, u.kinds)
	if len(held) > 0 {
		fmt.Fprintf(u.out, "Its finalizers are on %s. If no berth up or berth run serves this cluster, --force removes them.\n"+
			"To retire one that does, run berth withdraw, and stop it.\n", humanize.Count(len(held), "object"))
	}
	return false, err
}

// withdrawFromDNS takes the site out of its parent zones, which can take minutes.
func (u *uninstaller) withdrawFromDNS(ctx context.Context) error {
	if u.keepDelegation || !u.ownsGroup(k8gbv1.GroupVersion.Group) {
		return nil
	}
	_, err := withdraw(ctx, u.cluster.Client, withdrawal.ByUninstall, u.timeout, u.out)
	if err != nil {
		if ctx.Err() != nil {
			return err
		}
		return fmt.Errorf("%w; fix that, or edit the parent zone yourself and give --keep-delegation", err)
	}
	// A backup or a restore may have begun meanwhile.
	return u.checkDatabases(ctx)
}

func (u *uninstaller) checkDatabases(ctx context.Context) error {
	if u.force || !u.ownsGroup(perconav1.GroupVersion.Group) {
		return nil
	}
	busy, err := uninstall.Unfinished(ctx, u.cluster.Client)
	if len(busy) > 0 {
		return errors.New("without berth, this would never end: " + humanize.List(busy) + "; wait for that, or give --force")
	}
	return err
}

func (u *uninstaller) printDelegations(ctx context.Context) error {
	if u.keepDelegation || !u.ownsGroup(k8gbv1.GroupVersion.Group) {
		return nil
	}
	zones, err := withdrawal.List(ctx, u.cluster.Client)
	for _, zone := range zones {
		if !zone.Done || zone.Unchecked {
			fmt.Fprintln(u.out, humanize.Printable(zone.Zone), "may still be delegated to this site, and no berth runs to end that:",
				"remove its NS record and addresses from the parent zone.")
		}
	}
	return err
}

func (u *uninstaller) waitForPods(ctx context.Context) error {
	err := waitUntil(ctx, u.timeout, u.out, func() (string, error) {
		pods, err := u.cluster.Pods(ctx, u.namespace)
		if len(pods) == 0 {
			return "", err
		}
		return "berth's pods are stopping: " + humanize.List(pods), err
	})
	if err != nil {
		return err
	}
	return u.cluster.DeleteLease(ctx, u.namespace)
}

func (u *uninstaller) handOverDatabases(ctx context.Context) error {
	if !u.ownsGroup(perconav1.GroupVersion.Group) {
		return nil
	}
	notes, err := uninstall.WriteStandaloneConfigs(ctx, u.cluster.Client)
	for _, note := range notes {
		fmt.Fprintln(u.out, humanize.Printable(note))
	}
	return err
}

// suspendMembers comes before the finalizers, which their agents would set again.
func (u *uninstaller) suspendMembers(ctx context.Context) error {
	clusters, err := registration.SuspendAll(ctx, u.cluster.Client)
	if len(clusters) > 0 {
		fmt.Fprintf(u.out, "These members keep what they run, and wait for berth to return, or for berth leave: %s.\n", humanize.List(clusters))
	}
	return err
}

// releaseObjects ends only when a list finds no finalizer, since a controller's last write may have been on its way.
func (u *uninstaller) releaseObjects(ctx context.Context) error {
	released := sets.New[types.UID]()
	err := waitUntil(ctx, u.timeout, u.out, func() (string, error) {
		held, err := finalizers.Held(ctx, u.cluster.Client, u.kinds)
		if err != nil || len(held) == 0 {
			return "", err
		}
		if err := finalizers.Release(ctx, u.cluster.Client, held); err != nil {
			return "", err
		}
		for _, object := range held {
			released.Insert(object.UID)
		}
		first := held[0]
		return fmt.Sprintf("something keeps putting a finalizer on the %s %s", first.Kind, humanize.Name(first.Namespace, first.Name)), nil
	})
	if err != nil {
		return err
	}
	if len(released) > 0 {
		fmt.Fprintf(u.out, "berth's finalizers are removed from %s.\n", humanize.Count(len(released), "object"))
	}
	return nil
}

func (u *uninstaller) remove(ctx context.Context) error {
	if u.ownsGroup(k8gbv1.GroupVersion.Group) {
		if _, err := withdrawal.Cancel(ctx, u.cluster.Client, withdrawal.ByUninstall); err != nil {
			return err
		}
	}
	if u.forHelm {
		return u.cluster.DeleteAggregatedRole(ctx)
	}
	results, err := u.cluster.Uninstall(ctx, u.namespace)
	u.deleted = append(u.deleted, results...)
	return err
}
