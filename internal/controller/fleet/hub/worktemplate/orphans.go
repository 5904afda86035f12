package worktemplate

import (
	"cmp"

	"k8s.io/apimachinery/pkg/runtime/schema"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/internal/controller/fleet/protocol"
)

// orphanData adds orphaning rules for the objects that hold data. It includes every namespace, since the hub cannot see what is in one.
func orphanData(spec *workv1.ManifestWorkSpec) error {
	objects, err := protocol.ObjectsOf(spec)
	if err != nil {
		return err
	}
	var rules []workv1.OrphaningRule
	for _, object := range objects {
		kind := object.GroupVersionKind().GroupKind()
		resource := protocol.DataKinds[kind]
		if kind == (schema.GroupKind{Kind: "Namespace"}) {
			resource = "namespaces"
		}
		if resource != "" {
			rule := workv1.OrphaningRule{Group: kind.Group, Resource: resource, Namespace: object.Namespace, Name: object.Name}
			rules = append(rules, rule)
		}
	}
	option := cmp.Or(spec.DeleteOption, &workv1.DeleteOption{})
	if len(rules) == 0 || option.PropagationPolicy == workv1.DeletePropagationPolicyTypeOrphan {
		return nil
	}
	if option.PropagationPolicy == workv1.DeletePropagationPolicyTypeSelectivelyOrphan && option.SelectivelyOrphan != nil {
		rules = append(option.SelectivelyOrphan.OrphaningRules, rules...)
	}
	option.PropagationPolicy = workv1.DeletePropagationPolicyTypeSelectivelyOrphan
	option.SelectivelyOrphan = &workv1.SelectivelyOrphan{OrphaningRules: rules}
	spec.DeleteOption = option
	return nil
}
