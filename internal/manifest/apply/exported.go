package apply

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"berth.dev/berth/api"
	"berth.dev/berth/api/crds"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/runtime/objectmeta"
)

var (
	serverKind    = metalv1.GroupVersion.WithKind("Server").GroupKind()
	claimKind     = metalv1.GroupVersion.WithKind("ServerClaim").GroupKind()
	placementKind = schema.GroupKind{Group: clusterv1.GroupName, Kind: "Placement"}
	clusterKind   = schema.GroupKind{Group: clusterv1.GroupName, Kind: "ManagedCluster"}
)

// origin is what a document said of the server that it was exported from.
type origin struct {
	uid        types.UID
	generation int64
	deleted    bool
	// claimUID is the one in a Server's claim reference.
	claimUID types.UID
	// retainedClaimUID is the same, but is set only if the export shows that this claim is gone.
	retainedClaimUID types.UID
}

// serverFields are those of metadata that only an API server sets.
var serverFields = []string{
	"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink",
	"deletionTimestamp", "deletionGracePeriodSeconds",
}

// stripOrigin takes out what no other server can use. An old UID would make the claim on a Server seem to be gone.
func (it *item) stripOrigin() {
	it.origin = origin{uid: it.GetUID(), generation: it.GetGeneration(), deleted: it.GetDeletionTimestamp() != nil}
	for _, field := range serverFields {
		unstructured.RemoveNestedField(it.Object, "metadata", field)
	}
	if it.is(serverKind) {
		it.origin.claimUID = types.UID(it.stringAt("spec", "serverClaimRef", "uid"))
		unstructured.RemoveNestedField(it.Object, "spec", "serverClaimRef", "uid")
	}
}

func (it *item) stringAt(fields ...string) string {
	text, _, _ := unstructured.NestedString(it.Object, fields...)
	return text
}

// retainClaimUIDs keeps a claim from inheriting the server that an earlier claim of its name has yet to give back.
func retainClaimUIDs(items map[identity]*item) {
	for _, it := range items {
		if it.origin.claimUID == "" {
			continue
		}
		key := client.ObjectKey{
			Namespace: it.stringAt("spec", "serverClaimRef", "namespace"),
			Name:      it.stringAt("spec", "serverClaimRef", "name"),
		}
		claim := items[identity{kind: claimKind, key: key}]
		if claim != nil && claim.origin.uid != "" && (claim.origin.deleted || claim.origin.uid != it.origin.claimUID) {
			it.origin.retainedClaimUID = it.origin.claimUID
		}
	}
}

// isForeign reports whether the document is of an object of another cluster. stored is this cluster's object of that name, or nil.
func (it *item) isForeign(ctx context.Context, c client.Client, stored *metav1.PartialObjectMetadata) (bool, error) {
	if it.origin.uid != "" {
		return stored == nil || stored.UID != it.origin.uid, nil
	}
	// Some tools that tidy an export remove its UIDs, but not those of its owners.
	for _, reference := range it.GetOwnerReferences() {
		owner, err := findOwner(ctx, c, it.GetNamespace(), reference)
		if err != nil {
			return false, err
		}
		if owner == nil || owner.UID != reference.UID {
			return true, nil
		}
	}
	return false, nil
}

// recreatedKinds lists, by the kind of their controller, the objects that it makes again, and that would bring UIDs and addresses along.
var recreatedKinds = map[string][]string{
	"RabbitmqCluster":    {"StatefulSet", "Service"},
	"PerconaServerMySQL": {"StatefulSet", "Deployment", "Service"},
	"StatefulSet":        {"Pod", "ControllerRevision"},
	"Deployment":         {"ReplicaSet"},
	"ReplicaSet":         {"Pod"},
	"Service":            {"EndpointSlice"},
}

