package topology

import (
	"cmp"
	"context"
	"net/url"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/rabbitmq/management"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

// want works out what the object asks the broker to have, or what keeps that from being known.
func (p *pass) want(ctx context.Context, it *item) (err error) {
	switch o := it.Object.(type) {
	case *rabbitmqv1.User:
		err = p.wantUser(ctx, it, o)
	case *rabbitmqv1.Permission:
		s := o.Spec.Permissions
		err = p.wantGrant(ctx, it, o.Spec.Grantee, func(user string) management.Entity {
			return management.Permission{Vhost: string(o.Spec.Vhost), User: user, Configure: s.Configure, Write: s.Write, Read: s.Read}
		})
	case *rabbitmqv1.TopicPermission:
		s := o.Spec.Permissions
		err = p.wantGrant(ctx, it, o.Spec.Grantee, func(user string) management.Entity {
			return management.TopicPermission{Vhost: string(o.Spec.Vhost), User: user, Exchange: string(s.Exchange), Write: s.Write, Read: s.Read}
		})
	case *rabbitmqv1.Federation:
		err = p.wantLink(ctx, it, upstreamOf(o.Spec), o.Spec.URISecret.Name, [2]string{"uri", "uri"})
	case *rabbitmqv1.Shovel:
		err = p.wantLink(ctx, it, shovelOf(o.Spec), o.Spec.URISecret.Name, [2]string{"srcUri", "src-uri"}, [2]string{"destUri", "dest-uri"})
	default:
		it.wanted, it.obstacle = wantedBySpec(o)
	}
	if err != nil {
		it.wanted, it.obstacle = nil, status.Retrying(err)
		if kube.IsStale(err) {
			it.obstacle = status.Unseen
		}
	}
	return err
}

// wantedBySpec returns nil for the kinds that depend on other objects.
func wantedBySpec(object Object) (_ management.Entity, obstacle status.Outcome) {
	switch o := object.(type) {
	case *rabbitmqv1.Vhost:
		s := o.Spec
		return management.Vhost{
			Name: string(s.Name), Tracing: s.Tracing, Tags: s.Tags, DefaultQueueType: s.DefaultQueueType,
			Limits: limitsOf(map[string]*int32{"max-connections": s.Limits.Connections, "max-queues": s.Limits.Queues}),
		}, obstacle
	case *rabbitmqv1.Policy:
		return policyOf(management.UserPolicies, o.Spec.PolicyRule, o.Spec.ApplyTo), obstacle
	case *rabbitmqv1.OperatorPolicy:
		return policyOf(management.OperatorPolicies, o.Spec.PolicyRule, o.Spec.ApplyTo), obstacle
	case *rabbitmqv1.Exchange:
		s := o.Spec
		return management.Exchange{Vhost: string(s.Vhost), Name: string(s.Name), Type: s.Type, Durable: s.Durable, AutoDelete: s.AutoDelete, Arguments: tableOf(s.Arguments)}, obstacle
	case *rabbitmqv1.Queue:
		return queueOf(o.Spec)
	case *rabbitmqv1.Binding:
		s := o.Spec
		return management.Binding{
			Vhost: string(s.Vhost), Source: string(s.Source), Destination: string(s.Destination),
			DestinationType: cmp.Or(s.DestinationType, "queue"), RoutingKey: s.RoutingKey, Arguments: tableOf(s.Arguments),
		}, obstacle
	}
	return nil, obstacle
}

func tableOf(raw *runtime.RawExtension) management.Table {
	table := management.Table{}
	if raw != nil {
		// The schema admits only objects.
		_ = table.UnmarshalJSON(raw.Raw)
	}
	return table
}

func limitsOf(given map[string]*int32) management.Limits {
	limits := management.Limits{}
	for name, value := range given {
		if value != nil && *value >= 0 {
			limits[name] = *value
		}
	}
	return limits
}

func policyOf(collection string, s rabbitmqv1.PolicyRule, applyTo string) management.Policy {
	return management.Policy{
		Collection: collection, Vhost: string(s.Vhost), Name: string(s.Name),
		Pattern: s.Pattern, ApplyTo: applyTo, Priority: int64(s.Priority), Definition: tableOf(s.Definition),
	}
}

func queueOf(s rabbitmqv1.QueueSpec) (_ management.Entity, obstacle status.Outcome) {
	arguments := tableOf(s.Arguments)
	if s.Type != "" {
		if given := arguments[management.QueueTypeArgument]; given != nil && given != s.Type {
			return nil, status.Stalled("TypesDiffer", "type and the argument %s differ: make the object again with one of them", management.QueueTypeArgument)
		}
		arguments[management.QueueTypeArgument] = s.Type
	}
	return management.Queue{Vhost: string(s.Vhost), Name: string(s.Name), Durable: s.Durable == nil || *s.Durable, AutoDelete: s.AutoDelete, Arguments: arguments}, obstacle
}

// wantLink adds the URIs to a parameter. Each pair of keys has the Secret's and the parameter's.
func (p *pass) wantLink(ctx context.Context, it *item, parameter management.Parameter, secretName string, keys ...[2]string) error {
	secret, err := p.secret(ctx, it.GetNamespace(), secretName)
	for _, key := range keys {
		if secret == nil || len(secret.Data[key[0]]) == 0 {
			it.obstacle = status.Waiting("SecretMissing", "Secret %s must exist, with the key %s", secretName, key[0])
			return err
		}
		var uris []string
		for text := range strings.SplitSeq(string(secret.Data[key[0]]), ",") {
			text = strings.TrimSpace(text)
			// The broker would quote a bad one, password and all.
			if uri, err := url.Parse(text); err != nil || (uri.Scheme != "amqp" && uri.Scheme != "amqps") {
				it.obstacle = status.Waiting("SecretUnusable", "the key %s of Secret %s must have amqp or amqps URIs, with commas between them and special characters escaped", key[0], secretName)
				return nil
			}
			uris = append(uris, text)
		}
		parameter.Value[key[1]] = uris
	}
	it.wanted = parameter
	return nil
}

// given drops what is not set, so that the broker's defaults apply.
func given(settings management.Table) management.Table {
	for key, value := range settings {
		if table, isTable := value.(management.Table); isTable && len(table) == 0 || !isTable && (value == "" || value == false || value == int64(0)) {
			delete(settings, key)
		}
	}
	return settings
}

func upstreamOf(s rabbitmqv1.FederationSpec) management.Parameter {
	return management.Parameter{Component: management.Upstreams, Vhost: string(s.Vhost), Name: string(s.Name), Value: given(management.Table{
		"ack-mode": s.AckMode, "prefetch-count": s.PrefetchCount, "reconnect-delay": s.ReconnectDelay, "trust-user-id": s.TrustUserID,
		"exchange": s.Exchange, "queue": s.Queue, "max-hops": s.MaxHops, "expires": s.Expires, "message-ttl": s.MessageTTL,
		"queue-type": s.QueueType, "resource-cleanup-mode": s.ResourceCleanupMode,
	})}
}

func shovelOf(s rabbitmqv1.ShovelSpec) management.Parameter {
	settings := management.Table{
		"ack-mode": s.AckMode, "reconnect-delay": s.ReconnectDelay,

		"src-protocol": s.SrcProtocol, "src-queue": s.SrcQueue, "src-queue-args": tableOf(s.SrcQueueArgs), "src-consumer-args": tableOf(s.SrcConsumerArgs),
		"src-exchange": s.SrcExchange, "src-exchange-key": s.SrcExchangeKey, "src-address": s.SrcAddress,
		"src-prefetch-count": cmp.Or(s.SrcPrefetchCount, s.PrefetchCount), "src-delete-after": endOf(s),

		"dest-protocol": s.DestProtocol, "dest-queue": s.DestQueue, "dest-queue-args": tableOf(s.DestQueueArgs),
		"dest-exchange": s.DestExchange, "dest-exchange-key": s.DestExchangeKey, "dest-address": s.DestAddress,
		"dest-add-forward-headers": s.DestAddForwardHeaders || s.AddForwardHeaders, "dest-add-timestamp-header": s.DestAddTimestampHeader,
		"dest-publish-properties": tableOf(s.DestPublishProperties), "dest-properties": tableOf(s.DestProperties),
		"dest-application-properties": tableOf(s.DestApplicationProperties), "dest-message-annotations": tableOf(s.DestMessageAnnotations),
	}
	settings = given(settings)
	if count, err := strconv.ParseInt(endOf(s), 10, 64); err == nil {
		settings["src-delete-after"] = count
	}
	return management.Parameter{Component: management.Shovels, Vhost: string(s.Vhost), Name: string(s.Name), Value: settings}
}

// endOf says when a shovel deletes itself. It is empty for one that never does.
func endOf(s rabbitmqv1.ShovelSpec) string {
	if end := cmp.Or(s.SrcDeleteAfter, s.DeleteAfter); end != "never" {
		return end
	}
	return ""
}
