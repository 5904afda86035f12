package podcheck

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestPrivileges(t *testing.T) {
	parse := func(fields string) *corev1.PodSpec {
		pod := &corev1.PodSpec{}
		if err := yaml.UnmarshalStrict([]byte("{"+fields+"}"), pod); err != nil {
			t.Fatal(err)
		}
		return pod
	}
	container := func(security string) string { return "containers: [{name: c, securityContext: {" + security + "}}]" }
	path := func(path string) string { return "volumes: [{name: v, hostPath: {path: " + path + "}}]" }
	for _, test := range []struct{ wanted, running, refused string }{
		{wanted: container("runAsUser: 1001, capabilities: {drop: [ALL]}")},
		{wanted: "hostNetwork: true", refused: "hostNetwork"},
		{wanted: "hostPID: true", refused: "hostPID"},
		{wanted: "hostIPC: true", refused: "hostIPC"},
		{wanted: path("/"), refused: "hostPath /"},
		{wanted: "securityContext: {runAsUser: 0}", refused: "root"},
		{wanted: container("runAsNonRoot: false"), refused: "root"},
		{wanted: "initC" + container("privileged: true")[1:], refused: "privileged from the container c"},
		{wanted: container("allowPrivilegeEscalation: true"), refused: "allowPrivilegeEscalation"},
		{wanted: container("readOnlyRootFilesystem: false"), refused: "readOnlyRootFilesystem"},
		{wanted: container("capabilities: {add: [SYS_ADMIN]}"), refused: "SYS_ADMIN"},
		{wanted: path("/data"), running: path("/data")},
		{wanted: path("/"), running: path("/data"), refused: "hostPath /"},
	} {
		err := Privileges(parse(test.wanted), parse(test.running))
		if (err != nil) != (test.refused != "") || !strings.Contains(fmt.Sprint(err), test.refused) {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}
