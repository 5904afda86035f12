// Package specs builds what a RabbitmqCluster owns, under the names of RabbitMQ's own operator. It does no I/O.
package specs

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/utils/ptr"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// The labels of everything that a cluster owns. NameLabel has the cluster's name.
const (
	NameLabel   = "app.kubernetes.io/name"
	PartOfLabel = "app.kubernetes.io/part-of"
	PartOf      = "rabbitmq"
)

// The annotations that berth keeps on a cluster.
const (
	VersionAnnotation       = "rabbitmq.com/version"
	ErlangVersionAnnotation = "rabbitmq.com/erlang-version"
	BeforeZeroAnnotation    = "rabbitmq.com/before-zero-replicas-configured"
)

// The annotations that others put on a cluster.
const (
	// AllowVersionAnnotation lets the nodes go to the version that it has, whatever they run.
	AllowVersionAnnotation = "berth.dev/allow-version"
	// RebalanceAnnotation is left by RabbitMQ's own operator if it is stopped during a rollout.
	RebalanceAnnotation = "rabbitmq.com/queueRebalanceNeededAt"
)

var uninherited = []string{VersionAnnotation, ErlangVersionAnnotation, BeforeZeroAnnotation, kube.UpdateAnnotation, AllowVersionAnnotation, RebalanceAnnotation}

// Broker is a cluster as its objects are built from it.
type Broker struct {
	*rabbitmqv1.RabbitmqCluster

	// Version is that of RabbitMQ in its image, if that is known.
	Version string
}

// ServerName is that of the StatefulSet, its service account and its disruption budget.
func (b Broker) ServerName() string { return b.Name + "-server" }

// PodName is that of one node's pod.
func (b Broker) PodName(ordinal int32) string {
	return b.ServerName() + "-" + strconv.Itoa(int(ordinal))
}

// Ordinal undoes PodName, after a prefix such as that of a volume claim.
func (b Broker) Ordinal(prefix, name string) (ordinal int32, ok bool) {
	digits, found := strings.CutPrefix(name, prefix+b.ServerName()+"-")
	number, err := strconv.ParseUint(digits, 10, 31)
	return int32(number), found && err == nil
}

// CookieName is that of the Secret with which the nodes know each other.
func (b Broker) CookieName() string { return b.Name + "-erlang-cookie" }

// SecretName is that of the Secret with the default user.
func (b Broker) SecretName() string {
	if external := b.Spec.SecretBackend.ExternalSecret.Name; external != "" {
		return external
	}
	return b.Name + "-default-user"
}

func (b Broker) nodesName() string { return b.Name + "-nodes" }

// Replicas is how many nodes the spec asks for.
func (b Broker) Replicas() int32 {
	if set := b.Spec.Override.StatefulSet; set != nil && set.Spec != nil && set.Spec.Replicas != nil {
		return *set.Spec.Replicas
	}
	return ptr.Deref(b.Spec.Replicas, 1)
}

// Selector picks the cluster's pods and volume claims.
func (b Broker) Selector() map[string]string { return map[string]string{NameLabel: b.Name} }

func (b Broker) ownLabels() map[string]string {
	return map[string]string{NameLabel: b.Name, "app.kubernetes.io/component": "rabbitmq", PartOfLabel: PartOf}
}

// Inherit gives a child the cluster's labels and annotations, but for those of Kubernetes and of berth's own.
func (b Broker) Inherit(child metav1.Object) {
	inherited := maps.Clone(b.Labels)
	maps.DeleteFunc(inherited, func(key, _ string) bool { return strings.HasPrefix(key, "app.kubernetes.io") })
	objectmeta.MergeLabels(child, objectmeta.Merged(inherited, b.ownLabels()))
	objectmeta.InheritAnnotations(child, b, func(key string) bool {
		return !strings.Contains(key, "kubernetes.io") && !strings.Contains(key, "k8s.io") && !slices.Contains(uninherited, key)
	})
}

// Meta begins a child.
func (b Broker) Meta(name string) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{Namespace: b.Namespace, Name: name}
	b.Inherit(&meta)
	return meta
}

// addMetadata cannot replace the labels by which berth finds the object.
func (b Broker) addMetadata(meta *metav1.ObjectMeta, added *rabbitmqv1.Metadata) {
	if added != nil {
		meta.Labels, meta.Annotations = objectmeta.Merged(meta.Labels, added.Labels, b.ownLabels()), objectmeta.Merged(meta.Annotations, added.Annotations)
	}
}

// overlay is a strategic merge, which joins lists such as containers by name.
func overlay[T any](base T, patch *T) (merged T, _ error) {
	if patch == nil {
		return base, nil
	}
	original, err := json.Marshal(base)
	if err != nil {
		return merged, err
	}
	changes, err := json.Marshal(patch)
	if err != nil {
		return merged, err
	}
	content, err := strategicpatch.StrategicMergePatch(original, changes, base)
	if err != nil {
		return merged, err
	}
	return merged, json.Unmarshal(content, &merged)
}

// ServiceAccount is the pods'.
func (b Broker) ServiceAccount() *corev1.ServiceAccount {
	return &corev1.ServiceAccount{ObjectMeta: b.Meta(b.ServerName())}
}

// PeerDiscovery is what nodes before 4.1 need to find each other.
func (b Broker) PeerDiscovery() (*rbacv1.Role, *rbacv1.RoleBinding) {
	role := &rbacv1.Role{ObjectMeta: b.Meta(b.Name + "-peer-discovery"), Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"endpoints"}, Verbs: []string{"get"}},
		{APIGroups: []string{""}, Resources: []string{"events"}, Verbs: []string{"create"}},
	}}
	return role, &rbacv1.RoleBinding{
		ObjectMeta: b.Meta(b.ServerName()),
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: role.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: b.ServerName(), Namespace: b.Namespace}},
	}
}

// Budget lets a drain of nodes take one pod at a time.
func (b Broker) Budget() *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{ObjectMeta: b.Meta(b.ServerName()), Spec: policyv1.PodDisruptionBudgetSpec{
		MaxUnavailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: b.Selector()},
	}}
}
