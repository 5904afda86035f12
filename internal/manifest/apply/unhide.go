package apply

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/internal/runtime/status"
)

// watchLag lets the controllers see one wave's objects before the next. Nothing is lost if they do not.
const watchLag = 200 * time.Millisecond

var (
	endpointKind   = metalv1.GroupVersion.WithKind("Endpoint").GroupKind()
	bmcKind        = metalv1.GroupVersion.WithKind("BMC").GroupKind()
	replicaSetKind = schema.GroupKind{Group: workv1alpha1.GroupName, Kind: "ManifestWorkReplicaSet"}

	// unhideWaves unhides each kind after those that it chooses from, or would make anew. Other kinds come first.
	unhideWaves = map[string]int{
		"Server":                 1,
		"Placement":              2,
		"ServerClaim":            2,
		"BMC":                    2,
		"PerconaServerMySQL":     2,
		"ManifestWorkReplicaSet": 3,
		"Endpoint":               3,
		"SuperStream":            3,
	}
)

// unhide hands the batch's objects to the controllers, with those of earlier imports that waited for them.
func unhide(ctx context.Context, c client.Client, kinds *kinds, items []*item, notes *notes) error {
	objects, err := kinds.listMarked(ctx, c, client.MatchingLabels{api.ImportingLabel: importWaiting}, isServed)
	if err != nil {
		return err
	}
	byWave := map[int][]*unstructured.Unstructured{}
	for _, object := range withItems(objects, items) {
		wave := unhideWaves[object.GetKind()]
		byWave[wave] = append(byWave[wave], object)
	}
	for i, wave := range slices.Sorted(maps.Keys(byWave)) {
		if i > 0 {
			time.Sleep(watchLag)
		}
		u := newUnhider(ctx, c)
		err := kube.ForEach(ctx, byWave[wave], func(ctx context.Context, object *unstructured.Unstructured) error {
			var note string
			err := update(ctx, c, object, func() (err error) {
				note, err = u.decide(object)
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

// unhider reads what a wave's objects depend on, and only if they do.
type unhider struct {
	// withServers names the BMCs that have a Server.
	withServers func() (sets.Set[string], error)
	// visible names the BMCs that the controllers see.
	visible    func() (sets.Set[string], error)
	findRecord func(set client.Object) (*berthv1.RolloutRecord, error)
}

func newUnhider(ctx context.Context, c client.Client) unhider {
	return unhider{
		withServers: sync.OnceValues(func() (sets.Set[string], error) {
			var list metalv1.ServerList
			names := sets.New[string]()
			err := c.List(ctx, &list)
			for _, server := range list.Items {
				if server.Spec.BMCRef != nil {
					names.Insert(server.Spec.BMCRef.Name)
				}
			}
			return names, err
		}),
		visible: sync.OnceValues(func() (sets.Set[string], error) {
			var list metalv1.BMCList
			names := sets.New[string]()
			err := c.List(ctx, &list, client.MatchingLabelsSelector{Selector: kube.NotImporting})
			for _, bmc := range list.Items {
				names.Insert(bmc.Name)
			}
			return names, err
		}),
		findRecord: func(set client.Object) (*berthv1.RolloutRecord, error) {
			return kube.Find[berthv1.RolloutRecord](ctx, c, set.GetNamespace(), set.GetName())
		},
	}
}

// decide unhides the object, or marks it with why it stays hidden, which it returns.
func (u unhider) decide(object *unstructured.Unstructured) (note string, err error) {
	if !api.IsImporting(object) {
		return "", nil
	}
	reason, err := u.reasonToHide(object)
	if err != nil {
		return "", err
	}
	unmark(object, api.ImportingLabel)
	if reason == "" {
		return suspendRelease(object)
	}
	command := "kubectl label " + strings.ToLower(object.GetKind()) + " " + object.GetName()
	if object.GetNamespace() != "" {
		command += " -n " + object.GetNamespace()
	}
	note = fmt.Sprintf("%s, so berth leaves it alone. To go on all the same: %s %s-", reason, command, api.ImportingLabel)
	objectmeta.MergeLabels(object, map[string]string{api.ImportingLabel: importWaiting})
	annotate(object, api.ImportingLabel, note)
	return note, nil
}

// reasonToHide is empty for an object that the controllers may see. Hiding keeps berth from discovering hosts anew,
// and so from handing out one that a claim has. It also keeps a halted rollout from going on.
func (u unhider) reasonToHide(object *unstructured.Unstructured) (string, error) {
	switch object.GroupVersionKind().GroupKind() {
	case bmcKind:
		return u.reasonToHideBMC(object)
	case endpointKind:
		return u.reasonToHideEndpoint(object)
	case replicaSetKind:
		return u.reasonToHideReplicaSet(object)
	}
	return "", nil
}

func (u unhider) reasonToHideBMC(object *unstructured.Unstructured) (string, error) {
	names, err := u.withServers()
	if err != nil || names.Has(object.GetName()) {
		return "", err
	}
	return "its hosts would pass for free until their Servers are imported", nil
}

func (u unhider) reasonToHideEndpoint(object *unstructured.Unstructured) (string, error) {
	var endpoint metalv1.Endpoint
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &endpoint); err != nil {
		return "", err
	}
	if status.ConditionsOf(object, &endpoint.Status.Conditions).Outcome().Reason == "NoBMCPrefix" {
		return "", nil
	}
	names, err := u.visible()
	if err != nil || names.Has(object.GetName()) {
		return "", err
	}
	return "if it is a BMC's, its hosts would pass for free until that BMC and its Servers are imported", nil
}

func (u unhider) reasonToHideReplicaSet(object *unstructured.Unstructured) (string, error) {
	var set workv1alpha1.ManifestWorkReplicaSet
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &set); err != nil {
		return "", err
	}
	if !meta.IsStatusConditionTrue(set.Status.Conditions, api.ConditionHalted) {
		return "", nil
	}
	record, err := u.findRecord(object)
	if err != nil {
		return "", err
	}
	if record == nil || api.IsImporting(record) {
		return "its halted rollout could go on until its RolloutRecord is imported", nil
	}
	return "", nil
}

// suspendRelease keeps a Server that was leaving its claim from being shut down and erased.
// It cannot be hidden instead, since its BMC would then create a second Server for the host.
func suspendRelease(object *unstructured.Unstructured) (note string, err error) {
	if object.GroupVersionKind().GroupKind() != serverKind || api.IsInventoryOnly(object) {
		return "", nil
	}
	var server metalv1.Server
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &server); err != nil {
		return "", err
	}
	if !isBeingReleased(&server) {
		return "", nil
	}
	annotate(object, metalv1.OperationAnnotation, string(metalv1.OperationIgnore))
	return fmt.Sprintf("it was being released, so berth ignores it. To go on, which may shut it down and erase it: "+
		"kubectl annotate server %s %s-", server.Name, metalv1.OperationAnnotation), nil
}

func isBeingReleased(server *metalv1.Server) bool {
	ref := server.Spec.ServerClaimRef
	// No controller here has seen the Server, so its reference has a UID only if that claim is gone.
	lostClaim := server.Status.State == metalv1.ServerReserved && (ref == nil || ref.UID != "")
	awaitsErase := ref == nil && !server.IsParked() && meta.IsStatusConditionFalse(server.Status.Conditions, "DrivesErased")
	return lostClaim || awaitsErase || server.Status.State == metalv1.ServerErasing
}
