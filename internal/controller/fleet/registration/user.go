package registration

import (
	"context"
	"crypto"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/fleet/protocol"
)

// IssueUser returns a client certificate and its key, in PEM.
func IssueUser(
	ctx context.Context, hub client.Client, user string, groups []string, life time.Duration,
) (certificate, key []byte, err error) {
	if isReservedName(user) || slices.ContainsFunc(groups, isReservedName) {
		return nil, nil, errors.New("a user or group cannot be empty, " +
			"or begin with system: as those of Kubernetes and of agents do; choose another name")
	}
	key, err = keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return nil, nil, err
	}
	signer, err := keyutil.ParsePrivateKeyPEM(key)
	if err != nil {
		return nil, nil, err
	}
	request, err := protocol.NewClientRequest(signer.(crypto.Signer), pkix.Name{CommonName: user, Organization: groups})
	if err != nil {
		return nil, nil, err
	}
	request.GenerateName = "berth-user-"
	request.Spec.ExpirationSeconds = new(int32(life.Seconds()))
	if err := hub.Create(ctx, request); err != nil {
		return nil, nil, err
	}
	protocol.Decide(request, certificatesv1.CertificateApproved, "BerthKubeconfig", "approved with berth kubeconfig", time.Now())
	if err := hub.SubResource("approval").Update(ctx, request); err != nil {
		return nil, nil, err
	}
	err = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, protocol.SigningTimeout, true, func(ctx context.Context) (bool, error) {
		err := hub.Get(ctx, client.ObjectKeyFromObject(request), request)
		return len(request.Status.Certificate) > 0, err
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		err = fmt.Errorf("the request %s %s", request.Name, protocol.NotIssuedMessage)
	}
	return request.Status.Certificate, key, err
}

func isReservedName(name string) bool { return name == "" || strings.HasPrefix(name, "system:") }