// skipReason is empty for a document that is to be imported.
func (it *item) skipReason() string {
	if it.origin.deleted {
		return "it was being deleted"
	}
	isRootCA := it.GetKind() == "ConfigMap" && it.GetName() == "kube-root-ca.crt"
	isToken := it.is(secretKind) && it.stringAt("type") == string(corev1.SecretTypeServiceAccountToken)
	if isRootCA || isToken {
		return "it is of use only in its own cluster"
	}
	if owner := metav1.GetControllerOf(it); owner != nil && slices.Contains(recreatedKinds[owner.Kind], it.GetKind()) {
		return "the " + owner.Kind + " " + owner.Name + " makes it again"
	}
	return ""
}

func isServed(group string) bool {
	return slices.ContainsFunc(crds.Resources(), func(resource schema.GroupResource) bool { return resource.Group == group })
}

// makePortable removes what would do harm in another cluster. stored is this cluster's object of that name, or nil.
func (it *item) makePortable(stored *metav1.PartialObjectMetadata) {
	isLive := stored != nil && !api.IsImporting(stored)
	for _, finalizers := range api.RetiredFinalizers {
		for _, finalizer := range finalizers {
			controllerutil.RemoveFinalizer(it, finalizer)
		}
	}
	switch kind := it.GroupVersionKind().GroupKind(); {
	case kind.Group == metalv1.GroupVersion.Group:
		it.makeMetalPortable()
	case kind == clusterKind && isLive:
		// These say who is let in and what is placed there, which this hub may have changed since.
		unstructured.RemoveNestedField(it.Object, "spec", "hubAcceptsClient")
		unstructured.RemoveNestedField(it.Object, "spec", "taints")
		unstructured.RemoveNestedField(it.Object, "metadata", "annotations", api.AutomaticTaintAnnotation)
		if stored.Annotations[api.AgentAnnotation] != "" {
			unstructured.RemoveNestedField(it.Object, "metadata", "annotations", api.AgentAnnotation)
		}
	case kind == clusterKind && !api.IsInventoryOnly(it), kind == placementKind && !isLive:
		annotate(it, api.ImportedAnnotation, "true")
	case kind.Group == perconav1.GroupVersion.Group && kind.Kind != "PerconaServerMySQL" && it.origin.uid != "":
		// A backup or restore runs only under the UID in this annotation.
		it.SetAnnotations(objectmeta.Merged(map[string]string{"berth.dev/run-as": string(it.origin.uid)}, it.GetAnnotations()))
	case kind == schema.GroupKind{Kind: "PersistentVolume"}:
		// A volume whose claim seems to be gone is reclaimed.
		unstructured.RemoveNestedField(it.Object, "spec", "claimRef", "uid")
		unstructured.RemoveNestedField(it.Object, "spec", "claimRef", "resourceVersion")
	case kind == schema.GroupKind{Kind: "PersistentVolumeClaim"}:
		// With this, a claim that its volume does not name by UID counts as lost.
		unstructured.RemoveNestedField(it.Object, "metadata", "annotations", "pv.kubernetes.io/bind-completed")
	case kind == schema.GroupKind{Kind: "Service"} && it.stringAt("spec", "clusterIP") != corev1.ClusterIPNone:
		unstructured.RemoveNestedField(it.Object, "spec", "clusterIP")
		unstructured.RemoveNestedField(it.Object, "spec", "clusterIPs")
	}
}

func (it *item) makeMetalPortable() {
	// The other cluster may have carried it out since, and an import is to reset no host.
	if metalv1.OperationOf(it) != metalv1.OperationIgnore {
		unstructured.RemoveNestedField(it.Object, "metadata", "annotations", metalv1.OperationAnnotation)
	}
	// It names a resource version of the other cluster.
	unstructured.RemoveNestedField(it.Object, "metadata", "annotations", "berth.dev/reserving")
	if it.is(serverKind) {
		it.SetOwnerReferences(slices.DeleteFunc(it.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.Kind == "BMC" }))
	}
}
