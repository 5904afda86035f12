package rabbitmq

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"sigs.k8s.io/controller-runtime/pkg/client"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/rabbitmq/specs"
	"berth.dev/berth/internal/controller/rabbitmq/topology"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/runtime/status"
)

const kind = "RabbitmqCluster"

func standingOf(cluster *rabbitmqv1.RabbitmqCluster) status.Outcome {
	if cluster.DeletionTimestamp != nil {
		return status.Waiting("Deleting", "it goes once its pods have stopped")
	}
	outcome := conditions(cluster).Outcome()
	if outcome.Reason == reasonApplied {
		// The next pass, which follows at once, says what the pods wait for.
		outcome.State = status.StatePending
	}
	return outcome
}

func bindingOf(cluster *rabbitmqv1.RabbitmqCluster) string {
	if cluster.Status.Binding == nil {
		return ""
	}
	return cluster.Status.Binding.Name
}

// Report lists the brokers and the topology of one namespace or of all.
func Report(ctx context.Context, reader client.Reader, namespace string) ([]report.Table, error) {
	var clusters rabbitmqv1.RabbitmqClusterList
	if err := reader.List(ctx, &clusters, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	table := report.Table{Title: "RabbitMQ clusters", Kind: kind, Facts: []string{"binding"}}
	for _, cluster := range kube.Pointers(clusters.Items) {
		row, broker := table.Add(cluster, standingOf(cluster), bindingOf(cluster)), specs.Broker{RabbitmqCluster: cluster}
		for ordinal := range min(broker.Replicas(), 100) {
			row.WaitsFor("Pod", cluster.Namespace, broker.PodName(ordinal))
		}
	}
	declared, err := topology.Report(ctx, reader, namespace)
	return append([]report.Table{table}, declared...), err
}

// Explanation says what a cluster waits for, node by node.
type Explanation struct {
	report.Subject

	Binding      string `json:"binding,omitempty"`
	QuorumStatus string `json:"quorumStatus,omitempty"`
	// PendingUpdate says why the pods are not those that berth would make, and how to ask for those.
	PendingUpdate string            `json:"pendingUpdate,omitempty"`
	Nodes         []NodeExplanation `json:"nodes"`
}

// NodeExplanation is that of one pod.
type NodeExplanation struct {
	Pod      string `json:"pod"`
	Ready    bool   `json:"ready"`
	UpToDate bool   `json:"upToDate"`
	Why      string `json:"why"`
}

// Explain reads the pods as they are now.
func Explain(ctx context.Context, reader client.Reader, key client.ObjectKey) (report.Printer, error) {
	cluster := &rabbitmqv1.RabbitmqCluster{}
	if err := reader.Get(ctx, key, cluster); err != nil {
		return nil, err
	}
	f, err := readFacts(ctx, reader, cluster)
	if err != nil {
		return nil, err
	}
	e := &Explanation{report.SubjectOf(kind, cluster, standingOf(cluster)), bindingOf(cluster), cluster.Status.QuorumStatus, "", []NodeExplanation{}}
	if pending := conditions(cluster).Current(conditionPending); pending != nil {
		e.PendingUpdate = pending.Message
	}
	if f.set == nil || f.set.Status.ObservedGeneration == 0 {
		return e, nil
	}
	for ordinal := range *f.set.Spec.Replicas {
		pod, why := f.pods[ordinal], "running"
		if ordinal >= f.Replicas() {
			why = "to be taken out"
		}
		e.Nodes = append(e.Nodes, NodeExplanation{f.PodName(ordinal), pod != nil && kube.IsPodReady(pod), pod != nil && f.isCurrent(pod), cmp.Or(f.faultOf(ordinal).Message, why)})
	}
	return e, nil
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
	word := map[bool]string{true: "yes", false: "no"}
	lines := [][]string{{"pod", "ready", "up to date", "why"}}
	for _, n := range e.Nodes {
		lines = append(lines, []string{n.Pod, word[n.Ready], word[n.UpToDate], n.Why})
	}
	fmt.Fprintln(w)
	report.Columns(w, lines)
	if e.QuorumStatus != "" {
		fmt.Fprintln(w, "\nQuorum:", humanize.Printable(e.QuorumStatus))
	}
}
