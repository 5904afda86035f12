package install

import "testing"

// Helm fails to create the second.
func TestTheChartHasNoObjectTwice(t *testing.T) {
	values, err := Defaults()
	if err != nil {
		t.Fatal(err)
	}
	values.Boot.URL = "http://192.0.2.10"
	documents, err := Plan{Namespace: DefaultNamespace, Values: values}.Manifests()
	if err != nil {
		t.Fatal(err)
	}
	seen := map[string]bool{}
	for _, document := range documents {
		id := document.GetKind() + "/" + document.GetName()
		if seen[id] {
			t.Errorf("%s is there twice", id)
		}
		seen[id] = true
	}
}
