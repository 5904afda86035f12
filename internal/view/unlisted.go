package view

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/runtime/status"
)

// purposes says what the kinds are for that have no table, or not every object in theirs.
var purposes = map[string]string{
	"AddOnPlacementScore":            "it has scores of its namespace's cluster, for the Placements that name it",
	"AppliedManifestWork":            "it is the agent's list of what one work has brought to this cluster",
	"BMCSecret":                      "it has the login for the BMCs and Servers that name it",
	"ClusterClaim":                   "the agent copies it to this cluster's ManagedCluster",
	"ClusterProfile":                 "it mirrors the ManagedCluster of its name",
	"ClusterWorkloadResourceMapping": "it tells ServiceBindings where the containers of a kind are",
	"DNSEndpoint":                    "it has records for external-dns, or mirrors a Gslb's answers",
	"HubRestore":                     "it records that the hub came from a snapshot; berth snapshot diff shows what is still held",
	"ManagedClusterSet":              "it is a default set, which no namespace has bound",
	"ManagedClusterSetBinding":       "Placements in its namespace may use the set of its name",
	"PlacementDecision":              "it lists clusters that its Placement has chosen",
	"RolloutRecord":                  "it has the last good template and the halts of the ManifestWorkReplicaSet of its name",
	"ServerBootConfiguration":        "it has the image that its claim's server boots",
	"SiteReport":                     "it is what its cluster's agent tells of that site's DNS",
}

// findAny tries the kinds in order, and returns nil if none of them has an object of that name.
func findAny(
	ctx context.Context, reader client.Reader, kinds []schema.GroupVersionKind, key client.ObjectKey,
) (*unstructured.Unstructured, error) {
	for _, kind := range kinds {
		object := &unstructured.Unstructured{}
		object.SetGroupVersionKind(kind)
		err := reader.Get(ctx, key, object)
		if err == nil {
			return object, nil
		}
		if !apierrors.IsNotFound(err) && !meta.IsNoMatchError(err) {
			return nil, err
		}
	}
	return nil, nil
}

// unlistedRow explains an object that no table has, by its purpose, its owner and any condition that is not True.
// Nothing else of it is shown, since it may hold a password.
func unlistedRow(ctx context.Context, reader client.Reader, kinds []schema.GroupVersionKind, ref report.Ref) (report.Row, bool, error) {
	object, err := findAny(ctx, reader, kinds, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name})
	if err != nil || object == nil {
		return report.Row{}, false, err
	}
	purpose, isKnown := purposes[ref.Kind]
	if !isKnown {
		// Its kind has a table, which the user may not read, or which was read before the object was created.
		return report.Row{Outcome: storedOutcome(object)}, true, nil
	}
	row := report.Row{Outcome: status.Ready("Stored", "%s", purpose)}
	if owner := metav1.GetControllerOf(object); owner != nil {
		row.Message += fmt.Sprintf("; it belongs to the %s %s", owner.Kind, owner.Name)
	}
	conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
	for _, entry := range conditions {
		condition, _ := entry.(map[string]any)
		// For ClusterSetEmpty, False is the good state.
		if condition["status"] != string(metav1.ConditionTrue) && condition["type"] != "ClusterSetEmpty" {
			row.Outcome = status.Waiting(fmt.Sprint(condition["reason"]), "%v", condition["message"])
		}
	}
	if ref.Kind == "ClusterProfile" {
		row.WaitsFor("ManagedCluster", "", ref.Name)
	}
	return row, true, nil
}

func storedOutcome(object *unstructured.Unstructured) status.Outcome {
	var typed struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	if runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed) != nil {
		return status.NotReconciled
	}
	return status.ConditionsOf(object, &typed.Status.Conditions).Outcome()
}

// podRow explains a Pod. Many waits end at one, or at its volume.
func podRow(ctx context.Context, reader client.Reader, ref report.Ref) (report.Row, bool, error) {
	pod, err := kube.Find[corev1.Pod](ctx, reader, ref.Namespace, ref.Name)
	if err != nil || pod == nil {
		return report.Row{}, false, err
	}
	row := report.Row{Outcome: cmp.Or(kube.PodOutcome(pod), status.Ready("Ready", ""))}
	for _, volume := range pod.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil {
			row.WaitsFor("PersistentVolumeClaim", ref.Namespace, claim.ClaimName)
		}
	}
	return row, true, nil
}

func volumeClaimRow(ctx context.Context, reader client.Reader, ref report.Ref) (report.Row, bool, error) {
	claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, reader, ref.Namespace, ref.Name)
	if err != nil || claim == nil {
		return report.Row{}, false, err
	}
	var row report.Row
	class := ptr.Deref(claim.Spec.StorageClassName, "")
	switch {
	case claim.Status.Phase == corev1.ClaimBound:
		row.Outcome = status.Ready("Ready", "")
	case class == "":
		row.Outcome = status.Waiting("NoVolume", "it has no volume and no storage class: name one, or give the cluster a default")
	default:
		row.Outcome = status.Waiting("NoVolume", "it has no volume: see that the storage class %s exists, and that its provisioner runs", class)
	}
	return row, true, nil
}
