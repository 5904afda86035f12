package rabbitmq

import (
	"context"
	"fmt"
	"io"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/rabbitmq/cluster"
	"berth.dev/berth/internal/controller/rabbitmq/specs"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/report"
)

// Explanation says what a cluster waits for, node by node.
type Explanation struct {
	report.Subject

	Binding      string `json:"binding,omitempty"`
	QuorumStatus string `json:"quorumStatus,omitempty"`
	// PendingUpdate says why the pods are not those that berth would make, and how to ask for those.
	PendingUpdate string            `json:"pendingUpdate,omitempty"`
	Nodes         []NodeExplanation `json:"nodes"`
}

// NodeExplanation says how one pod stands.
type NodeExplanation struct {
	Pod      string `json:"pod"`
	Ready    bool   `json:"ready"`
	UpToDate bool   `json:"upToDate"`
	Why      string `json:"why"`
}

// Explain reads the pods as they are now.
func Explain(ctx context.Context, reader client.Reader, key client.ObjectKey) (report.Printer, error) {
	object := &rabbitmqv1.RabbitmqCluster{}
	if err := reader.Get(ctx, key, object); err != nil {
		return nil, err
	}
	state, err := cluster.Observe(ctx, reader, object)
	if err != nil {
		return nil, err
	}
	explanation := &Explanation{
		Subject:      report.SubjectOf(kind, object, cluster.OutcomeOf(object)),
		Binding:      bindingOf(object),
		QuorumStatus: object.Status.QuorumStatus,
		Nodes:        []NodeExplanation{},
	}
	if pending := cluster.Conditions(object).Current(api.ConditionUpdatePending); pending != nil {
		explanation.PendingUpdate = pending.Message
	}
	if state.Set == nil || state.Set.Status.ObservedGeneration == 0 {
		return explanation, nil
	}
	for ordinal := range *state.Set.Spec.Replicas {
		explanation.Nodes = append(explanation.Nodes, explainNode(specs.Broker{RabbitmqCluster: object}, state, ordinal))
	}
	return explanation, nil
}

func explainNode(broker specs.Broker, state *cluster.Snapshot, ordinal int32) NodeExplanation {
	node := NodeExplanation{Pod: broker.PodName(ordinal), Why: "running"}
	if pod := state.Pods[ordinal]; pod != nil {
		node.Ready = kube.IsPodReady(pod)
		node.UpToDate = state.IsUpToDate(pod)
	}
	if wait := state.NodeOutcome(ordinal).Message; wait != "" {
		node.Why = wait
	} else if ordinal >= broker.Replicas() {
		node.Why = "to be taken out"
	}
	return node
}

// Print writes a line for each node.
func (e *Explanation) Print(w io.Writer) {
	e.Subject.Print(w)
	if e.PendingUpdate != "" {
		fmt.Fprintln(w, "\nAn update is pending:", humanize.Printable(e.PendingUpdate))
	}
	if len(e.Nodes) == 0 {
		return
	}
	lines := [][]string{{"pod", "ready", "up to date", "why"}}
	for _, node := range e.Nodes {
		lines = append(lines, []string{node.Pod, yesOrNo(node.Ready), yesOrNo(node.UpToDate), node.Why})
	}
	fmt.Fprintln(w)
	report.Columns(w, lines)
	if e.QuorumStatus != "" {
		fmt.Fprintln(w, "\nQuorum:", humanize.Printable(e.QuorumStatus))
	}
}

func yesOrNo(value bool) string {
	if value {
		return "yes"
	}
	return "no"
}
