package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"

	"berth.dev/berth/internal/controlplane/hubapi"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/report"
)

func historyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history KIND/NAME",
		Short: "Say who changed an object, and when",
		Long: `List the changes to an object that the audit log of berth up still has, also after it was deleted.
KIND is any that the hub serves, as kubectl names it. You need the right to get the object.`,
		Example: "  berth history manifestworkreplicaset/web -n shop",
	}
	connection := addConnectionFlags(cmd, "the object's `NAMESPACE`")
	output := addOutputFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		resource, name, err := parseKindAndName(args)
		if err != nil {
			return err
		}
		server, err := connection.connect()
		if err != nil {
			return err
		}
		object, err := resolveObject(server, resource, name)
		if err != nil {
			return err
		}
		result := history{subject: resource + " " + humanize.Name(object.Namespace, name)}
		result.History, err = hubapi.Client{Config: server.config}.History(cmd.Context(), object)
		if errors.Is(err, hubapi.ErrNotEmbedded) {
			return fmt.Errorf("%w: look in the audit log of that Kubernetes cluster", err)
		}
		if err != nil {
			return wordForbidden(err, fmt.Sprintf("you may not get the %s, and so may not see its history", result.subject))
		}
		return output.print(cmd, result)
	}
	return cmd
}

func resolveObject(server *server, resource, name string) (hubapi.Object, error) {
	kinds, err := servedKinds(server, resource)
	if err != nil {
		return hubapi.Object{}, err
	}
	if len(kinds) == 0 {
		return hubapi.Object{}, fmt.Errorf("the hub has no kind %q: kubectl api-resources lists those that it has", resource)
	}
	mapping, err := server.client.RESTMapper().RESTMapping(kinds[0].GroupKind())
	if err != nil {
		return hubapi.Object{}, err
	}
	object := hubapi.Object{Group: mapping.Resource.Group, Resource: mapping.Resource.Resource, Name: name}
	if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		object.Namespace = server.namespace
	}
	return object, nil
}

type history struct {
	hubapi.History

	subject string
}

func (h history) Print(w io.Writer) {
	since := h.Since.Local().Format(time.DateTime)
	if len(h.Changes) == 0 {
		fmt.Fprintf(w, "The audit log, which goes back to %s, has no change to the %s.\n", since, humanize.Printable(h.subject))
		return
	}
	lines := [][]string{{"time", "user", "client", "action", "fields"}}
	for _, change := range h.Changes {
		user := change.User
		if change.As != "" {
			user += " as " + change.As
		}
		action := strings.TrimSpace(change.Action + " " + change.Subresource)
		lines = append(lines, []string{change.Time.Local().Format(time.DateTime), user, change.Client, action, strings.Join(change.Fields, ", ")})
	}
	report.Columns(w, lines)
	fmt.Fprintf(w, "The audit log goes back to %s.\n", since)
}
