package instances

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/controller/mysql/workload"
	"berth.dev/berth/internal/instance/mysql/member"
)

func TestCallAll(t *testing.T) {
	w := &workload.Workload{Cluster: specs.Cluster{PerconaServerMySQL: &perconav1.PerconaServerMySQL{}}}
	for ordinal, address := range []string{"192.0.2.1", "192.0.2.2", "192.0.2.3", ""} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: w.Cluster.PodName(ordinal)}, Status: corev1.PodStatus{PodIP: address}}
		w.Pods = append(w.Pods, pod)
	}
	timedOut := errors.New("timed out")
	// Member 0 answers at every address.
	responses := CallAll(w, Responses{2: {Err: timedOut}}, func(ordinal int, _ *corev1.Pod) (*member.State, error) {
		if ordinal > 1 {
			t.Errorf("member %d was called, which has failed before or has no address", ordinal)
		}
		return &member.State{Ordinal: 0}, nil
	})
	if got := slices.Sorted(maps.Keys(responses.States())); !slices.Equal(got, []int{0}) {
		t.Errorf("there are states of the members %v", got)
	}
	if len(responses) != 3 || !errors.Is(responses[2].Err, timedOut) {
		t.Errorf("the responses are %v", responses)
	}
}

func TestRootCause(t *testing.T) {
	for want, err := range map[string]error{
		"timed out":          fmt.Errorf("dial 192.0.2.1:6451: %w", context.DeadlineExceeded),
		"connection refused": fmt.Errorf("post: %w", fmt.Errorf("dial 192.0.2.1:6451: %w", syscall.ECONNREFUSED)),
	} {
		if got := RootCause(err); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
