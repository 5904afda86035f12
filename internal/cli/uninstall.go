package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime/schema"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/fleet/agent"
	"berth.dev/berth/internal/controller/fleet/registration"
	"berth.dev/berth/internal/controller/gslb"
	"berth.dev/berth/internal/controller/mysql"
	"berth.dev/berth/internal/install"
	"berth.dev/berth/internal/install/finalizers"
	"berth.dev/berth/internal/manifest/apply"
	"berth.dev/berth/internal/runtime/humanize"
)

// uninstallation is one run of berth uninstall. Each step may be repeated, so another run finishes one that was interrupted.
type uninstallation struct {
	install.Cluster

	connection                     *connection
	output                         *format
	keepDelegation, force, forHelm bool
	patience                       time.Duration

	namespace string
	out       io.Writer
	// kinds are those whose CRDs are berth's.
	kinds   []schema.GroupVersionKind
	deleted []apply.Result
}

func uninstallCommand() *cobra.Command {
	u := &uninstallation{deleted: []apply.Result{}}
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
	flags.BoolVar(&u.keepDelegation, "keep-delegation", false, "leave this site in its parent zones, because another server is to answer in its place")
	flags.BoolVar(&u.force, "force", false, "go on although a database is in the middle of something, or no install is found")
	flags.DurationVar(&u.patience, "timeout", 5*time.Minute, "how long to wait for each step")
	flags.BoolVar(&u.forHelm, "for-helm", false, "run as the chart's hook, and leave the chart's objects to Helm")
	cobra.CheckErr(flags.MarkHidden("for-helm"))
	u.connection, u.output = addConnectionFlags(cmd, "berth's `NAMESPACE` (default the one that it is in)"), addOutputFlag(cmd)
	return cmd
}

func (u *uninstallation) run(cmd *cobra.Command, _ []string) (err error) {
	ctx := cmd.Context()
	u.out = cmd.ErrOrStderr()
	u.Cluster, u.namespace, err = installedIn(ctx, u.connection)
	if err != nil {
		return err
	}
	presence, err := u.PresenceIn(ctx, u.namespace, u.forHelm)
	if err != nil {
		return err
	}
	u.kinds, err = finalizers.Kinds(ctx, u.Client)
	if err != nil {
		return err
	}
	if goesOn, err := u.checkInstalled(ctx, presence); !goesOn {
		return cmp.Or(err, u.output.print(cmd, applied{u.deleted}))
	}
	if presence.Deployment != nil {
		if err := u.prepare(ctx); err != nil {
			return err
		}
		stopped, err := u.Stop(ctx, presence.Deployment)
		if err != nil {
			return err
		}
		u.deleted = append(u.deleted, stopped)
	} else if err := u.tellOfDelegations(ctx); err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{u.awaitPods, u.handOverDatabases, u.suspendMembers, u.releaseObjects, u.remove} {
		if err := step(ctx); err != nil {
			return fmt.Errorf("%w\nberth is stopped, and not yet removed: uninstall it again to go on", err)
		}
	}
	if _, err := agent.Load(ctx, u.Client); err == nil {
		fmt.Fprintln(u.out, "This cluster's agent still runs: berth leave removes it.")
	}
	defer fmt.Fprintln(u.out, "The CRDs and your objects stay, and databases and brokers go on serving. Deleting a CRD deletes all objects of its kind.")
	return u.output.print(cmd, applied{u.deleted})
}

func (u *uninstallation) has(group string) bool {
	return slices.ContainsFunc(u.kinds, func(kind schema.GroupVersionKind) bool { return kind.Group == group })
}

// checkInstalled keeps the finalizers of a berth that runs some other way.
func (u *uninstallation) checkInstalled(ctx context.Context, presence install.Presence) (goesOn bool, _ error) {
	elsewhere, err := u.Namespace(ctx)
	switch {
	case err != nil:
		return false, err
	case elsewhere != "" && elsewhere != u.namespace:
		fmt.Fprintf(u.out, "berth is not installed in the namespace %s, but in %s.\n", u.namespace, elsewhere)
		return false, nil
	case presence.Installed || u.force:
		return true, nil
	}
	fmt.Fprintf(u.out, "berth is not installed in the namespace %s.\n", u.namespace)
	held, err := finalizers.Held(ctx, u.Client, u.kinds)
	if len(held) > 0 {
		fmt.Fprintf(u.out, "Its finalizers are on %s. If no berth up or berth run serves this cluster, --force removes them.\n"+
			"To retire one that does, run berth withdraw, and stop it.\n", humanize.Count(len(held), "object"))
	}
	return false, err
}

