package adopt

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/api/crds"
	externaldnsv1 "berth.dev/berth/api/externaldns/v1alpha1"
	"berth.dev/berth/internal/manifest/apply"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
)

const crdKind = "CustomResourceDefinition"

// sharedGroup belongs to external-dns, which berth does not replace.
var sharedGroup = externaldnsv1.GroupVersion.Group

type (
	crd        = apiextensionsv1.CustomResourceDefinition
	crdVersion = apiextensionsv1.CustomResourceDefinitionVersion
)

// existingCRD is a CRD that the cluster has and berth needs.
type existingCRD struct {
	// stored is the cluster's CRD, and wanted is berth's.
	stored, wanted *crd
	objects        []*unstructured.Unstructured
	// foreign is true until berth has finished taking it over.
	foreign bool
}

func (p *preflight) readCRDs(ctx context.Context) error {
	ours, err := crds.All()
	if err != nil {
		return err
	}
	var list apiextensionsv1.CustomResourceDefinitionList
	if err := p.cluster.Client.List(ctx, &list); err != nil {
		return err
	}
	all := slices.DeleteFunc(kube.Pointers(list.Items), func(stored *crd) bool { return !slices.Contains(p.plan.Groups, stored.Spec.Group) })
	for _, stored := range all {
		if stored.Spec.Group == sharedGroup && !isInOperatorRelease(stored, all) {
			p.shared = stored
			continue
		}
		objects, err := p.list(ctx, readableKind(stored))
		i := slices.IndexFunc(ours, func(wanted *crd) bool { return wanted.Name == stored.Name })
		switch {
		case i < 0 && len(objects) > 0:
			p.warn("berth does not serve %s. Nothing will act on %s, or remove a finalizer there", stored.Name, humanize.List(namesOf(objects)))
		case i < 0:
		case err != nil && hasConversionWebhook(stored):
			p.refuse("the objects of %s cannot be read without the old operator's conversion webhook: %v. Start that operator, "+
				"store them anew with kubectl get %[1]s -A -o json | kubectl replace -f -, and stop it again", stored.Name, err)
		case err != nil:
			return fmt.Errorf("read the objects of %s: %w", stored.Name, err)
		case stored.DeletionTimestamp != nil:
			p.refuse("the CRD %s is being deleted, and its objects with it, which nothing can stop. "+
				"Save those that are left at once: kubectl get %[1]s -A -o yaml", stored.Name)
		default:
			d := &existingCRD{stored: stored, wanted: ours[i], objects: objects}
			d.foreign = d.needsTakeover()
			p.crds = append(p.crds, d)
			if d.foreign {
				p.plan.Adopted = append(p.plan.Adopted, stored.Name)
			}
		}
	}
	return nil
}

func (d *existingCRD) needsTakeover() bool {
	return d.stored.Labels[api.DefinitionLabel] == "" ||
		len(d.stored.OwnerReferences) > 0 ||
		hasConversionWebhook(d.stored) ||
		len(d.droppedVersions()) > 0
}

// isInOperatorRelease reports whether a shared CRD would go when an old operator is uninstalled, as it does with k8gb's chart.
func isInOperatorRelease(shared *crd, all []*crd) bool {
	if shared.Labels[api.AdoptedLabel] == "true" {
		// An earlier run has found that it is, and has removed Helm's annotations.
		return true
	}
	release := releaseOf(shared)
	return release.Name != "" && slices.ContainsFunc(all, func(other *crd) bool {
		return other.Spec.Group != sharedGroup && releaseOf(other) == release
	})
}

func hasConversionWebhook(c *crd) bool {
	return c.Spec.Conversion != nil && c.Spec.Conversion.Strategy == apiextensionsv1.WebhookConverter
}

func storageOf(c *crd) crdVersion {
	return c.Spec.Versions[slices.IndexFunc(c.Spec.Versions, func(v crdVersion) bool { return v.Storage })]
}

// readableKind prefers the version in storage, which needs no conversion.
func readableKind(c *crd) schema.GroupVersionKind {
	chosen := storageOf(c)
	for _, version := range c.Spec.Versions {
		if !chosen.Served {
			chosen = version
		}
	}
	return schema.GroupVersionKind{Group: c.Spec.Group, Version: chosen.Name, Kind: c.Spec.Names.Kind}
}

func (d *existingCRD) defines(version string) bool {
	return slices.ContainsFunc(d.wanted.Spec.Versions, func(v crdVersion) bool { return v.Name == version })
}

// objectsOf returns the stored objects of a kind, and none once the kind is berth's.
func (p *preflight) objectsOf(kind schema.GroupKind) []*unstructured.Unstructured {
	for _, d := range p.crds {
		if readableKind(d.stored).GroupKind() == kind && d.foreign {
			return slices.Clone(d.objects)
		}
	}
	return nil
}

// installerPrefixes begin the labels and annotations by which installers know the CRDs that they may change or delete.
var installerPrefixes = []string{
	"app.kubernetes.io/", "helm.sh/", "meta.helm.sh/", "olm.", "operators.coreos.com/",
	"operatorframework.io/", "operator.open-cluster-management.io/",
	"argocd.argoproj.io/", "kustomize.toolkit.fluxcd.io/", "helm.toolkit.fluxcd.io/",
	"kapp.k14s.io/", "applyset.kubernetes.io/", "kubectl.kubernetes.io/",
	"cert-manager.io/inject-", "service.beta.openshift.io/inject-",
}

