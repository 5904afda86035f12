// Package worktemplate renders a ManifestWorkReplicaSet's template into the spec of one cluster's work. It does no I/O.
package worktemplate

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/digest"
)

const (
	escapedPrefix   = "$${berth."
	namePlaceholder = "${berth.cluster.name}"
)

// These match within JSON text, and never past the end of one of its strings.
var (
	placeholderPattern = regexp.MustCompile(`\$\$\{berth\.|\$\{berth\.(?:[^}"\\]|\\.)*\}?`)
	labelPattern       = regexp.MustCompile(`^\$\{berth\.cluster\.labels\.([\w./-]+?)(:-(.*))?\}$`)
)

// Template is a work's spec with placeholders.
type Template struct {
	// literals has the JSON before, between and after the placeholders, and so one more entry than those.
	literals     [][]byte
	placeholders []placeholder
	digest       [sha256.Size]byte
	deletesData  bool
	outline      func() (*Template, error)
}

// placeholder stands for the value of a cluster's label, or for the cluster's name if it has no label.
type placeholder struct {
	label        string
	hasDefault   bool
	defaultValue string
}

// Parse fills in the Secrets that a spec asks for, and finds its placeholders. It fails for one that it does not know.
func Parse(spec *workv1.ManifestWorkSpec, secrets Secrets, deletesData bool) (*Template, error) {
	filled, secretUIDs, err := withSecrets(spec, secrets)
	if err != nil {
		return nil, err
	}
	content, err := json.Marshal(filled)
	if err != nil {
		return nil, err
	}
	template := &Template{
		// The UIDs keep whoever sees the digest, and may not read the Secrets, from trying out passwords against it.
		digest:      sha256.Sum256(slices.Concat(content, []byte(secretUIDs))),
		deletesData: deletesData,
		outline:     sync.OnceValues(func() (*Template, error) { return outlineOf(spec) }),
	}
	var literal []byte
	offset := 0
	for _, span := range placeholderPattern.FindAllIndex(content, -1) {
		start, end := span[0], span[1]
		literal = append(literal, content[offset:start]...)
		offset = end
		text := string(content[start:end])
		if text == escapedPrefix {
			literal = append(literal, escapedPrefix[1:]...)
			continue
		}
		parsed, err := parsePlaceholder(text)
		if err != nil {
			return nil, err
		}
		template.placeholders = append(template.placeholders, parsed)
		template.literals = append(template.literals, literal)
		literal = nil
	}
	template.literals = append(template.literals, append(literal, content[offset:]...))
	return template, nil
}

func parsePlaceholder(text string) (placeholder, error) {
	if text == namePlaceholder {
		return placeholder{}, nil
	}
	match := labelPattern.FindStringSubmatch(text)
	if match == nil {
		return placeholder{}, fmt.Errorf(
			"the template has %.80s: write ${berth.cluster.name} or ${berth.cluster.labels.KEY}, or begin with $$ to keep the text", text)
	}
	return placeholder{label: match[1], hasDefault: match[2] != "", defaultValue: match[3]}, nil
}

// Digest identifies the template. RolloutRecords store it.
func (t *Template) Digest() string { return fmt.Sprintf("%.10x", t.digest) }

// Rendered is a template with the values of one cluster.
type Rendered struct {
	template *Template
	// values need no escaping: names and labels have no such characters, and defaults are JSON already.
	values []string
	// orphansData is set for an agent that would otherwise delete data along with the work.
	orphansData bool
	// team is the hub namespace as whose account the work is applied. It is empty if that has no limit.
	team string
}

// Render looks up the cluster's values, and fails if the cluster lacks a label that has no default.
func (t *Template) Render(cluster metav1.Object) (Rendered, error) {
	values := make([]string, len(t.placeholders))
	for i, p := range t.placeholders {
		value, hasLabel := cluster.GetLabels()[p.label]
		switch {
		case p.label == "":
			values[i] = cluster.GetName()
		case hasLabel:
			values[i] = value
		case p.hasDefault:
			values[i] = p.defaultValue
		default:
			return Rendered{}, fmt.Errorf("it has no label %s: add that, or write ${berth.cluster.labels.%[1]s:-DEFAULT}", p.label)
		}
	}
	return Rendered{template: t, values: values, orphansData: !t.deletesData && !protocol.HasOwnAgent(cluster)}, nil
}

// Digest changes when Spec does, and costs far less. Works store it, so a change in how it is made would roll out every set again.
func (r Rendered) Digest() string {
	content := fmt.Appendf(nil, "%x %q %t", r.template.digest, r.values, r.orphansData)
	return digest.Short(append(content, r.team...), 10)
}

// Spec returns the spec of the cluster's work.
func (r Rendered) Spec() (workv1.ManifestWorkSpec, error) {
	var content bytes.Buffer
	for i, literal := range r.template.literals {
		content.Write(literal)
		if i < len(r.values) {
			content.WriteString(r.values[i])
		}
	}
	var spec workv1.ManifestWorkSpec
	err := json.Unmarshal(content.Bytes(), &spec)
	if r.team != "" {
		limitToTeam(&spec, r.team)
	}
	if err == nil && r.orphansData {
		err = orphanData(&spec)
	}
	return spec, err
}