// prepare does what needs a running berth.
func (u *uninstallation) prepare(ctx context.Context) error {
	if err := u.checkDatabases(ctx); err != nil || u.keepDelegation || !u.has(k8gbv1.GroupVersion.Group) {
		return err
	}
	_, err := withdraw(ctx, u.Client, gslb.WithdrawalByUninstall, u.patience, u.out)
	if err == nil {
		// Something may have begun meanwhile.
		err = u.checkDatabases(ctx)
	} else if ctx.Err() == nil {
		err = fmt.Errorf("%w; mend that, or edit the parent zone yourself and give --keep-delegation", err)
	}
	if err != nil {
		return fmt.Errorf("%w\nberth still runs. The withdrawal of this site from DNS goes on, until berth withdraw --undo", err)
	}
	return nil
}

func (u *uninstallation) checkDatabases(ctx context.Context) error {
	if u.force || !u.has(perconav1.GroupVersion.Group) {
		return nil
	}
	busy, err := mysql.Unfinished(ctx, u.Client)
	if len(busy) > 0 {
		return errors.New("without berth, this would never end: " + humanize.List(busy) + "; wait for that, or give --force")
	}
	return err
}

func (u *uninstallation) tellOfDelegations(ctx context.Context) error {
	if u.keepDelegation || !u.has(k8gbv1.GroupVersion.Group) {
		return nil
	}
	zones, err := gslb.Withdrawals(ctx, u.Client)
	for _, zone := range zones {
		if !zone.Done || zone.Unchecked {
			fmt.Fprintln(u.out, humanize.Printable(zone.Zone+" may still be delegated to this site, and no berth runs to end that: remove its NS record and addresses from the parent zone."))
		}
	}
	return err
}

func (u *uninstallation) awaitPods(ctx context.Context) error {
	err := waitUntil(ctx, u.patience, u.out, func() (string, error) {
		pods, err := u.Pods(ctx, u.namespace)
		if len(pods) == 0 {
			return "", err
		}
		return "berth's pods are stopping: " + humanize.List(pods), err
	})
	if err != nil {
		return err
	}
	return u.DeleteLease(ctx, u.namespace)
}

func (u *uninstallation) handOverDatabases(ctx context.Context) error {
	if !u.has(perconav1.GroupVersion.Group) {
		return nil
	}
	notes, err := mysql.WriteStandaloneConfigs(ctx, u.Client)
	for _, note := range notes {
		fmt.Fprintln(u.out, humanize.Printable(note))
	}
	return err
}

// suspendMembers comes before the finalizers, which their agents would set again.
func (u *uninstallation) suspendMembers(ctx context.Context) error {
	clusters, err := registration.SuspendAll(ctx, u.Client)
	if len(clusters) > 0 {
		fmt.Fprintf(u.out, "These members keep what they run, and wait for berth to return, or for berth leave: %s.\n", humanize.List(clusters))
	}
	return err
}

func (u *uninstallation) releaseObjects(ctx context.Context) error {
	released := map[string]bool{}
	err := waitUntil(ctx, u.patience, u.out, func() (string, error) {
		held, err := finalizers.Held(ctx, u.Client, u.kinds)
		if err != nil || len(held) == 0 {
			return "", err
		}
		for _, object := range held {
			released[string(object.UID)] = true
		}
		// Only a look that finds none ends this, since a write may have been on its way.
		return fmt.Sprintf("something keeps putting a finalizer on the %s %s", held[0].Kind, humanize.Name(held[0].Namespace, held[0].Name)), finalizers.Release(ctx, u.Client, held)
	})
	if err == nil && len(released) > 0 {
		fmt.Fprintf(u.out, "berth's finalizers are removed from %s.\n", humanize.Count(len(released), "object"))
	}
	return err
}

func (u *uninstallation) remove(ctx context.Context) error {
	if u.has(k8gbv1.GroupVersion.Group) {
		if _, err := gslb.LiftWithdrawals(ctx, u.Client, gslb.WithdrawalByUninstall); err != nil {
			return err
		}
	}
	if u.forHelm {
		return u.DeleteAggregate(ctx)
	}
	results, err := u.Uninstall(ctx, u.namespace)
	u.deleted = append(u.deleted, results...)
	return err
}
