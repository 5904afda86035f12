package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api/crds"
	"berth.dev/berth/internal/view"
)

func explainCommand() *cobra.Command {
	var prefixes []string
	for _, resource := range crds.Resources() {
		prefixes = append(prefixes, resource.Resource+"/")
	}
	slices.Sort(prefixes)
	cmd := &cobra.Command{
		Use:   "explain KIND/NAME",
		Short: "Say why an object is as it is",
		Long: `Say why an object is as it is, by the same decisions that the controllers make, and
follow its wait to the root. KIND is any that berth serves, as kubectl names it.`,
		Example:           "  berth explain placement/web -n shop",
		ValidArgsFunction: cobra.FixedCompletions(slices.Compact(prefixes), cobra.ShellCompDirectiveNoFileComp|cobra.ShellCompDirectiveNoSpace),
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
		kinds, err := kindsOf(server, resource)
		if err != nil {
			return err
		}
		defer showProgress(cmd.ErrOrStderr(), "reading the hub")()
		explainer := view.Explainer{Client: server.client, Config: server.config}
		explanation, err := explainer.Explain(cmd.Context(), kinds, client.ObjectKey{Namespace: server.namespace, Name: name})
		if apierrors.IsNotFound(err) {
			return errMissing(resource+"/"+name, server.namespace)
		}
		if err != nil {
			return err
		}
		return output.print(cmd, explanation)
	}
	return cmd
}

func parseKindAndName(args []string) (resource, name string, _ error) {
	resource, name, _ = strings.Cut(strings.Join(args, "/"), "/")
	if resource == "" || name == "" || strings.Contains(name, "/") {
		return "", "", errors.New("name one object as KIND/NAME, such as placement/web")
	}
	if len(rest.IsValidPathSegmentName(name)) > 0 {
		// Kinds differ in what else they allow.
		return "", "", checkName(name)
	}
	return resource, name, nil
}

// servedKinds takes any name that kubectl does. Several groups may have a kind of that name.
func servedKinds(server *server, resource string) ([]schema.GroupVersionKind, error) {
	live, err := discovery.NewDiscoveryClientForConfig(server.config)
	if err != nil {
		return nil, err
	}
	cached := memory.NewMemCacheClient(live)
	mapper := restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(cached), cached, nil)
	// An unknown name has no kinds.
	kinds, _ := mapper.KindsFor(schema.ParseGroupResource(strings.ToLower(resource)).WithVersion(""))
	// A migrated Gslb exists in two groups. The current group is preferred, and has the shortest name.
	slices.SortStableFunc(kinds, func(a, b schema.GroupVersionKind) int { return len(a.Group) - len(b.Group) })
	return kinds, nil
}

// kindsOf returns those of the served kinds that are berth's.
func kindsOf(server *server, resource string) ([]schema.GroupVersionKind, error) {
	kinds, err := servedKinds(server, resource)
	if err != nil {
		return nil, err
	}
	isForeign := func(kind schema.GroupVersionKind) bool { return !slices.Contains(view.KindsNamed(kind.Kind), kind) }
	kinds = slices.DeleteFunc(kinds, isForeign)
	if len(kinds) == 0 {
		return nil, fmt.Errorf("cannot explain %q: give a kind that berth serves, such as placement, serverclaim or gslb", resource)
	}
	return kinds, nil
}
