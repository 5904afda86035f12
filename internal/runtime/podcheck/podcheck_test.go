package podcheck

import (
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestExitAndStuck(t *testing.T) {
	containers := func(name string, state corev1.ContainerState) corev1.PodStatus {
		return corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: name, State: state}}}
	}
	ended := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 3, Reason: "Error", Message: "why"}}
	notPulled := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull"}}
	ready := []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	for name, c := range map[string]struct {
		status  corev1.PodStatus
		exit    *Exit
		isStuck bool
	}{
		"starting":        {corev1.PodStatus{}, nil, false},
		"running":         {corev1.PodStatus{Conditions: ready}, nil, false},
		"not pulled":      {containers("check", notPulled), nil, true},
		"ended":           {containers("check", ended), &Exit{Code: 3, Reason: "Error", Message: "why"}, false},
		"a sidecar ended": {containers("sidecar", ended), nil, false},
		"evicted":         {corev1.PodStatus{Phase: corev1.PodFailed, Message: "no memory"}, &Exit{Code: -1, Message: "no memory"}, false},
	} {
		pod := &corev1.Pod{Status: c.status}
		exit := exitOf(pod, "check")
		if _, isStuck := (Check{Pod: pod}).Stuck(); !reflect.DeepEqual(exit, c.exit) || isStuck != c.isStuck {
			t.Errorf("%s: got the exit %+v, and stuck is %t", name, exit, isStuck)
		}
	}
}
