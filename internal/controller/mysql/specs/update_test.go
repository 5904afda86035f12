package specs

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
	if got := set.Annotations[askedAnnotation]; got != "2a214e1b50ce165851de3584" || len(set.Annotations[builtAnnotation]) != len(got) {
		t.Errorf("the annotations %v no longer have the digest of %s, and one as long for the template", set.Annotations, want)
	}
}
