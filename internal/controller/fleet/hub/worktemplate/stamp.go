// Package worktemplate turns a ManifestWorkReplicaSet's template into the spec of one cluster's work. It does no I/O.
package worktemplate

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/internal/controller/fleet/protocol"
)

// These match within JSON text, and never past the end of one of its strings.
var (
	placeholder = regexp.MustCompile(`\$\$\{berth\.|\$\{berth\.(?:[^}"\\]|\\.)*\}?`)
	labelForm   = regexp.MustCompile(`^\$\{berth\.cluster\.labels\.([\w./-]+?)(:-(.*))?\}$`)
)

// Template is a spec with gaps.
type Template struct {
	// texts has one more entry than gaps, and surrounds them.
	texts       [][]byte
	gaps        []gap
	digest      [sha256.Size]byte
	deletesData bool
}

// gap stands for a label's value, or with no label for the cluster's name.
type gap struct {
	label, fallback string
	optional        bool
}

// Parse fails for a placeholder that it does not know.
func Parse(spec *workv1.ManifestWorkSpec, deletesData bool) (*Template, error) {
	content, err := json.Marshal(spec)
	if err != nil {
		return nil, err
	}
	t := &Template{digest: sha256.Sum256(content), deletesData: deletesData}
	var text []byte
	done := 0
	for _, span := range placeholder.FindAllIndex(content, -1) {
		found := string(content[span[0]:span[1]])
		text, done = append(text, content[done:span[0]]...), span[1]
		switch label := labelForm.FindStringSubmatch(found); {
		case found == "$${berth.":
			text = append(text, found[1:]...)
			continue
		case found == "${berth.cluster.name}":
			t.gaps = append(t.gaps, gap{})
		case label != nil:
			t.gaps = append(t.gaps, gap{label[1], label[3], label[2] != ""})
		default:
			return nil, fmt.Errorf("the template has %.80s: write ${berth.cluster.name} or ${berth.cluster.labels.KEY}, or begin with $$ to keep the text", found)
		}
		t.texts, text = append(t.texts, text), nil
	}
	t.texts = append(t.texts, append(text, content[done:]...))
	return t, nil
}

// Digest tells the template from others.
func (t *Template) Digest() string { return fmt.Sprintf("%.10x", t.digest) }

// Stamp is the template as it is for one cluster.
type Stamp struct {
	template *Template
	// values need no escaping: names and labels have no such characters, and fallbacks are JSON already.
	values []string
	// guarded is for an agent that does not spare data by itself.
	guarded bool
}

// For fails if the cluster lacks a label.
func (t *Template) For(cluster metav1.Object) (Stamp, error) {
	s := Stamp{t, make([]string, len(t.gaps)), !t.deletesData && !protocol.HasOwnAgent(cluster)}
	for i, g := range t.gaps {
		switch value, has := cluster.GetLabels()[g.label]; {
		case g.label == "":
			s.values[i] = cluster.GetName()
		case has:
			s.values[i] = value
		case g.optional:
			s.values[i] = g.fallback
		default:
			return s, fmt.Errorf("it has no label %s: add that, or write ${berth.cluster.labels.%[1]s:-DEFAULT}", g.label)
		}
	}
	return s, nil
}

// Digest changes when Spec does, and costs far less.
func (s Stamp) Digest() string {
	return fmt.Sprintf("%.10x", sha256.Sum256(fmt.Appendf(nil, "%x %q %t", s.template.digest, s.values, s.guarded)))
}

// Spec fills the gaps.
func (s Stamp) Spec() (spec workv1.ManifestWorkSpec, _ error) {
	var content bytes.Buffer
	for i, text := range s.template.texts {
		content.Write(text)
		if i < len(s.values) {
			content.WriteString(s.values[i])
		}
	}
	if err := json.Unmarshal(content.Bytes(), &spec); err != nil || !s.guarded {
		return spec, err
	}
	err := orphanData(&spec)
	return spec, err
}
