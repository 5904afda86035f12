package topology

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/rabbitmq/management"
)

// Object is of one of the kinds that are declared on a broker.
type Object interface {
	client.Object
	Topology() (rabbitmqv1.ClusterReference, *rabbitmqv1.TopologyStatus)
}

type kind struct {
	name, plural string
	empty        Object
	emptyList    client.ObjectList
	inventory    func(context.Context, *management.Client) (management.Inventory, error)
	// fixed kinds cannot be changed on the broker, so two objects cannot fight over one.
	fixed bool
	// fromSecret kinds change with no new generation, and so are compared on every pass.
	fromSecret bool
}

// kinds has each after those that it needs. Policies precede queues, since some settings only count at creation.
var kinds = []*kind{
	{name: "Vhost", plural: "vhosts", empty: &rabbitmqv1.Vhost{}, emptyList: &rabbitmqv1.VhostList{}, inventory: management.Vhosts},
	{name: "User", plural: "users", empty: &rabbitmqv1.User{}, emptyList: &rabbitmqv1.UserList{}, inventory: management.Users, fromSecret: true},
	{name: "TopicPermission", plural: "topic permissions", empty: &rabbitmqv1.TopicPermission{}, emptyList: &rabbitmqv1.TopicPermissionList{}, inventory: management.TopicPermissions},
	{name: "Permission", plural: "permissions", empty: &rabbitmqv1.Permission{}, emptyList: &rabbitmqv1.PermissionList{}, inventory: management.Permissions},
	{name: "OperatorPolicy", plural: "operator policies", empty: &rabbitmqv1.OperatorPolicy{}, emptyList: &rabbitmqv1.OperatorPolicyList{}, inventory: management.Policies(management.OperatorPolicies)},
	{name: "Policy", plural: "policies", empty: &rabbitmqv1.Policy{}, emptyList: &rabbitmqv1.PolicyList{}, inventory: management.Policies(management.UserPolicies)},
	{name: "Exchange", plural: "exchanges", empty: &rabbitmqv1.Exchange{}, emptyList: &rabbitmqv1.ExchangeList{}, inventory: management.Exchanges, fixed: true},
	{name: "Queue", plural: "queues", empty: &rabbitmqv1.Queue{}, emptyList: &rabbitmqv1.QueueList{}, inventory: management.Queues, fixed: true},
	{name: "Binding", plural: "bindings", empty: &rabbitmqv1.Binding{}, emptyList: &rabbitmqv1.BindingList{}, inventory: management.Bindings, fixed: true},
	{name: "Federation", plural: "federations", empty: &rabbitmqv1.Federation{}, emptyList: &rabbitmqv1.FederationList{}, inventory: management.Parameters(management.Upstreams), fromSecret: true},
	{name: "Shovel", plural: "shovels", empty: &rabbitmqv1.Shovel{}, emptyList: &rabbitmqv1.ShovelList{}, inventory: management.Parameters(management.Shovels), fromSecret: true},
}

func kindNamed(name string) *kind {
	return kinds[slices.IndexFunc(kinds, func(k *kind) bool { return k.name == name })]
}

func (k *kind) finalizer() string {
	return "deletion.finalizers." + strings.ReplaceAll(k.plural, " ", "") + ".rabbitmq.com"
}

func (k *kind) list(ctx context.Context, reader client.Reader, options ...client.ListOption) (objects []Object, _ error) {
	list := k.emptyList.DeepCopyObject().(client.ObjectList)
	if err := reader.List(ctx, list, options...); err != nil {
		return nil, err
	}
	err := meta.EachListItem(list, func(item runtime.Object) error {
		objects = append(objects, item.(Object))
		return nil
	})
	return objects, err
}
