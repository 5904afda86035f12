//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/rabbitmq/management"
	"berth.dev/berth/test/harness"
)

const benchQueues = 1000

// BenchmarkTopology has berth declare queues whose objects wait for their connection Secret, and makes the same calls
// directly, as many at a time.
func BenchmarkTopology(b *testing.B) {
	const rounds = 3
	for _, queueType := range []string{"classic", "quorum"} {
		b.Run(queueType, func(b *testing.B) {
			times := map[string][]float64{}
			for round := range rounds {
				// A broker slows down as it fills, so each side gets a new one.
				b.Run(fmt.Sprint("direct-", round), func(b *testing.B) {
					times["direct"] = append(times["direct"], declareDirectly(startBroker(b, ""), queueType).Seconds())
				})
				b.Run(fmt.Sprint("berth-", round), func(b *testing.B) {
					onBroker, ready := declareByObjects(startBroker(b, ""), queueType)
					times["declared"], times["ready"] = append(times["declared"], onBroker.Seconds()), append(times["ready"], ready.Seconds())
				})
			}
			b.Run("median", func(b *testing.B) {
				for what, seconds := range times {
					b.ReportMetric(slices.Sorted(slices.Values(seconds))[len(seconds)/2], what+"-s")
				}
				b.ReportMetric(0, "ns/op")
				b.Log(times)
			})
		})
	}
}

func (a administrator) forEachQueue(do func(name string) error) {
	var group errgroup.Group
	group.SetLimit(management.MaxConcurrentCalls)
	for i := range benchQueues {
		group.Go(func() error { return do(fmt.Sprint("q", i)) })
	}
	a.Must(group.Wait())
}

// timeQueues asks for the broker's count ten times a second, for both sides alike, and then checks the queues.
func (a administrator) timeQueues(queueType string, cause func()) time.Duration {
	start, full := time.Now(), make(chan time.Time)
	go func() {
		defer close(full)
		for ; a.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
			if a.has("overview?disable_stats=true&columns=object_totals", fmt.Sprint(`"queues":`, benchQueues)) == nil {
				full <- time.Now()
				return
			}
		}
	}()
	cause()
	elapsed := (<-full).Sub(start)
	a.Must(harness.Equal("queues", strings.Count(a.do(http.MethodGet, "queues?disable_stats=true&columns=type", ""), queueType), benchQueues))
	return elapsed
}

func declareDirectly(a administrator, queueType string) time.Duration {
	return a.timeQueues(queueType, func() {
		a.forEachQueue(func(name string) error {
			_, err := a.call(http.MethodPut, "queues/%2F/"+name, fmt.Sprintf(`{"durable": true, "arguments": {"x-queue-type": %q}}`, queueType))
			return err
		})
	})
}

func declareByObjects(a administrator, queueType string) (onBroker, ready time.Duration) {
	a.forEachQueue(func(name string) error {
		_, err := a.Hub.Apply(a.Context(), a.Namespace, fmt.Sprintf(`{apiVersion: rabbitmq.com/v1beta1, kind: Queue, metadata: {name: %s},
			spec: {name: %[1]s, type: %s, rabbitmqClusterReference: {connectionSecret: {name: connection}}}}`, name, queueType))
		return err
	})
	var queues rabbitmqv1.QueueList
	a.Eventually(func() error {
		a.Must(a.Hub.Client.List(a.Context(), &queues, client.InNamespace(a.Namespace)))
		isAnyUnseen := slices.ContainsFunc(queues.Items, func(q rabbitmqv1.Queue) bool { return q.Status.ObservedGeneration == 0 })
		return harness.Equal("some are unseen", isAnyUnseen, false)
	})
	stream := a.Hub.Watch(a.TB, &queues, client.InNamespace(a.Namespace))
	defer stream.Stop()
	onBroker = a.timeQueues(queueType, func() {
		start, done := time.Now(), map[string]bool{}
		a.secret("connection", a.connectionSecret())
		for len(done) < benchQueues {
			if queue := (<-stream.ResultChan()).Object.(*rabbitmqv1.Queue); meta.IsStatusConditionTrue(queue.Status.Conditions, api.ConditionReady) {
				done[queue.Name] = true
			}
		}
		ready = time.Since(start)
	})
	return onBroker, ready
}
