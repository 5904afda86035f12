package topology

import (
	"cmp"
	"maps"
	"net/url"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/rabbitmq/management"
	"berth.dev/berth/internal/runtime/reconcile"
)

// uriSetting is a setting of a federation upstream or a shovel whose value comes from a Secret.
type uriSetting struct{ secretKey, name string }

var (
	upstreamURIs = []uriSetting{{"uri", "uri"}}
	shovelURIs   = []uriSetting{{"srcUri", "src-uri"}, {"destUri", "dest-uri"}}
)

// withURIs adds the URIs of a Secret, which may be nil, to a parameter.
func withURIs(parameter management.Parameter, secretName string, secret *corev1.Secret, settings []uriSetting) (management.Entity, error) {
	for _, setting := range settings {
		if secret == nil || len(secret.Data[setting.secretKey]) == 0 {
			return nil, reconcile.Waiting(reasonSecretMissing, "Secret %s must exist, with the key %s", secretName, setting.secretKey)
		}
		var uris []string
		for text := range strings.SplitSeq(string(secret.Data[setting.secretKey]), ",") {
			uri := strings.TrimSpace(text)
			// The broker would quote a bad one, password and all.
			if !isAMQPURI(uri) {
				return nil, reconcile.Waiting(reasonSecretUnusable,
					"the key %s of Secret %s must have amqp or amqps URIs, with commas between them and special characters escaped",
					setting.secretKey, secretName)
			}
			uris = append(uris, uri)
		}
		parameter.Value[setting.name] = uris
	}
	return parameter, nil
}

func isAMQPURI(text string) bool {
	uri, err := url.Parse(text)
	return err == nil && (uri.Scheme == "amqp" || uri.Scheme == "amqps")
}

func upstreamOf(spec rabbitmqv1.FederationSpec) management.Parameter {
	settings := management.Table{
		"ack-mode":              spec.AckMode,
		"prefetch-count":        spec.PrefetchCount,
		"reconnect-delay":       spec.ReconnectDelay,
		"trust-user-id":         spec.TrustUserID,
		"exchange":              spec.Exchange,
		"queue":                 spec.Queue,
		"max-hops":              spec.MaxHops,
		"expires":               spec.Expires,
		"message-ttl":           spec.MessageTTL,
		"queue-type":            spec.QueueType,
		"resource-cleanup-mode": spec.ResourceCleanupMode,
	}
	dropUnset(settings)
	return management.Parameter{Component: management.Upstreams, Vhost: string(spec.Vhost), Name: string(spec.Name), Value: settings}
}

func shovelOf(spec rabbitmqv1.ShovelSpec) management.Parameter {
	settings := management.Table{
		"ack-mode":        spec.AckMode,
		"reconnect-delay": spec.ReconnectDelay,

		"src-protocol":       spec.SrcProtocol,
		"src-queue":          spec.SrcQueue,
		"src-queue-args":     tableOf(spec.SrcQueueArgs),
		"src-consumer-args":  tableOf(spec.SrcConsumerArgs),
		"src-exchange":       spec.SrcExchange,
		"src-exchange-key":   spec.SrcExchangeKey,
		"src-address":        spec.SrcAddress,
		"src-prefetch-count": cmp.Or(spec.SrcPrefetchCount, spec.PrefetchCount),
		"src-delete-after":   deleteAfter(spec),

		"dest-protocol":               spec.DestProtocol,
		"dest-queue":                  spec.DestQueue,
		"dest-queue-args":             tableOf(spec.DestQueueArgs),
		"dest-exchange":               spec.DestExchange,
		"dest-exchange-key":           spec.DestExchangeKey,
		"dest-address":                spec.DestAddress,
		"dest-add-forward-headers":    spec.DestAddForwardHeaders || spec.AddForwardHeaders,
		"dest-add-timestamp-header":   spec.DestAddTimestampHeader,
		"dest-publish-properties":     tableOf(spec.DestPublishProperties),
		"dest-properties":             tableOf(spec.DestProperties),
		"dest-application-properties": tableOf(spec.DestApplicationProperties),
		"dest-message-annotations":    tableOf(spec.DestMessageAnnotations),
	}
	dropUnset(settings)
	// This comes after dropUnset, since a count of zero is a setting.
	if count, err := strconv.ParseInt(deleteAfter(spec), 10, 64); err == nil {
		settings["src-delete-after"] = count
	}
	return management.Parameter{Component: management.Shovels, Vhost: string(spec.Vhost), Name: string(spec.Name), Value: settings}
}

// deleteAfter says when a shovel deletes itself. It is empty for one that never does.
func deleteAfter(spec rabbitmqv1.ShovelSpec) string {
	if when := cmp.Or(spec.SrcDeleteAfter, spec.DeleteAfter); when != "never" {
		return when
	}
	return ""
}

// dropUnset removes the settings that are not set, so that the broker's defaults apply.
func dropUnset(settings management.Table) {
	maps.DeleteFunc(settings, func(_ string, value any) bool {
		if table, isTable := value.(management.Table); isTable {
			return len(table) == 0
		}
		return value == "" || value == false || value == int64(0)
	})
}
