package worktemplate

import (
	"encoding/json"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	workv1 "open-cluster-management.io/api/work/v1"
)

var paris = &metav1.ObjectMeta{Name: "paris", Labels: map[string]string{"example.com/zone": "north", "empty": ""}}

type note struct{ Text string }

func specOf(manifests ...string) *workv1.ManifestWorkSpec {
	spec := &workv1.ManifestWorkSpec{}
	for _, manifest := range manifests {
		spec.Workload.Manifests = append(spec.Workload.Manifests, workv1.Manifest{RawExtension: runtime.RawExtension{Raw: []byte(manifest)}})
	}
	return spec
}

// fill returns what becomes of a text in a manifest.
func fill(text string) (string, error) {
	raw, _ := json.Marshal(note{text})
	template, err := Parse(specOf(string(raw)), nil, false)
	if err != nil {
		return "", err
	}
	rendered, err := template.Render(paris)
	if err != nil {
		return "", err
	}
	spec, err := rendered.Spec()
	var filled note
	if err != nil || json.Unmarshal(spec.Workload.Manifests[0].Raw, &filled) != nil {
		panic("filling " + text + " broke the JSON")
	}
	return filled.Text, nil
}

func TestPlaceholders(t *testing.T) {
	for text, want := range map[string]string{
		"${berth.cluster.name}-${berth.cluster.labels.example.com/zone}": "paris-north",
		`${berth.cluster.labels.absent:-a "b"}`:                          `a "b"`,
		"<${berth.cluster.labels.empty:-unused}>":                        "<>",
		"$${berth.cluster.name} ${HOME} $$ {{ .Name }}":                  "${berth.cluster.name} ${HOME} $$ {{ .Name }}",
		"${berth.cluster.labels.absent}":                                 "error: it has no label absent",
		"${berth.cluster.nme}":                                           "error: the template has ${berth.cluster.nme}",
		"${berth.cluster.name":                                           "error: the template has ${berth.cluster.name:",
	} {
		if got, err := fill(text); err == nil && got != want || err != nil && !strings.HasPrefix("error: "+err.Error(), want) {
			t.Errorf("%s gives %q, %v", text, got, err)
		}
	}
}

func FuzzPlaceholders(f *testing.F) {
	f.Add(`${berth.cluster.labels.a:-\"} $${berth.x}`)
	f.Fuzz(func(t *testing.T, text string) {
		text = string([]rune(text))
		if got, err := fill(text); !strings.Contains(text, "${berth.") && (err != nil || got != text) {
			t.Errorf("%q gives %q, %v", text, got, err)
		}
	})
}

// Works and RolloutRecords store these digests, so a change in them would roll out every set again.
func TestDigestsAreStable(t *testing.T) {
	template, err := Parse(specOf(`{"name":"${berth.cluster.name}"}`), nil, false)
	if err != nil {
		t.Fatal(err)
	}
	rendered, err := template.Render(paris)
	if err != nil {
		t.Fatal(err)
	}
	if template.Digest() != "2b9b91d59a2e5b6af747" || rendered.Digest() != "8514195b69913ba709e4" {
		t.Errorf("the digests are %s and %s", template.Digest(), rendered.Digest())
	}
}
