package rabbitmqctl

import (
	"encoding/json"
	"testing"
)

func TestRunningNodesOfEitherFormat(t *testing.T) {
	for _, running := range []string{`["rabbit@a.x","rabbit@b.x"]`, `"rabbit@a.xrabbit@b.x"`} {
		var cluster ClusterStatus
		if err := json.Unmarshal([]byte(`{"running_nodes":`+running+`}`), &cluster); err != nil {
			t.Fatal(err)
		}
		for member, want := range map[string]bool{"rabbit@a.x": true, "rabbit@b.x": true, "rabbit@c.x": false, "": false} {
			if cluster.IsRunning(member) != want {
				t.Errorf("of %s, %q is running: want %t", running, member, want)
			}
		}
	}
}
