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
	"k8s.io/apimachinery/pkg/runtime/schema"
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

func readRaw(ctx context.Context, reader client.Reader, kind schema.GroupVersionKind, key client.ObjectKey) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	return object, reader.Get(ctx, key, object)
}

// unlisted explains a plain record by its purpose, its owner and any condition that is False. Nothing else of it is shown.
func unlisted(ctx context.Context, reader client.Reader, kinds []schema.GroupVersionKind, ref report.Ref) (row report.Row, exists bool, _ error) {
	for _, kind := range kinds {
		object, err := readRaw(ctx, reader, kind, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name})
		switch {
		case meta.IsNoMatchError(err) || apierrors.IsNotFound(err):
			continue
		case err != nil:
			return row, false, err
		case purposes[ref.Kind] == "":
			// It is newer than its table.
			return report.Row{Outcome: status.Unseen}, true, nil
		}
		row.Outcome = status.Ready("Stored", "%s", purposes[ref.Kind])
		if owner := metav1.GetControllerOf(object); owner != nil {
			row.Message += fmt.Sprintf("; it belongs to the %s %s", owner.Kind, owner.Name)
		}
		conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
		for _, entry := range conditions {
			if c, _ := entry.(map[string]any); c["status"] != string(metav1.ConditionTrue) && c["type"] != "ClusterSetEmpty" {
				row.Outcome = status.Waiting(fmt.Sprint(c["reason"]), "%v", c["message"])
			}
		}
		if ref.Kind == "ClusterProfile" {
			row.Causes = []report.Ref{{Kind: "ManagedCluster", Name: ref.Name}}
		}
		return row, true, nil
	}
	return row, false, nil
}

// podOrClaim explains the objects of Kubernetes at which many waits end.
func podOrClaim(ctx context.Context, reader client.Reader, ref report.Ref) (row report.Row, exists bool, _ error) {
	row.Outcome = status.Ready("Ready", "")
	if ref.Kind == "Pod" {
		pod, err := kube.Find[corev1.Pod](ctx, reader, ref.Namespace, ref.Name)
		if pod == nil {
			return row, false, err
		}
		for _, volume := range pod.Spec.Volumes {
			if claim := volume.PersistentVolumeClaim; claim != nil {
				row.Causes = append(row.Causes, report.Ref{Kind: "PersistentVolumeClaim", Namespace: ref.Namespace, Name: claim.ClaimName})
			}
		}
		row.Outcome = cmp.Or(kube.PodOutcome(pod), row.Outcome)
		return row, true, nil
	}
	claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, reader, ref.Namespace, ref.Name)
	switch {
	case claim == nil || claim.Status.Phase == corev1.ClaimBound:
	case claim.Spec.StorageClassName == nil || *claim.Spec.StorageClassName == "":
		row.Outcome = status.Waiting("NoVolume", "it has no volume and no storage class: name one, or give the cluster a default")
	default:
		row.Outcome = status.Waiting("NoVolume", "it has no volume: see that the storage class %s exists, and that its provisioner runs", *claim.Spec.StorageClassName)
	}
	return row, claim != nil, err
}
