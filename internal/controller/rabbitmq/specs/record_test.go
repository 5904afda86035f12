package specs

import (
	"encoding/json"
	"testing"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
)

// If this fails, the build would restart every broker that an earlier one runs.
func TestWhatWasAskedOfPodsKeepsItsDigest(t *testing.T) {
	b := Broker{RabbitmqCluster: &rabbitmqv1.RabbitmqCluster{}}
	err := json.Unmarshal([]byte(`{"metadata": {"name": "mq"}, "spec": {"image": "i", "replicas": 3, "resources": {"limits": {"memory": "1Gi"}}}}`), b.RabbitmqCluster)
	if err != nil {
		t.Fatal(err)
	}
	const want = "5e454d0f389c"
	if record, err := b.Record(b.SecretName()); err != nil || record.Spec != want || len(record.Pods) != len(want) {
		t.Errorf("got %+v and %v, want the spec's digest %s, and one as long for the pods", record, err, want)
	}
}
