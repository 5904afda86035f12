package gslbs

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/engine"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

func TestConditions(t *testing.T) {
	const good = "HostsServed=True/Served Healthy=True/Healthy "
	withHost := &source.Observation{Hosts: []source.Host{{}}}
	taken := []status.Outcome{status.Waiting("HostTaken", "taken")}
	drained := []status.Outcome{status.Waiting("Drained", "drained")}
	for name, test := range map[string]struct {
		result     engine.Result
		ingressErr error
		want       string
	}{
		"all is well": {
			result: engine.Result{Observed: withHost},
			want:   good + "Ready=True/Healthy",
		},
		"no hosts": {
			result: engine.Result{Observed: &source.Observation{}},
			want:   "HostsServed=True/Served Healthy=False/NoHosts Ready=False/NoHosts",
		},
		"unhealthy": {
			result: engine.Result{Observed: withHost, Unhealthy: drained},
			want:   "HostsServed=True/Served Healthy=False/Drained Ready=False/Drained",
		},
		"unserved and unhealthy": {
			result: engine.Result{Observed: withHost, Unserved: taken, Unhealthy: drained},
			want:   "HostsServed=False/HostTaken Healthy=False/Drained Ready=False/HostTaken",
		},
		"an unknown tag": {
			result: engine.Result{Observed: withHost, UnknownTags: []string{"ue"}},
			want:   good + "Ready=True/Healthy Unsupported=True/FieldsHaveNoEffect",
		},
		"an Ingress of another owner": {
			result:     engine.Result{Observed: withHost},
			ingressErr: kube.ErrNotOwned,
			want:       good + "Ready=False/IngressNotOwned",
		},
		"an invalid Ingress": {
			result:     engine.Result{Observed: withHost},
			ingressErr: apierrors.NewInvalid(source.Ingress, "web", nil),
			want:       good + "Ready=False/InvalidIngress Stalled=True/InvalidIngress",
		},
		"a write that fails": {
			result:     engine.Result{Observed: withHost},
			ingressErr: errors.New("timeout"),
			want:       good + "Ready=False/Error",
		},
	} {
		g := source.GslbOf(&k8gbv1.Gslb{})
		setStatus(g, &test.result, "eu", outcomesOf(classify(test.ingressErr, "Ingress", "web")))
		var conditions []string
		for _, condition := range g.Status.Conditions {
			conditions = append(conditions, fmt.Sprintf("%s=%s/%s", condition.Type, condition.Status, condition.Reason))
		}
		if got := strings.Join(conditions, " "); got != test.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, test.want)
		}
	}
}

func TestSummarizePutsTheMostUrgentProblemFirst(t *testing.T) {
	waiting := status.Waiting("Waits", "c")
	problems := []status.Outcome{waiting, status.Retrying(errors.New("b")), waiting, status.Stalled("Stalls", "a")}
	if got, want := Summarize(problems, status.Outcome{}), status.Stalled("Stalls", "a; b; c"); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
