package cli

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/workplan"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
)

// requestTimeout is how long the hub may take to act on a request.
const requestTimeout = 30 * time.Second

// rolloutRequest is an annotation that asks the hub to end one of a set's waits.
type rolloutRequest struct {
	annotation string
	// waitMessage returns the message of the condition that the request ends, or "" if the set does not have it.
	waitMessage func(conditions []metav1.Condition) string
	// noWait and done complete a sentence that begins with the set's name.
	noWait, done string
}

func rolloutCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollout",
		Short: "Let a ManifestWorkReplicaSet go on where it waits for a person",
		Args:  noArgs,
		// A mistyped subcommand is the error, and not the flags that it would have had.
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE:               func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(resumeCommand(), confirmRemovalCommand())
	return cmd
}

func resumeCommand() *cobra.Command {
	return requestCommand(&cobra.Command{
		Use:   "resume NAME",
		Short: "Go on with a halted rollout",
		Long: `Send the set's template on to further clusters, although it has failed on some.
Those failures no longer count. Further ones can halt the rollout again.`,
	}, rolloutRequest{
		annotation: api.ResumeAnnotation,
		noWait:     "is not halted",
		done:       "is resumed",
		waitMessage: func(conditions []metav1.Condition) string {
			if halted := meta.FindStatusCondition(conditions, api.ConditionHalted); halted != nil {
				return halted.Message
			}
			return ""
		},
	})
}

func confirmRemovalCommand() *cobra.Command {
	return requestCommand(&cobra.Command{
		Use:   "confirm-removal NAME",
		Short: "Remove the copies that a set keeps on clusters which are no longer chosen",
		Long: `Remove the set's work from every cluster that is no longer chosen, with no wait for a
replacement or for DNS, even if that is the last copy. berth explain lists these clusters.
The confirmation covers only those that are kept now.`,
	}, rolloutRequest{
		annotation: api.ConfirmRemovalAnnotation,
		noWait:     "keeps no work on a cluster that is not chosen",
		done:       "is being removed from the clusters that are no longer chosen",
		waitMessage: func(conditions []metav1.Condition) string {
			pending := meta.FindStatusCondition(conditions, api.ConditionRemovalPending)
			if pending != nil && pending.Reason != workplan.ReasonRemoving {
				return pending.Message
			}
			return ""
		},
	})
}

func requestCommand(cmd *cobra.Command, request rolloutRequest) *cobra.Command {
	name := addNameArg(cmd, "ManifestWorkReplicaSet")
	connection := addConnectionFlags(cmd, "the set's `NAMESPACE`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		hub, err := connection.connect()
		if err != nil {
			return err
		}
		return request.send(cmd.Context(), hub.client, client.ObjectKey{Namespace: hub.namespace, Name: *name}, cmd.OutOrStdout())
	}
	return cmd
}

// send sets the annotation, and waits until the hub has acted on it.
func (r rolloutRequest) send(ctx context.Context, hub client.Client, key client.ObjectKey, out io.Writer) error {
	var before string
	err := kube.Retry(func() error {
		set, err := getWorkReplicaSet(ctx, hub, key)
		if err != nil {
			return err
		}
		before = r.waitMessage(set.Status.Conditions)
		if before == "" {
			return nil
		}
		now := time.Now().UTC().Format(time.RFC3339Nano)
		return kube.Patch(ctx, hub, set, func() { metav1.SetMetaDataAnnotation(&set.ObjectMeta, r.annotation, now) })
	})
	if err != nil {
		return err
	}
	if before == "" {
		fmt.Fprintf(out, "%s %s, so nothing was changed.\n", key, r.noWait)
		return nil
	}
	err = waitUntil(ctx, requestTimeout, out, func() (string, error) {
		set, err := getWorkReplicaSet(ctx, hub, key)
		if err != nil {
			return "", err
		}
		if r.waitMessage(set.Status.Conditions) == before {
			return "the hub's fleet controller has yet to act on it", nil
		}
		return "", nil
	})
	if err != nil {
		return fmt.Errorf("%w\nThe request stays. To take it back: kubectl annotate manifestworkreplicaset %s -n %s %s-",
			err, key.Name, key.Namespace, r.annotation)
	}
	fmt.Fprintln(out, humanize.Printable(fmt.Sprintf("%s %s. berth status shows its progress.", key, r.done)))
	return nil
}

func getWorkReplicaSet(ctx context.Context, hub client.Reader, key client.ObjectKey) (*workv1alpha1.ManifestWorkReplicaSet, error) {
	set, err := kube.Find[workv1alpha1.ManifestWorkReplicaSet](ctx, hub, key.Namespace, key.Name)
	if err != nil && !meta.IsNoMatchError(err) {
		return nil, err
	}
	if set == nil {
		return nil, errMissing("ManifestWorkReplicaSet "+key.Name, key.Namespace)
	}
	return set, nil
}
