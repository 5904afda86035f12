package specs

import (
	"net"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	perconav1 "berth.dev/berth/api/percona/v1"
)

// certificate has the few fields of cert-manager's kind that berth sets. Its module would bring all of cert-manager's dependencies.
type certificate struct {
	metav1.TypeMeta `json:",inline"`

	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		SecretName     string                     `json:"secretName"`
		SecretTemplate perconav1.Metadata         `json:"secretTemplate"`
		CommonName     string                     `json:"commonName"`
		DNSNames       []string                   `json:"dnsNames"`
		IPAddresses    []string                   `json:"ipAddresses,omitempty"`
		Usages         []string                   `json:"usages"`
		IssuerRef      *perconav1.IssuerReference `json:"issuerRef,omitempty"`
	} `json:"spec"`
}

// Certificate asks cert-manager for the servers' Secret, with labels that have the finalizer delete it.
func (c Cluster) Certificate() *unstructured.Unstructured {
	wanted := certificate{
		TypeMeta: metav1.TypeMeta{APIVersion: "cert-manager.io/v1", Kind: "Certificate"},
		Metadata: c.Meta(c.TLSName(), MySQL),
	}
	spec := &wanted.Spec
	spec.SecretName = c.TLSName()
	spec.SecretTemplate.Labels = wanted.Metadata.Labels
	spec.CommonName = c.NameOf(MySQL)
	spec.Usages = []string{"digital signature", "key encipherment", "server auth", "client auth"}
	if c.Spec.TLS != nil {
		spec.IssuerRef = c.Spec.TLS.IssuerConf
	}
	for _, name := range c.HostNames() {
		if net.ParseIP(name) != nil {
			spec.IPAddresses = append(spec.IPAddresses, name)
		} else {
			spec.DNSNames = append(spec.DNSNames, name)
		}
	}
	// This fails only for types that JSON cannot hold.
	content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&wanted)
	return &unstructured.Unstructured{Object: content}
}
