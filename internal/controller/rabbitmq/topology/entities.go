package topology

import (
	"cmp"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/rabbitmq/management"
	"berth.dev/berth/internal/runtime/reconcile"
)

// entityFromSpec translates a spec into what the broker is to have. It returns nil for the kinds that also depend on other objects.
func entityFromSpec(object Object) (management.Entity, error) {
	switch o := object.(type) {
	case *rabbitmqv1.Vhost:
		return vhostOf(o.Spec), nil
	case *rabbitmqv1.Policy:
		return policyOf(management.UserPolicies, o.Spec.PolicyRule, o.Spec.ApplyTo), nil
	case *rabbitmqv1.OperatorPolicy:
		return policyOf(management.OperatorPolicies, o.Spec.PolicyRule, o.Spec.ApplyTo), nil
	case *rabbitmqv1.Exchange:
		return exchangeOf(o.Spec), nil
	case *rabbitmqv1.Queue:
		return queueOf(o.Spec)
	case *rabbitmqv1.Binding:
		return bindingOf(o.Spec), nil
	}
	return nil, nil
}

func vhostOf(spec rabbitmqv1.VhostSpec) management.Vhost {
	return management.Vhost{
		Name:             string(spec.Name),
		Tracing:          spec.Tracing,
		Tags:             spec.Tags,
		DefaultQueueType: spec.DefaultQueueType,
		Limits:           limitsOf(map[string]*int32{"max-connections": spec.Limits.Connections, "max-queues": spec.Limits.Queues}),
	}
}

func permissionOf(spec rabbitmqv1.PermissionSpec, username string) management.Permission {
	return management.Permission{
		Vhost:     string(spec.Vhost),
		User:      username,
		Configure: spec.Permissions.Configure,
		Write:     spec.Permissions.Write,
		Read:      spec.Permissions.Read,
	}
}

func topicPermissionOf(spec rabbitmqv1.TopicPermissionSpec, username string) management.TopicPermission {
	return management.TopicPermission{
		Vhost:    string(spec.Vhost),
		User:     username,
		Exchange: string(spec.Permissions.Exchange),
		Write:    spec.Permissions.Write,
		Read:     spec.Permissions.Read,
	}
}

func policyOf(collection string, rule rabbitmqv1.PolicyRule, applyTo string) management.Policy {
	return management.Policy{
		Collection: collection,
		Vhost:      string(rule.Vhost),
		Name:       string(rule.Name),
		Pattern:    rule.Pattern,
		ApplyTo:    applyTo,
		Priority:   int64(rule.Priority),
		Definition: tableOf(rule.Definition),
	}
}

func exchangeOf(spec rabbitmqv1.ExchangeSpec) management.Exchange {
	return management.Exchange{
		Vhost:      string(spec.Vhost),
		Name:       string(spec.Name),
		Type:       spec.Type,
		Durable:    spec.Durable,
		AutoDelete: spec.AutoDelete,
		Arguments:  tableOf(spec.Arguments),
	}
}

func queueOf(spec rabbitmqv1.QueueSpec) (management.Entity, error) {
	arguments := tableOf(spec.Arguments)
	if spec.Type != "" {
		if given := arguments[management.QueueTypeArgument]; given != nil && given != spec.Type {
			return nil, reconcile.Stalled("TypesDiffer",
				"type and the argument %s differ: make the object again with one of them", management.QueueTypeArgument)
		}
		arguments[management.QueueTypeArgument] = spec.Type
	}
	return management.Queue{
		Vhost:      string(spec.Vhost),
		Name:       string(spec.Name),
		Durable:    ptr.Deref(spec.Durable, true),
		AutoDelete: spec.AutoDelete,
		Arguments:  arguments,
	}, nil
}

func bindingOf(spec rabbitmqv1.BindingSpec) management.Binding {
	return management.Binding{
		Vhost:           string(spec.Vhost),
		Source:          string(spec.Source),
		Destination:     string(spec.Destination),
		DestinationType: cmp.Or(spec.DestinationType, "queue"),
		RoutingKey:      spec.RoutingKey,
		Arguments:       tableOf(spec.Arguments),
	}
}

func tableOf(raw *runtime.RawExtension) management.Table {
	table := management.Table{}
	if raw != nil {
		// The schema admits only objects.
		_ = table.UnmarshalJSON(raw.Raw)
	}
	return table
}

// limitsOf leaves out the negative limits, which mean that there is none.
func limitsOf(given map[string]*int32) management.Limits {
	limits := management.Limits{}
	for name, value := range given {
		if value != nil && *value >= 0 {
			limits[name] = *value
		}
	}
	return limits
}
