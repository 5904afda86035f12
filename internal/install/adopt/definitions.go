package adopt

import (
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

const definitionKind = "CustomResourceDefinition"

// sharedGroup belongs to external-dns, which berth does not replace.
var sharedGroup = externaldnsv1.GroupVersion.Group

type crd = apiextensionsv1.CustomResourceDefinition

// definition is a CRD that the cluster has and berth needs.
type definition struct {
	stored, wanted *crd
	objects        []*unstructured.Unstructured
	// foreign is true until berth has finished taking it over.
	foreign bool
}

func (s *survey) readDefinitions(ctx context.Context) error {
	ours, err := crds.All()
	if err != nil {
		return err
	}
	var list apiextensionsv1.CustomResourceDefinitionList
	if err := s.Client.List(ctx, &list); err != nil {
		return err
	}
	all := slices.DeleteFunc(kube.Pointers(list.Items), func(stored *crd) bool { return !slices.Contains(s.plan.Groups, stored.Spec.Group) })
	for _, stored := range all {
		if stored.Spec.Group == sharedGroup && !cameWith(stored, all) {
			s.shared = stored
			continue
		}
		objects, err := s.list(ctx, readableKind(stored))
		i := slices.IndexFunc(ours, func(wanted *crd) bool { return wanted.Name == stored.Name })
		switch {
		case i < 0 && len(objects) > 0:
			s.warn("berth does not serve %s. Nothing will act on %s, or remove a finalizer there", stored.Name, humanize.List(namesOf(objects)))
		case i < 0:
		case err != nil && hasConversionWebhook(stored):
			s.refuse("the objects of %s cannot be read without the old operator's conversion webhook: %v. Start that operator, "+
				"store them anew with kubectl get %[1]s -A -o json | kubectl replace -f -, and stop it again", stored.Name, err)
		case err != nil:
			return fmt.Errorf("read the objects of %s: %w", stored.Name, err)
		case stored.DeletionTimestamp != nil:
			s.refuse("the CRD %s is being deleted, and its objects with it, which nothing can stop. Save those that are left at once: kubectl get %[1]s -A -o yaml", stored.Name)
		default:
			d := &definition{stored: stored, wanted: ours[i], objects: objects}
			d.foreign = stored.Labels[api.DefinitionLabel] == "" || len(stored.OwnerReferences) > 0 || hasConversionWebhook(stored) || len(d.formerVersions()) > 0
			s.definitions = append(s.definitions, d)
			if d.foreign {
				s.plan.Adopted = append(s.plan.Adopted, stored.Name)
			}
		}
	}
	return nil
}

// cameWith reports whether a shared CRD would go when an old operator is uninstalled, as it does with k8gb's chart.
func cameWith(shared *crd, all []*crd) bool {
	return shared.Labels[api.AdoptedLabel] == "true" || releaseOf(shared).Name != "" && slices.ContainsFunc(all, func(other *crd) bool {
		return other.Spec.Group != sharedGroup && releaseOf(other) == releaseOf(shared)
	})
}

func hasConversionWebhook(c *crd) bool {
	return c.Spec.Conversion != nil && c.Spec.Conversion.Strategy == apiextensionsv1.WebhookConverter
}

func storageOf(c *crd) apiextensionsv1.CustomResourceDefinitionVersion {
	return c.Spec.Versions[slices.IndexFunc(c.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Storage })]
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

func (d *definition) defines(version string) bool {
	return slices.ContainsFunc(d.wanted.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Name == version })
}

// objectsOf returns the stored objects of a kind, and none once the kind is berth's.
func (s *survey) objectsOf(kind schema.GroupKind) []*unstructured.Unstructured {
	for _, d := range s.definitions {
		if readableKind(d.stored).GroupKind() == kind && d.foreign {
			return slices.Clone(d.objects)
		}
	}
	return nil
}

// installerPrefixes begin the labels and annotations by which installers know the CRDs that they may change or delete.
var installerPrefixes = []string{
	"app.kubernetes.io/", "helm.sh/", "meta.helm.sh/", "olm.", "operators.coreos.com/", "operatorframework.io/", "operator.open-cluster-management.io/",
	"argocd.argoproj.io/", "kustomize.toolkit.fluxcd.io/", "helm.toolkit.fluxcd.io/", "kapp.k14s.io/", "applyset.kubernetes.io/", "kubectl.kubernetes.io/",
	"cert-manager.io/inject-", "service.beta.openshift.io/inject-",
}

