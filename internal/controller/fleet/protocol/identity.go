package protocol

import (
	"crypto"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/runtime/digest"
)

const (
	subjectPrefix  = api.AgentUserPrefix
	allClusters    = "managed-clusters"
	ownAgentPrefix = "berth-"
)

// Identity is whom a member's certificate names.
type Identity struct{ Cluster, Agent string }

// User is the certificate's common name.
func (i Identity) User() string { return subjectPrefix + i.Cluster + ":" + i.Agent }

// Group is the group of all agents of one cluster.
func Group(cluster string) string { return subjectPrefix + cluster }

// BootstrapUser is whom the cluster's bootstrap token names.
func BootstrapUser(cluster string) string {
	return "system:serviceaccount:" + cluster + ":" + BootstrapServiceAccount
}

// IdentityOf reads a user's name, and reports whether it is an agent's.
func IdentityOf(user string) (Identity, bool) {
	rest, isAgent := strings.CutPrefix(user, subjectPrefix)
	cluster, agent, _ := strings.Cut(rest, ":")
	isValid := CheckName(cluster) == nil && agent != "" && !strings.Contains(agent, ":")
	return Identity{Cluster: cluster, Agent: agent}, isAgent && isValid
}

// AgentOf names an agent after its first key, so that a stolen bootstrap token gets no certificate.
func AgentOf(key crypto.PublicKey) (string, error) {
	encoded, err := x509.MarshalPKIXPublicKey(key)
	if err != nil {
		return "", err
	}
	return ownAgentPrefix + digest.Short(encoded, 16), nil
}

// RequestName is the name of every request by berth's agent, so that it needs the right to read no other.
func RequestName(cluster string) string { return cluster + ".berth" }

// NewRequest asks for a client certificate for the key.
func (i Identity) NewRequest(key crypto.Signer) (*certificatesv1.CertificateSigningRequest, error) {
	subject := pkix.Name{CommonName: i.User(), Organization: []string{Group(i.Cluster), Group(allClusters)}}
	request, err := NewClientRequest(key, subject)
	request.ObjectMeta = ObjectMeta(i.Cluster, "", RequestName(i.Cluster))
	return request, err
}

// NewClientRequest asks for a client certificate with any subject.
func NewClientRequest(key crypto.Signer, subject pkix.Name) (*certificatesv1.CertificateSigningRequest, error) {
	content, err := certutil.MakeCSR(key, &subject, nil, nil)
	return &certificatesv1.CertificateSigningRequest{Spec: certificatesv1.CertificateSigningRequestSpec{
		Request:    content,
		SignerName: certificatesv1.KubeAPIServerClientSignerName,
		Usages:     []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth},
	}}, err
}

// ReadRequest returns whom a request is for. It fails unless the certificate would be for the labelled cluster and nothing more.
func ReadRequest(request *certificatesv1.CertificateSigningRequest) (Identity, crypto.PublicKey, error) {
	block, _ := pem.Decode(request.Spec.Request)
	if block == nil {
		return Identity{}, nil, errors.New("it is not PEM")
	}
	content, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return Identity{}, nil, err
	}
	identity, isAgent := IdentityOf(content.Subject.CommonName)
	groups := slices.DeleteFunc(content.Subject.Organization, func(group string) bool { return group == Group(allClusters) })
	switch {
	case request.Spec.SignerName != certificatesv1.KubeAPIServerClientSignerName:
		err = errors.New("it is for another signer")
	case !isAgent || identity.Cluster != request.Labels[clusterv1.ClusterNameLabelKey]:
		err = errors.New("its common name is not that of an agent of the cluster in its label")
	case !slices.Equal(groups, []string{Group(identity.Cluster)}):
		err = errors.New("its organisations are not those of that cluster")
	case len(content.DNSNames)+len(content.IPAddresses)+len(content.URIs)+len(content.EmailAddresses) > 0:
		err = errors.New("it asks for further names")
	}
	return identity, content.PublicKey, err
}

// Decision returns a request's condition Denied or Failed if it has one, else Approved, else nil.
func Decision(request *certificatesv1.CertificateSigningRequest) *certificatesv1.CertificateSigningRequestCondition {
	var approved *certificatesv1.CertificateSigningRequestCondition
	for _, condition := range request.Status.Conditions {
		switch condition.Type {
		case certificatesv1.CertificateDenied, certificatesv1.CertificateFailed:
			return &condition
		case certificatesv1.CertificateApproved:
			approved = &condition
		}
	}
	return approved
}

// Decide adds the condition Approved or Denied, to be sent to the subresource approval.
func Decide(
	request *certificatesv1.CertificateSigningRequest, decision certificatesv1.RequestConditionType, reason, message string, now time.Time,
) {
	request.Status.Conditions = append(request.Status.Conditions, certificatesv1.CertificateSigningRequestCondition{
		Type:           decision,
		Status:         corev1.ConditionTrue,
		Reason:         reason,
		Message:        message,
		LastUpdateTime: metav1.NewTime(now),
	})
}

// NotIssuedMessage ends the message about an approved request that gets no certificate.
const NotIssuedMessage = "was approved, but the hub issues no certificate for it; some hosted clusters, such as EKS, never sign for " +
	certificatesv1.KubeAPIServerClientSignerName + ": use a hub that does, such as berth up"

// SigningTimeout is how long a signer may take before a request is reported as not issued.
const SigningTimeout = 10 * time.Second
