package boot

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/assign"
	"berth.dev/berth/internal/controller/metal/boot/progress"
	"berth.dev/berth/internal/runtime/kube"
)

// apiTimeout bounds what one request asks of the API server.
const apiTimeout = 20 * time.Second

var errNoClaim = errors.New("no claim holds a machine with that UUID")

// visit is a request for a machine that a claim holds.
type visit struct {
	server *metalv1.Server
	claim  *metalv1.ServerClaim
	// base is the start of the addresses that have the token.
	base string
}

func (v *visit) image() *metalv1.ResolvedImage { return v.claim.Status.Boot.Image }

func (s *Service) baseOf(server *metalv1.Server, token string) string {
	return s.URL + "/boot/" + url.PathEscape(strings.ToLower(server.Spec.SystemUUID)) + "/" + token
}

// Grant gives the boot a token, and returns the address of its image, for the BMC.
func (s *Service) Grant(server *metalv1.Server, boot *metalv1.BootStatus) (address, token string) {
	token, file := progress.Issue(boot), ukiFile
	if boot.Source == string(metalv1.BootVirtualMedia) {
		file = discFile
	}
	return s.baseOf(server, token) + "/" + file, token
}

// find reads the server and its claim from the API server, so that a token ends the moment its claim does.
func (s *Service) find(ctx context.Context, id string) (*visit, error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	for _, spelling := range spellings(id) {
		var servers metalv1.ServerList
		if err := s.directory.List(ctx, &servers, client.MatchingFields{uuidIndex: spelling}); err != nil {
			return nil, err
		}
		for _, listed := range servers.Items {
			ref := listed.Spec.ServerClaimRef
			if ref == nil || ref.Name == "" || ref.Namespace == "" {
				continue
			}
			server, serverErr := kube.Find[metalv1.Server](ctx, s.live, "", listed.Name)
			claim, claimErr := kube.Find[metalv1.ServerClaim](ctx, s.live, ref.Namespace, ref.Name)
			if err := errors.Join(serverErr, claimErr); err != nil {
				return nil, err
			}
			if claim != nil && claim.DeletionTimestamp == nil && assign.Holds(claim, server) && !server.IsParked() {
				return &visit{server: server, claim: claim}, nil
			}
		}
	}
	return nil, errNoClaim
}

// spellings adds the UUID with its first three fields reversed, on whose byte order firmware and BMCs disagree.
func spellings(id string) []string {
	swapped, err := uuid.Parse(id)
	if err != nil {
		return []string{strings.ToLower(id)}
	}
	slices.Reverse(swapped[:4])
	slices.Reverse(swapped[4:6])
	slices.Reverse(swapped[6:8])
	return []string{strings.ToLower(id), swapped.String()}
}

// note edits the claim's status. If another write came first, the claim is read again and so is decided on again.
func (s *Service) note(ctx context.Context, v *visit, edit func()) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), apiTimeout)
	defer cancel()
	return kube.Retry(func() error {
		err := kube.UpdateStatus(ctx, s.live, v.claim, edit)
		if !kube.IsStale(err) {
			return err
		}
		current, findErr := s.find(ctx, v.server.Spec.SystemUUID)
		if findErr != nil {
			return findErr
		}
		v.server, v.claim = current.server, current.claim
		return err
	})
}
