//go:build e2e

package e2e

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/runtime/status"
	"berth.dev/berth/test/harness"
)

// newBroker makes the cluster mq, with nodes that fit a small machine.
func (s fixture) newBroker(spec string) {
	s.Helper()
	s.apply(`
apiVersion: rabbitmq.com/v1beta1
kind: RabbitmqCluster
metadata: {name: mq}
spec: {image: "localhost/rabbitmq:test", delayStartSeconds: 0, resources: {requests: {cpu: 10m, memory: 1Gi}, limits: {memory: 1Gi}}, %s}`,
		spec)
}

// editBroker takes a merge patch of the spec, in JSON.
func (s fixture) editBroker(spec string) {
	s.Helper()
	patch := client.RawPatch(types.MergePatchType, []byte(`{"spec":`+spec+`}`))
	s.Must(s.Hub.Client.Patch(s.Context(), harness.Find[rabbitmqv1.RabbitmqCluster](s, "mq"), patch))
}

// awaitBroker takes the reason of Ready for the present spec, and parts of its message.
func (s fixture) awaitBroker(reason string, messageParts ...string) (mq *rabbitmqv1.RabbitmqCluster) {
	s.Helper()
	s.Eventually(func() error {
		mq = harness.Find[rabbitmqv1.RabbitmqCluster](s, "mq")
		outcome := status.ConditionsOf(mq, &mq.Status.Conditions).Outcome()
		if outcome.Reason != reason {
			return fmt.Errorf("the cluster is %v, want %s", outcome, reason)
		}
		return harness.Contains(outcome.Message, messageParts...)
	})
	return mq
}

func (s fixture) ctl(pod int, command ...string) string {
	s.Helper()
	return s.kubectl(append([]string{"exec", "-c", "rabbitmq", "mq-server-" + strconv.Itoa(pod), "--"}, command...)...)
}

func (s fixture) binding() map[string]string {
	s.Helper()
	return s.secretData(harness.Find[rabbitmqv1.RabbitmqCluster](s, "mq").Status.Binding.Name)
}

// application knows only the binding's URI.
type application struct {
	uri string
	tls *tls.Config
}

func (s fixture) application() application { return application{uri: s.brokerURI()} }

// brokerURI also serves for a Secret of RabbitMQ's own operator, which has no uri.
func (s fixture) brokerURI() string {
	binding := s.binding()
	return cmp.Or(binding["uri"], binding["connection_string"])
}

// at reaches one node, so as to put a queue there.
func (s fixture) at(pod int) application {
	s.Helper()
	uri, err := url.Parse(s.brokerURI())
	s.Must(err)
	uri.Host = harness.Find[corev1.Pod](s, "mq-server-"+strconv.Itoa(pod)).Status.PodIP
	return application{uri: uri.String()}
}

func (a application) use(do func(*amqp.Channel) error) error {
	config := amqp.Config{TLSClientConfig: a.tls, Heartbeat: 5 * time.Second, Dial: amqp.DefaultDial(5 * time.Second)}
	conn, err := amqp.DialConfig(a.uri, config)
	if err != nil {
		return err
	}
	defer func() { _ = conn.CloseDeadline(time.Now().Add(time.Second)) }()
	channel, err := conn.Channel()
	if err != nil {
		return err
	}
	if err := channel.Confirm(false); err != nil {
		return err
	}
	return do(channel)
}

// declare takes how many members the queue is to have, on the node that was reached and on others.
func (a application) declare(name, queueType string, members int32) error {
	return a.use(func(channel *amqp.Channel) error {
		arguments := amqp.Table{"x-queue-type": queueType, "x-queue-leader-locator": "client-local"}
		if size := map[string]string{"quorum": "x-quorum-initial-group-size", "stream": "x-initial-cluster-size"}[queueType]; size != "" {
			arguments[size] = members
		}
		_, err := channel.QueueDeclare(name, true, false, false, false, arguments)
		return err
	})
}

func (a application) remove(queue string) error {
	return a.use(func(channel *amqp.Channel) error {
		_, err := channel.QueueDelete(queue, false, false, false)
		return err
	})
}

// publish returns nil only if the broker confirmed the message.
func publish(channel *amqp.Channel, queue string, number int) error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	message := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(strconv.Itoa(number))}
	confirmation, err := channel.PublishWithDeferredConfirmWithContext(ctx, "", queue, false, false, message)
	if err != nil {
		return err
	}
	if confirmed, err := confirmation.WaitContext(ctx); !confirmed {
		return errors.Join(err, errors.New("the message was not confirmed"))
	}
	return nil
}

// fill publishes that many messages, and returns their numbers.
func (s fixture) fill(a application, queue string, count int) (numbers []int) {
	s.Helper()
	s.Must(a.use(func(channel *amqp.Channel) error {
		for number := range count {
			if err := publish(channel, queue, number); err != nil {
				return err
			}
			numbers = append(numbers, number)
		}
		return nil
	}))
	return numbers
}

// expect consumes until every one of the numbers has come.
func (s fixture) expect(a application, queue string, numbers []int, arguments amqp.Table) {
	s.Helper()
	missing := map[string]bool{}
	for _, number := range numbers {
		missing[strconv.Itoa(number)] = true
	}
	s.Must(harness.Equal("there are messages to expect", len(missing) > 0, true))
	harness.Eventually(s.TB, func() error {
		return a.use(func(channel *amqp.Channel) error {
			if err := channel.Qos(500, 0, false); err != nil {
				return err
			}
			deliveries, err := channel.Consume(queue, "", false, false, false, false, arguments)
			for err == nil && len(missing) > 0 {
				select {
				case delivery := <-deliveries:
					delete(missing, string(delivery.Body))
					err = delivery.Ack(false)
				case <-time.After(5 * time.Second):
					err = fmt.Errorf("%d of %d confirmed messages of %s have not arrived", len(missing), len(numbers), queue)
				}
			}
			return err
		})
	})
}

var nextNumber atomic.Int64

// publishing runs do while an application publishes to the quorum queue orders, and then checks that every confirmed message arrives.
func (s fixture) publishing(do func()) {
	s.Helper()
	a := s.application()
	ctx, stop := context.WithCancel(s.Context())
	var confirmed []int
	var count atomic.Int64
	var publisher sync.WaitGroup
	publisher.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			_ = a.use(func(channel *amqp.Channel) error {
				for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
					number := int(nextNumber.Add(1))
					if err := publish(channel, "orders", number); err != nil {
						return err
					}
					confirmed = append(confirmed, number)
					count.Add(1)
				}
				return nil
			})
		}
	})
	defer publisher.Wait()
	defer stop()
	awaitMore := func() {
		goal := count.Load() + 20
		s.Eventually(func() error { return harness.Equal("messages are being confirmed", count.Load() >= goal, true) })
	}
	awaitMore()
	do()
	awaitMore()
	stop()
	publisher.Wait()
	s.expect(a, "orders", confirmed, nil)
	s.Logf("all %d confirmed messages arrived", len(confirmed))
}
