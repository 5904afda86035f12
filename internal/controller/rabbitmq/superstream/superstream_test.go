package superstream

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	rabbitmqv1alpha1 "berth.dev/berth/api/rabbitmq/v1alpha1"
	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/rabbitmq/topologystatus"
	"berth.dev/berth/internal/runtime/status"
)

func orders() *rabbitmqv1alpha1.SuperStream {
	return &rabbitmqv1alpha1.SuperStream{
		ObjectMeta: metav1.ObjectMeta{Name: "orders"},
		Spec:       rabbitmqv1alpha1.SuperStreamSpec{Partitions: 2, RoutingKeys: []string{"eu", "a b"}},
	}
}

func TestDesiredChildren(t *testing.T) {
	children := desiredChildren(orders())
	var got []string
	for _, child := range children {
		got = append(got, child.GetName()+":"+child.GetLabels()[routingKeyLabel])
	}
	want := []string{"orders-exchange:", "orders-partition-0:eu", "orders-binding-0:eu", "orders-partition-1:", "orders-binding-1:"}
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
	if queue := children[3].(*rabbitmqv1.Queue).Spec; queue.Name != "orders-a b" || queue.Type != "stream" {
		t.Errorf("the second partition is %+v", queue)
	}
	binding := children[4].(*rabbitmqv1.Binding).Spec
	if binding.Source != "orders" || binding.Destination != "orders-a b" || binding.RoutingKey != "a b" {
		t.Errorf("the second binding is %+v", binding)
	}
}

func TestSummarize(t *testing.T) {
	ready := topologystatus.Declared
	refused := status.Stalled("Refused", "no")
	for name, c := range map[string]struct {
		outcomes []status.Outcome
		want     status.Outcome
	}{
		"all are ready": {[]status.Outcome{ready, ready, ready, ready, ready}, ready},
		"the first that is not counts": {
			[]status.Outcome{ready, refused, status.Waiting("QueueMissing", "")},
			status.Stalled("Refused", "orders-partition-0: no"),
		},
		"one has no status yet": {
			[]status.Outcome{ready},
			status.Outcome{State: status.StatePending, Reason: "Error", Message: "orders-partition-0 is being declared"},
		},
	} {
		children := desiredChildren(orders())
		for i, outcome := range c.outcomes {
			_, topology := children[i].Topology()
			topologystatus.Record(status.ConditionsOf(children[i], &topology.Conditions), outcome)
		}
		if got := summarize(children); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
