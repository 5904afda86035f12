// Package specs builds what a PerconaServerMySQL owns, under the names of Percona's operator. It does no I/O.
package specs

import (
	"cmp"
	"strconv"
	"strings"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// The labels of a cluster's objects. InstanceLabel has the cluster's name.
const (
	InstanceLabel = "app.kubernetes.io/instance"
	PartOfLabel   = "app.kubernetes.io/part-of"
	PartOf        = "percona-server"
	PrimaryLabel  = "mysql.percona.com/primary"
	// MadeLabel tells berth's objects from those of Percona's operator, which have all the other labels too.
	MadeLabel = "berth.dev/made-by"
	madeBy    = "berth"
)

// GenerationAnnotation on a StatefulSet has the generation of the cluster that it was last written for.
const GenerationAnnotation = "berth.dev/cluster-generation"

// Part is a set of pods. It is also the name of their main container.
type Part string

// The parts.
const (
	MySQL   Part = "mysql"
	HAProxy Part = "haproxy"
	Router  Part = "router"

	imageCheck Part = "image-check"
)

// Cluster is one as its objects are built from it.
type Cluster struct{ *perconav1.PerconaServerMySQL }

// IsMadeByBerth reports whether berth may change or delete an object that outlives its cluster.
func IsMadeByBerth(object metav1.Object) bool { return object.GetLabels()[MadeLabel] == madeBy }

// NameOf is that of a part's StatefulSet, Service, ConfigMap and disruption budget.
func (c Cluster) NameOf(part Part) string { return c.Name + "-" + string(part) }

// PodName is that of one member's pod.
func (c Cluster) PodName(ordinal int) string { return c.NameOf(MySQL) + "-" + strconv.Itoa(ordinal) }

// Ordinal undoes PodName, after a prefix such as ClaimPrefix.
func (c Cluster) Ordinal(prefix, name string) (ordinal int, ok bool) {
	digits, found := strings.CutPrefix(name, prefix+c.NameOf(MySQL)+"-")
	number, err := strconv.ParseUint(digits, 10, 16)
	return int(number), found && err == nil
}

// KeyName is that of the Secret with which berth and the members know each other.
func (c Cluster) KeyName() string { return c.Name + "-mysql-control" }

// RecordName is that of the ConfigMap with the term.
func (c Cluster) RecordName() string { return c.Name + "-mysql-state" }

// PasswordsName is that of the Secret with the system users' passwords.
func (c Cluster) PasswordsName() string { return cmp.Or(c.Spec.SecretsName, c.Name+"-secrets") }

// AppliedPasswordsName is that of the copy which has them as the servers do.
func (c Cluster) AppliedPasswordsName() string { return "internal-" + c.Name }

// TLSName is that of the Secret with the servers' certificate.
func (c Cluster) TLSName() string { return cmp.Or(c.Spec.SSLSecretName, c.Name+"-ssl") }

// AuthorityName is that of the Secret that signs it.
func (c Cluster) AuthorityName() string { return c.Name + "-ca-cert" }

// IsGroup reports whether the members use Group Replication.
func (c Cluster) IsGroup() bool { return c.Spec.MySQL.ClusterType != perconav1.Async }

// Proxy is the part that clients connect to, if there is one.
func (c Cluster) Proxy() Part {
	switch proxy := c.Spec.Proxy; {
	case proxy.HAProxy != nil && proxy.HAProxy.Enabled:
		return HAProxy
	case proxy.Router != nil && proxy.Router.Enabled:
		return Router
	}
	return ""
}

// Members picks all of the cluster's objects.
func (c Cluster) Members() map[string]string {
	return map[string]string{InstanceLabel: c.Name, PartOfLabel: PartOf}
}

// Selector picks a part's pods.
func (c Cluster) Selector(part Part) map[string]string {
	component := "proxy"
	if part == MySQL || part == imageCheck {
		component = "database"
	}
	return objectmeta.Merged(c.Members(), map[string]string{
		"app.kubernetes.io/name": string(part), "app.kubernetes.io/component": component, "app.kubernetes.io/managed-by": "percona-server-mysql-operator",
	})
}

// Meta begins an object. What the user adds cannot replace the labels by which berth finds it.
func (c Cluster) Meta(name string, part Part, added ...perconav1.Metadata) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{Namespace: c.Namespace, Name: name, Annotations: map[string]string{}}
	if c.Spec.Metadata != nil {
		added = append([]perconav1.Metadata{*c.Spec.Metadata}, added...)
	}
	for _, one := range added {
		meta.Labels, meta.Annotations = objectmeta.Merged(meta.Labels, one.Labels), objectmeta.Merged(meta.Annotations, one.Annotations)
	}
	meta.Labels = objectmeta.Merged(meta.Labels, c.Selector(part), map[string]string{MadeLabel: madeBy})
	delete(meta.Labels, PrimaryLabel)
	return meta
}

// Budget lets one of a part's pods be evicted at a time, unless the spec says otherwise.
func (c Cluster) Budget(part Part, asked *perconav1.DisruptionBudget) *policyv1.PodDisruptionBudget {
	spec := policyv1.PodDisruptionBudgetSpec{MaxUnavailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: c.Selector(part)}}
	if asked != nil && (asked.MinAvailable != nil || asked.MaxUnavailable != nil) {
		spec.MinAvailable, spec.MaxUnavailable = asked.MinAvailable, asked.MaxUnavailable
	}
	return &policyv1.PodDisruptionBudget{ObjectMeta: c.Meta(c.NameOf(part), part), Spec: spec}
}
