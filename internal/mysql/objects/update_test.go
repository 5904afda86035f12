package objects

import (
	"encoding/json"
	"testing"

	perconav1 "berth.dev/berth/api/percona/v1"
)

// If this fails, the build would restart every database that an earlier one runs.
func TestWhatWasAskedOfPodsKeepsItsDigest(t *testing.T) {
	c := Cluster{&perconav1.PerconaServerMySQL{}}
	err := json.Unmarshal([]byte(`{"metadata": {"name": "db", "uid": "u"}, "spec": {"initImage": "unused", "users": [{"name": "app"}], "mysql": {
		"image": "i", "size": 3, "initContainer": {"image": "unused"}, "resources": {"limits": {"memory": "1Gi"}}, "volumeSpec": {"emptyDir": {}}, "sidecars": [{"name": "s"}]}}}`), c.PerconaServerMySQL)
	if err != nil {
		t.Fatal(err)
	}
	const want = `{"pods":{"image":"i","resources":{"limits":{"memory":"1Gi"}}},"init":{},"config":"ua=1","secrets":["db-ssl"],"sidecars":[{"name":"s","resources":{}}],"data":{"emptyDir":{}}}`
	set := c.MemberSet(Inputs{InstanceImage: "any", Tuning: "any", Config: "a=1"}, 3)
	if set.Annotations[askedAnnotation] != digest(json.RawMessage(want)) {
		t.Errorf("the digest is no longer that of %s", want)
	}
}