func isInstallerKey(key, _ string) bool {
	// This one asks Helm to keep the CRD.
	if key == "helm.sh/resource-policy" {
		return false
	}
	return slices.ContainsFunc(installerPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

// replace gives the CRD berth's spec, and cuts its ties to whatever installed it.
func (d *existingCRD) replace(c *crd) {
	maps.DeleteFunc(c.Labels, isInstallerKey)
	maps.DeleteFunc(c.Annotations, isInstallerKey)
	delete(c.Labels, api.DefinitionLabel)
	objectmeta.MergeLabels(c, map[string]string{api.AdoptedLabel: "true"})
	c.OwnerReferences = nil
	c.Spec = *d.wanted.Spec.DeepCopy()
	// Objects may be stored in these until they have been migrated.
	for _, version := range d.stored.Spec.Versions {
		if slices.Contains(c.Status.StoredVersions, version.Name) && !d.defines(version.Name) {
			version.Served = false
			version.Storage = false
			c.Spec.Versions = append(c.Spec.Versions, version)
		}
	}
}

// ownedByApply leaves the next apply as the only field manager, so that an upgrade can remove whatever this one sets.
var ownedByApply = metav1.ManagedFieldsEntry{
	Manager:    apply.FieldOwner,
	Operation:  metav1.ManagedFieldsOperationApply,
	APIVersion: apiextensionsv1.SchemeGroupVersion.String(),
	FieldsType: "FieldsV1",
	FieldsV1:   metav1.NewFieldsV1(`{"f:spec":{"f:versions":{}}}`),
}

func (p *preflight) planCRDReplacement(ctx context.Context) error {
	// The shared CRD goes first, since it is known only by the marks on the others.
	rank := func(crd *existingCRD) int {
		if strings.Contains(crd.stored.Name, sharedGroup) {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(p.crds, func(a, b *existingCRD) int { return cmp.Compare(rank(a), rank(b)) })
	for _, d := range p.crds {
		if !d.foreign {
			continue
		}
		replaced := d.stored.DeepCopy()
		d.replace(replaced)
		if err := p.cluster.Client.Update(ctx, replaced, client.DryRunAll); err != nil && !kube.IsStale(err) {
			p.refuse("the CRD %s cannot become berth's: %v", d.stored.Name, err)
		}
		p.addStep(crdKind, d.stored.Name, strings.Join(d.describe(), "; "), func(ctx context.Context) error { return p.takeOver(ctx, d) })
	}
	return nil
}

func (p *preflight) takeOver(ctx context.Context, d *existingCRD) error {
	edit := func(change func(*crd)) error {
		c := &crd{ObjectMeta: metav1.ObjectMeta{Name: d.stored.Name}}
		return p.edit(ctx, c, func() { change(c) })
	}
	if hasConversionWebhook(d.stored) && len(d.stored.Status.StoredVersions) > 1 {
		// If the webhook was needed to read them, this is the last chance to use it.
		if err := p.rewriteObjects(ctx, readableKind(d.stored)); err != nil {
			return err
		}
	}
	if err := edit(d.replace); err != nil {
		return err
	}
	if len(d.droppedVersions()) > 0 {
		if err := p.migrate(ctx, d); err != nil {
			return err
		}
		if err := edit(d.replace); err != nil {
			return err
		}
	}
	return edit(func(c *crd) { c.ManagedFields = []metav1.ManagedFieldsEntry{ownedByApply} })
}

func (d *existingCRD) describe() []string {
	parts := []string{"take it over, with " + humanize.Count(len(d.objects), "object")}
	addPart := func(format string, items []string) {
		slices.Sort(items)
		if len(items) > 0 {
			parts = append(parts, fmt.Sprintf(format, strings.Join(slices.Compact(items), ", ")))
		}
	}
	if hasConversionWebhook(d.stored) {
		parts = append(parts, "remove its conversion webhook")
	}
	var unserved, owners, marks, managers []string
	for _, version := range d.stored.Spec.Versions {
		if version.Served && !d.defines(version.Name) {
			unserved = append(unserved, version.Name)
		}
	}
	for _, owner := range d.stored.OwnerReferences {
		owners = append(owners, owner.Kind+" "+owner.Name)
	}
	for key, value := range objectmeta.Merged(d.stored.Labels, d.stored.Annotations) {
		if isInstallerKey(key, value) {
			marks = append(marks, key)
		}
	}
	for _, entry := range d.stored.ManagedFields {
		if entry.Manager != apply.FieldOwner && entry.Subresource == "" {
			managers = append(managers, entry.Manager)
		}
	}
	addPart("migrate what is stored as %s to "+storageOf(d.wanted).Name, d.droppedVersions())
	addPart("stop serving %s", unserved)
	addPart("remove the owner %s", owners)
	addPart("remove the marks %s", marks)
	addPart("drop the field manager %s", managers)
	return parts
}
