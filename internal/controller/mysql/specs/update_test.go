package specs

import (
	"encoding/json"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"berth.dev/berth/api"
	perconav1 "berth.dev/berth/api/percona/v1"
)

// If this fails, the build would restart every database that an earlier one runs.
func TestTheDigestOfThePodTemplateInputsIsStable(t *testing.T) {
	const manifest = `{
		"metadata": {"name": "db", "uid": "u"},
		"spec": {
			"initImage": "unused",
			"users": [{"name": "app"}],
			"mysql": {
				"image": "i",
				"size": 3,
				"initContainer": {"image": "unused"},
				"resources": {"limits": {"memory": "1Gi"}},
				"volumeSpec": {"emptyDir": {}},
				"sidecars": [{"name": "s"}]
			}
		}
	}`
	c := Cluster{&perconav1.PerconaServerMySQL{}}
	if err := json.Unmarshal([]byte(manifest), c.PerconaServerMySQL); err != nil {
		t.Fatal(err)
	}
	const want = `{"pods":{"image":"i","resources":{"limits":{"memory":"1Gi"}}},"init":{},"config":"ua=1",` +
		`"secrets":["db-ssl"],"sidecars":[{"name":"s","resources":{}}],"data":{"emptyDir":{}}}`
	set := c.MySQLStatefulSet(Inputs{InstanceImage: "any", Tuning: "any", Config: "a=1"}, 3)
	got := set.Annotations[inputsDigestAnnotation]
	if got != "2a214e1b50ce165851de3584" || len(set.Annotations[templateDigestAnnotation]) != len(got) {
		t.Errorf("the annotations %v no longer have the digest of %s, and one as long for the template", set.Annotations, want)
	}
}

func TestOnlyANewBuildOfBerthMakesAnUpdateUnrequested(t *testing.T) {
	build := func(instanceImage, mysqlImage, request string, replicas int) *appsv1.StatefulSet {
		c := Cluster{&perconav1.PerconaServerMySQL{}}
		c.Annotations = map[string]string{api.UpdateAnnotation: request}
		c.Spec.MySQL.Image = mysqlImage
		c.Spec.MySQL.VolumeSpec = &perconav1.VolumeSpec{EmptyDir: &corev1.EmptyDirVolumeSource{}}
		return c.MySQLStatefulSet(Inputs{InstanceImage: instanceImage}, replicas)
	}
	for name, c := range map[string]struct {
		wanted, stored *appsv1.StatefulSet
		want           bool
	}{
		"the same build":          {build("old", "8.4", "", 3), build("old", "8.4", "", 3), false},
		"a new build":             {build("new", "8.4", "", 3), build("old", "8.4", "", 3), true},
		"with more members":       {build("new", "8.4", "", 5), build("old", "8.4", "", 3), true},
		"with an edit":            {build("new", "8.5", "", 3), build("old", "8.4", "", 3), false},
		"with a new request":      {build("new", "8.4", "2", 3), build("old", "8.4", "1", 3), false},
		"with an old request":     {build("new", "8.4", "1", 3), build("old", "8.4", "1", 3), true},
		"with a request removed":  {build("new", "8.4", "", 3), build("old", "8.4", "1", 3), true},
		"with no pods to restart": {build("new", "8.4", "", 3), build("old", "8.4", "", 0), false},
	} {
		if got := IsUnrequestedUpdate(c.wanted, c.stored); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
