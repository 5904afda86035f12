package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"berth.dev/berth/internal/controlplane/hubapi"
	"berth.dev/berth/internal/runtime/humanize"
)

// What berth rotate can be told to replace.
const (
	rotateAuthority     = "authority"
	rotateEncryptionKey = "encryption-key"
)

// rotateRun is one run of berth rotate.
type rotateRun struct {
	hub     hubapi.Client
	out     io.Writer
	force   bool
	timeout time.Duration
}

func rotateCommand() *cobra.Command {
	both := []string{rotateAuthority, rotateEncryptionKey}
	cmd := &cobra.Command{
		Use:   "rotate [authority|encryption-key]",
		Short: "Replace the keys of a running berth up",
		Long: `Replace the hub's certificate authority, and the key that encrypts its Secrets and works.
Name one of the two to replace only that.

A new authority ends every kubeconfig and service account token at once. The data directory gets
a new kubeconfig, and members get new certificates while they stay connected.
If this command or the hub is stopped halfway, the hub goes on by itself.`,
		ValidArgs: both,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 || len(args) == 1 && !slices.Contains(both, args[0]) {
				return fmt.Errorf("cannot rotate %q: give authority, encryption-key, or nothing for both", strings.Join(args, " "))
			}
			return nil
		},
	}
	r := &rotateRun{}
	connection := addClusterFlags(cmd)
	cmd.Flags().BoolVar(&r.force, "force", false, "when the wait ends, shut out the members that still have the old authority's certificates")
	cmd.Flags().DurationVar(&r.timeout, "timeout", 2*time.Minute, "how long to wait for the members")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		server, err := connection.connect()
		if err != nil {
			return err
		}
		r.hub, r.out = hubapi.Client{Config: server.config}, cmd.OutOrStdout()
		if len(args) == 0 {
			args = both
		}
		err = r.run(cmd.Context(), args)
		if errors.Is(err, hubapi.ErrNotEmbedded) {
			return fmt.Errorf("%w: a Kubernetes cluster's keys are replaced by its own means", err)
		}
		return wordForbidden(err, "only the hub's administrator may replace its keys")
	}
	return cmd
}

// wordForbidden replaces the hub's bare refusal.
func wordForbidden(err error, message string) error {
	if errors.Is(err, hubapi.ErrForbidden) {
		return errors.New(message)
	}
	return err
}

func (r *rotateRun) run(ctx context.Context, names []string) error {
	keys := hubapi.Keys{Authority: slices.Contains(names, rotateAuthority), EncryptionKey: slices.Contains(names, rotateEncryptionKey)}
	rotation, err := r.hub.Rotate(ctx, keys)
	if _, hasNoAnswer := errors.AsType[*url.Error](err); hasNoAnswer {
		// The cause is not wrapped, since an interruption would then hide the advice.
		return fmt.Errorf("the hub has not answered (%s). It has replaced all of the keys or none, "+
			"so to be sure, run this again with the kubeconfig of its data directory", errors.Unwrap(err).Error())
	}
	if err != nil {
		return err
	}
	if keys.EncryptionKey {
		fmt.Fprintf(r.out, "The encryption key is replaced. The hub has encrypted %s again, and its store keeps no older copy.\n",
			humanize.Count(rotation.Reencrypted, "object"))
	}
	switch {
	case !keys.Authority:
		return nil
	case rotation.HasBegun:
		fmt.Fprintln(r.out, "The authority is replaced. The data directory has a new kubeconfig, and copies of the old one have ended.")
	default:
		fmt.Fprintln(r.out, "The authority is not replaced again, since its last replacement is still under way. This goes on with that one.\n"+
			"If anything has leaked since it began, run berth rotate again once it has ended.")
	}
	if len(rotation.EndedUsers) > 0 {
		fmt.Fprintf(r.out, "So have the kubeconfigs of %s. Print new ones with berth kubeconfig.\n",
			humanize.Printable(strings.Join(rotation.EndedUsers, ", ")))
	}
	if len(rotation.Revoked) > 0 {
		fmt.Fprintf(r.out, "These revoked clusters get no new certificate, and so need berth join before berth accept: %s.\n",
			strings.Join(rotation.Revoked, ", "))
	}
	if rotation.IsUnderWay {
		if err := r.awaitMembers(ctx); err != nil {
			return err
		}
	}
	fmt.Fprintln(r.out,
		"The hub no longer trusts the old authority. Save a new snapshot: members will not connect to a hub from an earlier one.")
	return nil
}

func (r *rotateRun) awaitMembers(ctx context.Context) error {
	err := waitUntil(ctx, r.timeout, r.out, func() (string, error) {
		rotation, err := r.hub.Rotation(ctx)
		if !rotation.IsUnderWay {
			return "", err
		}
		return "the old authority's certificate is still in use on " + humanize.List(rotation.WaitsFor), err
	})
	_, hasTimedOut := errors.AsType[timeoutError](err)
	switch {
	case errors.Is(err, hubapi.ErrUnauthorized):
		return errors.New("this kubeconfig has ended with the old authority, and the hub goes on by itself: " +
			"copy the new one from its data directory")
	case !hasTimedOut:
		return err
	case !r.force:
		return fmt.Errorf("%w; the hub goes on waiting. See that the agents there are running and upgraded, "+
			"or shut them out with berth rotate authority --force --timeout 0", err)
	}
	rotation, err := r.hub.EndRotation(ctx)
	if len(rotation.WaitsFor) > 0 {
		fmt.Fprintf(r.out, "These members are shut out, and keep what they run until you run berth join there again: %s.\n",
			strings.Join(rotation.WaitsFor, ", "))
	}
	return err
}
