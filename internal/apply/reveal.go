package apply

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/kube"
)

// watchLag lets the controllers see one turn's objects before the next. Nothing is lost if they do not.
const watchLag = 200 * time.Millisecond

var (
	placementKind = schema.GroupKind{Group: clusterv1.GroupName, Kind: "Placement"}
	bmcKind       = metalv1.GroupVersion.WithKind("BMC").GroupKind()

	// turns reveals each kind after those that it chooses from, or would make anew. Other kinds come first.
	turns = map[string]int{
		"Server":    1,
		"Placement": 2, "ServerClaim": 2, "BMC": 2, "PerconaServerMySQL": 2,
		"ManifestWorkReplicaSet": 3, "Endpoint": 3, "SuperStream": 3,
	}
)

// reveal hands the batch's objects to the controllers, with those of earlier imports that waited for them.
func reveal(ctx context.Context, c client.Client, kinds *kinds, items []*item, notes *notes) error {
	objects, err := kinds.listMarked(ctx, c, client.MatchingLabels{api.ImportingLabel: waiting}, isServed)
	if err != nil {
		return err
	}
	byTurn := map[int][]*unstructured.Unstructured{}
	for _, object := range withItems(objects, items) {
		byTurn[turns[object.GetKind()]] = append(byTurn[turns[object.GetKind()]], object)
	}
	for i, turn := range slices.Sorted(maps.Keys(byTurn)) {
		if i > 0 {
			time.Sleep(watchLag)
		}
		r := newRevealer(ctx, c)
		err := inParallel(ctx, byTurn[turn], func(ctx context.Context, object *unstructured.Unstructured) error {
			var note string
			err := update(ctx, c, object, func() (err error) {
				note, err = r.decide(object)
				return err
			})
			if err == nil {
				notes.add(object, note)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// revealer reads what a turn's objects depend on, once and only if they do.
type revealer struct {
	fleet  func() (fleet, error)
	served func() (sets.Set[string], error)
}

// fleet has the objects that the scheduler can see.
type fleet struct {
	clusters, boundNamespaces sets.Set[string]
	decisions                 map[client.ObjectKey]*clusterv1beta1.PlacementDecision
}

func newRevealer(ctx context.Context, c client.Client) revealer {
	visible := client.MatchingLabelsSelector{Selector: kube.NotImporting}
	return revealer{
		fleet: sync.OnceValues(func() (fleet, error) { return readFleet(ctx, c, visible) }),
		served: sync.OnceValues(func() (sets.Set[string], error) {
			var list metalv1.ServerList
			names, err := sets.New[string](), c.List(ctx, &list)
			for _, server := range list.Items {
				if server.Spec.BMCRef != nil {
					names.Insert(server.Spec.BMCRef.Name)
				}
			}
			return names, err
		}),
	}
}

func readFleet(ctx context.Context, c client.Client, visible client.ListOption) (fleet, error) {
	var (
		clusters    clusterv1.ManagedClusterList
		clusterSets clusterv1beta2.ManagedClusterSetList
		bindings    clusterv1beta2.ManagedClusterSetBindingList
		decisions   clusterv1beta1.PlacementDecisionList
	)
	err := errors.Join(c.List(ctx, &clusters, visible), c.List(ctx, &clusterSets, visible), c.List(ctx, &bindings, visible), c.List(ctx, &decisions, visible))
	f := fleet{sets.New[string](), sets.New[string](), map[client.ObjectKey]*clusterv1beta1.PlacementDecision{}}
	for _, cluster := range clusters.Items {
		f.clusters.Insert(cluster.Name)
	}
	for _, binding := range bindings.Items {
		// The hub makes two sets by itself, but perhaps has not started yet.
		if binding.Name == "default" || binding.Name == "global" ||
			slices.ContainsFunc(clusterSets.Items, func(set clusterv1beta2.ManagedClusterSet) bool { return set.Name == binding.Name }) {
			f.boundNamespaces.Insert(binding.Namespace)
		}
	}
	for _, decision := range kube.Pointers(decisions.Items) {
		f.decisions[client.ObjectKeyFromObject(decision)] = decision
	}
	return f, err
}

// decide reveals the object, or marks it with why it stays hidden, which it returns.
func (r revealer) decide(object *unstructured.Unstructured) (note string, _ error) {
	if !api.IsImporting(object) {
		return "", nil
	}
	reason, err := r.whyHide(object)
	if err != nil {
		return "", err
	}
	if unmark(object, api.ImportingLabel); reason == "" {
		return suspendRelease(object)
	}
	command := "kubectl label " + strings.ToLower(object.GetKind()) + " " + object.GetName()
	if object.GetNamespace() != "" {
		command += " -n " + object.GetNamespace()
	}
	note = fmt.Sprintf("%s, so berth leaves it alone. To go on all the same: %s %s-", reason, command, api.ImportingLabel)
	kube.MergeLabels(object, map[string]string{api.ImportingLabel: waiting})
	object.SetAnnotations(kube.Merged(object.GetAnnotations(), map[string]string{api.ImportingLabel: note}))
	return note, nil
}

func (r revealer) whyHide(object *unstructured.Unstructured) (string, error) {
	from := runtime.DefaultUnstructuredConverter.FromUnstructured
	switch object.GroupVersionKind().GroupKind() {
	case placementKind:
		var placement clusterv1beta1.Placement
		if err := from(object.Object, &placement); err != nil || placement.Status.NumberOfSelectedClusters == 0 {
			return "", err
		}
		f, err := r.fleet()
		if missing := f.lackOf(&placement); missing != "" {
			return "it would lose its clusters until " + missing + " is imported", err
		}
		return "", err
	case bmcKind:
		var bmc metalv1.BMC
		if err := from(object.Object, &bmc); err != nil || bmc.Status.State != "Enabled" {
			return "", err
		}
		if served, err := r.served(); !served.Has(bmc.Name) {
			return "its hosts would pass for free until their Servers are imported", err
		}
	}
	return "", nil
}

// lackOf names something that a Placement's decisions rest on, and that is not there.
func (f fleet) lackOf(placement *clusterv1beta1.Placement) string {
	for _, group := range placement.Status.DecisionGroups {
		for _, name := range group.Decisions {
			decision := f.decisions[client.ObjectKey{Namespace: placement.Namespace, Name: name}]
			if decision == nil {
				return "the PlacementDecision " + name
			}
			for _, cluster := range decision.Status.Decisions {
				if !f.clusters.Has(cluster.ClusterName) {
					return "the ManagedCluster " + cluster.ClusterName
				}
			}
		}
	}
	if !f.boundNamespaces.Has(placement.Namespace) {
		return "its ManagedClusterSet, with the binding,"
	}
	return ""
}

// suspendRelease keeps a Server that was leaving its claim from being shut down and erased. Hiding it would let its BMC make a twin.
func suspendRelease(object *unstructured.Unstructured) (note string, _ error) {
	var server metalv1.Server
	if object.GroupVersionKind().GroupKind() != serverKind || api.IsInventoryOnly(object) {
		return "", nil
	} else if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &server); err != nil {
		return "", err
	}
	// No controller here has seen it, so its reference has a UID only if that claim is gone.
	ref, state := server.Spec.ServerClaimRef, server.Status.State
	if isLeaving := state == "Erasing" || state == metalv1.ServerReserved && (ref == nil || ref.UID != ""); !isLeaving {
		return "", nil
	}
	object.SetAnnotations(kube.Merged(object.GetAnnotations(), map[string]string{metalv1.OperationAnnotation: string(metalv1.OperationIgnore)}))
	return fmt.Sprintf("it was being released, so berth ignores it. To go on, which may shut it down and erase it: kubectl annotate server %s %s-", server.Name, metalv1.OperationAnnotation), nil
}
