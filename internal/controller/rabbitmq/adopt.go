package rabbitmq

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/rabbitmq/specs"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

// adopted stands in status.applied for the revision under which the former operator did something.
const adopted = "adopted"

// isInherited reports whether the pods' template is still that of RabbitMQ's own operator.
func (f *facts) isInherited() bool {
	return f.set != nil && !specs.MadeByBerth(f.set.Spec.Template.Annotations)
}

// checkBacklog keeps an edit that the former operator refused or never saw from coming to life unasked. It may restart nodes, or remove some.
func (p *pass) checkBacklog(context.Context) (none status.Outcome, _ error) {
	if !p.isInherited() || p.set.Annotations[recordAnnotation] != "" || p.Status.ObservedGeneration == p.Generation || p.Annotations[kube.UpdateAnnotation] != "" {
		return none, nil
	}
	return status.Waiting("EditNotApplied", "the status does not show that the former operator has applied this spec, so berth changes nothing. Check it, replicas too. %s", p.howToAsk("1")), nil
}

// adopt takes over what RabbitMQ's own operator made, with no change that a pod or a client would notice.
func (p *pass) adopt(ctx context.Context) (none status.Outcome, _ error) {
	if p.set == nil {
		return none, nil
	}
	if p.Status.Applied.FeatureFlags == "" && p.isInherited() {
		p.inheritApplied()
		// The status has to be stored before anything that follows can change the template.
		return status.Waiting(reasonApplied, "the StatefulSet %s is being taken over", p.ServerName()), nil
	}
	if _, isOwed := p.Annotations[specs.RebalanceAnnotation]; isOwed {
		p.annotations[specs.RebalanceAnnotation] = ""
	}
	if err := p.ownClaims(ctx); err != nil || len(formerManagers(p.set, p)) == 0 {
		return none, err
	}
	// The StatefulSet comes last, since it shows that the others are still to do.
	for _, child := range []client.Object{
		&corev1.Service{ObjectMeta: p.Meta(p.Name)}, &corev1.Service{ObjectMeta: p.NodesService().ObjectMeta}, &corev1.ConfigMap{ObjectMeta: p.ServerConfig(0).ObjectMeta},
	} {
		err := p.client.Get(ctx, client.ObjectKeyFromObject(child), child)
		if err == nil {
			err = p.takeFields(ctx, child)
		}
		if client.IgnoreNotFound(err) != nil {
			return none, err
		}
	}
	return none, kube.StaleIfGone(p.takeFields(ctx, p.set))
}

// inheritApplied keeps berth from doing to a broker in use what it does to a new one:
// setting the default user's password, and enabling feature flags, which cannot be undone.
func (p *pass) inheritApplied() {
	applied := &p.Status.Applied
	applied.FeatureFlags, applied.DefaultUser = adopted, specs.CredentialsDigest(p.cookie, p.credentials, p.storeID())
	applied.Nodes = *p.set.Spec.Replicas
	if p.Status.ObservedGeneration == p.Generation {
		applied.Plugins = strings.Join(p.Plugins(), ",")
	}
	if _, isOwed := p.Annotations[specs.RebalanceAnnotation]; isOwed {
		applied.Rebalanced = adopted
	}
}

// formerManagers finds the other operator by its having written the owner reference, since its name is only that of its program's file.
func formerManagers(child, owner metav1.Object) sets.Set[string] {
	names := sets.New[string]()
	for _, entry := range child.GetManagedFields() {
		if entry.Operation == metav1.ManagedFieldsOperationUpdate && entry.Manager != kube.FieldOwner && entry.FieldsV1 != nil &&
			strings.Contains(entry.FieldsV1.GetRawString(), `k:{\"uid\":\"`+string(owner.GetUID())) {
			names.Insert(entry.Manager)
		}
	}
	return names
}

// takeFields makes the former operator's fields berth's. Without that, an apply would add to its probes, ports and files, and never remove one.
// Annotations stay nobody's: that operator never removed any, and one may be all that keeps a load balancer private.
func (p *pass) takeFields(ctx context.Context, child client.Object) (err error) {
	managers := formerManagers(child, p)
	if len(managers) == 0 || !metav1.IsControlledBy(child, p) {
		return nil
	}
	taken := child.DeepCopyObject().(client.Object)
	for _, entry := range taken.GetManagedFields() {
		if managers.Has(entry.Manager) && entry.Subresource == "" {
			if err := dropAnnotations(entry.FieldsV1); err != nil {
				return err
			}
		}
	}
	if err := csaupgrade.UpgradeManagedFields(taken, managers, kube.FieldOwner); err != nil {
		return err
	}
	return kube.Patch(ctx, p.client, child, func() { child.SetManagedFields(taken.GetManagedFields()) })
}

func dropAnnotations(fields *metav1.FieldsV1) error {
	var tree map[string]map[string]json.RawMessage
	if err := json.Unmarshal(fields.GetRawBytes(), &tree); err != nil {
		return err
	}
	delete(tree["f:metadata"], "f:annotations")
	content, err := json.Marshal(tree)
	fields.SetRawBytes(content)
	return err
}

// ownClaims is for a StatefulSet whose claims go with it and not with the cluster, as the other operator makes them after its version 2.22.
// berth replaces a StatefulSet when its volumes grow, so they become the cluster's, unless the spec has a policy of its own.
func (p *pass) ownClaims(ctx context.Context) error {
	if override := p.Spec.Override.StatefulSet; override != nil && override.Spec != nil && override.Spec.PersistentVolumeClaimRetentionPolicy != nil {
		return nil
	}
	for _, template := range p.set.Spec.VolumeClaimTemplates {
		for _, claim := range p.claims {
			if _, isNodes := p.Ordinal(template.Name+"-", claim.Name); !isNodes || len(template.OwnerReferences) > 0 {
				continue
			}
			if owner := metav1.GetControllerOf(claim); owner != nil && owner.UID != p.set.UID {
				continue
			}
			err := kube.Patch(ctx, p.client, claim, func() {
				claim.OwnerReferences = slices.DeleteFunc(claim.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == p.set.UID })
				claim.OwnerReferences = append(claim.OwnerReferences, p.ClaimOwner())
			})
			if client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return nil
}

// keepFixed gives the wanted StatefulSet those fields of the stored one that cannot change, and that the spec does not ask to.
func (f *facts) keepFixed(wanted *appsv1.StatefulSet) {
	wanted.Spec.VolumeClaimTemplates = f.set.Spec.VolumeClaimTemplates
	if override := f.Spec.Override.StatefulSet; override == nil || override.Spec == nil || override.Spec.PodManagementPolicy == "" {
		wanted.Spec.PodManagementPolicy = f.set.Spec.PodManagementPolicy
	}
}