func isInstallers(key, _ string) bool {
	// This one asks Helm to keep the CRD.
	return key != "helm.sh/resource-policy" && slices.ContainsFunc(installerPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

// replace gives the CRD berth's spec, and cuts its ties to whatever installed it.
func (d *definition) replace(c *crd) {
	maps.DeleteFunc(c.Labels, isInstallers)
	maps.DeleteFunc(c.Annotations, isInstallers)
	delete(c.Labels, api.DefinitionLabel)
	objectmeta.MergeLabels(c, map[string]string{api.AdoptedLabel: "true"})
	c.OwnerReferences, c.Spec = nil, *d.wanted.Spec.DeepCopy()
	// Objects may be stored in these until they have been migrated.
	for _, version := range d.stored.Spec.Versions {
		if slices.Contains(c.Status.StoredVersions, version.Name) && !d.defines(version.Name) {
			version.Served, version.Storage = false, false
			c.Spec.Versions = append(c.Spec.Versions, version)
		}
	}
}

// ownedByApply leaves the next apply as the only field manager, so that an upgrade can remove whatever this one sets.
var ownedByApply = metav1.ManagedFieldsEntry{
	Manager: apply.FieldOwner, Operation: metav1.ManagedFieldsOperationApply, APIVersion: apiextensionsv1.SchemeGroupVersion.String(),
	FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:versions":{}}}`),
}

func (s *survey) replaceDefinitions(ctx context.Context) error {
	// The shared CRD goes first, since it is known only by the marks on the others.
	slices.SortStableFunc(s.definitions, func(a, b *definition) int {
		return strings.Count(b.stored.Name, sharedGroup) - strings.Count(a.stored.Name, sharedGroup)
	})
	for _, d := range s.definitions {
		if !d.foreign {
			continue
		}
		tried := d.stored.DeepCopy()
		d.replace(tried)
		if err := s.Client.Update(ctx, tried, client.DryRunAll); err != nil && !kube.IsStale(err) {
			s.refuse("the CRD %s cannot become berth's: %v", d.stored.Name, err)
		}
		s.add(definitionKind, d.stored.Name, strings.Join(d.describe(), "; "), func(ctx context.Context) error { return s.takeOver(ctx, d) })
	}
	return nil
}

func (s *survey) takeOver(ctx context.Context, d *definition) error {
	edit := func(change func(*crd)) error {
		c := &crd{ObjectMeta: metav1.ObjectMeta{Name: d.stored.Name}}
		return s.edit(ctx, c, func() { change(c) })
	}
	if hasConversionWebhook(d.stored) && len(d.stored.Status.StoredVersions) > 1 {
		// If the webhook was needed to read them, this is the last chance to use it.
		if err := s.storeAnew(ctx, readableKind(d.stored)); err != nil {
			return err
		}
	}
	if err := edit(d.replace); err != nil {
		return err
	}
	if len(d.formerVersions()) > 0 {
		if err := s.migrate(ctx, d); err != nil {
			return err
		}
		if err := edit(d.replace); err != nil {
			return err
		}
	}
	return edit(func(c *crd) { c.ManagedFields = []metav1.ManagedFieldsEntry{ownedByApply} })
}

func (d *definition) describe() []string {
	parts := []string{"take it over, with " + humanize.Count(len(d.objects), "object")}
	say := func(format string, items []string) {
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
		if isInstallers(key, value) {
			marks = append(marks, key)
		}
	}
	for _, entry := range d.stored.ManagedFields {
		if entry.Manager != apply.FieldOwner && entry.Subresource == "" {
			managers = append(managers, entry.Manager)
		}
	}
	say("migrate what is stored as %s to "+storageOf(d.wanted).Name, d.formerVersions())
	say("stop serving %s", unserved)
	say("remove the owner %s", owners)
	say("remove the marks %s", marks)
	say("drop the field manager %s", managers)
	return parts
}
