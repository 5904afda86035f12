package apply

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/manifest"
)

// kinds are those that documents may have.
type kinds struct {
	// served says whether each of the server's kinds is namespaced.
	served  map[schema.GroupVersionKind]bool
	defined map[schema.GroupVersionKind]*definedKind
	// listable has one version of each kind that can be listed and edited.
	listable map[schema.GroupKind]schema.GroupVersionKind
	// aliases are the plurals and short names that kubectl takes for a kind, and that a manifest cannot use.
	aliases map[schema.GroupVersionKind][]string
	schemas *schemas
}

func readKinds(ctx context.Context, config *rest.Config, c client.Client, documents []manifest.Document) (*kinds, error) {
	server, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	_, lists, err := server.ServerGroupsAndResources()
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return nil, err
	}
	k := &kinds{
		served:   map[schema.GroupVersionKind]bool{},
		defined:  map[schema.GroupVersionKind]*definedKind{},
		listable: map[schema.GroupKind]schema.GroupVersionKind{},
		aliases:  map[schema.GroupVersionKind][]string{},
		schemas:  newSchemas(server.OpenAPIV3()),
	}
	for _, list := range lists {
		for _, resource := range list.APIResources {
			if strings.Contains(resource.Name, "/") {
				continue
			}
			kind := schema.FromAPIVersionAndKind(list.GroupVersion, resource.Kind)
			k.served[kind] = resource.Namespaced
			k.aliases[kind] = append([]string{resource.Name}, resource.ShortNames...)
			// A group's preferred version comes first.
			_, known := k.listable[kind.GroupKind()]
			if !known && slices.Contains(resource.Verbs, "list") && slices.Contains(resource.Verbs, "patch") {
				k.listable[kind.GroupKind()] = kind
			}
		}
	}
	k.define(ctx, c, documents)
	return k, nil
}

// define notes the kinds that the batch adds, and those that it both changes and uses.
func (k *kinds) define(ctx context.Context, c client.Client, documents []manifest.Document) {
	used := map[schema.GroupVersionKind]bool{}
	for _, document := range documents {
		used[document.GroupVersionKind()] = true
	}
	for _, document := range documents {
		for kind, defined := range kindsDefinedIn(document.Unstructured) {
			if _, isServed := k.served[kind]; !isServed || used[kind] && defined.differsFromServed(ctx, c, kind) {
				k.defined[kind] = defined
			}
		}
	}
}

// unknownKindError says whether the kind or the apiVersion is wrong, and names the nearest that exist.
func (k *kinds) unknownKindError(document manifest.Document) error {
	wanted := document.GroupVersionKind()
	nearest := k.nearest(wanted)
	field := "kind"
	fix := "berth serves the kinds in docs/api, and another needs its CustomResourceDefinition"
	if len(nearest) > 0 {
		var names []string
		for _, kind := range nearest {
			names = append(names, kind.Kind+" in "+kind.GroupVersion().String())
		}
		slices.Sort(names)
		fix = "did you mean " + strings.Join(names, ", or ") + "?"
		if nearest[0].Kind == wanted.Kind {
			field = "apiVersion"
		}
		if !isNear(wanted.Group, nearest[0].Group) {
			fix += " If not, add its CustomResourceDefinition"
		}
	}
	return document.FieldErrorf(field, "%s has no kind %s on this server: %s", document.GetAPIVersion(), wanted.Kind, fix)
}

func (k *kinds) nearest(wanted schema.GroupVersionKind) (nearest []schema.GroupVersionKind) {
	var least []int
	for _, kind := range slices.AppendSeq(slices.Collect(maps.Keys(k.served)), maps.Keys(k.defined)) {
		typos := manifest.Distance(wanted.Kind, kind.Kind)
		if slices.Contains(k.aliases[kind], strings.ToLower(wanted.Kind)) {
			typos = min(typos, 1)
		} else if !isNear(wanted.Kind, kind.Kind) {
			continue
		}
		if typos > 0 && !isNear(wanted.Group, kind.Group) {
			continue
		}
		distance := []int{typos, manifest.Distance(wanted.Group, kind.Group), min(1, manifest.Distance(wanted.Version, kind.Version))}
		if order := slices.Compare(distance, least); least == nil || order < 0 {
			least = distance
			nearest = []schema.GroupVersionKind{kind}
		} else if order == 0 && !slices.Contains(nearest, kind) {
			nearest = append(nearest, kind)
		}
	}
	slices.SortFunc(nearest, func(a, b schema.GroupVersionKind) int { return cmp.Compare(a.String(), b.String()) })
	return nearest
}

func isNear(word, name string) bool {
	return word == name || manifest.Nearest(word, []string{name}) != ""
}
