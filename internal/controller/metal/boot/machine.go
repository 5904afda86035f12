package boot

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/assign"
	"berth.dev/berth/internal/controller/metal/boot/progress"
	"berth.dev/berth/internal/controller/metal/index"
	"berth.dev/berth/internal/runtime/kube"
)

// apiTimeout bounds what one request asks of the API server.
const apiTimeout = 20 * time.Second

var errNoClaim = errors.New("no claim holds a machine with that UUID")

// machine is the server that a request is for, and the claim that holds it.
type machine struct {
	server *metalv1.Server
	claim  *metalv1.ServerClaim
	// baseURL is the start of the addresses that have the token.
	baseURL string
}

func (m *machine) image() *metalv1.ResolvedImage { return m.claim.Status.Boot.Image }

// findMachine reads the server and its claim from the API server, so that a token ends the moment its claim does.
func (s *Service) findMachine(ctx context.Context, id string) (*machine, error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	for _, variant := range uuidVariants(id) {
		candidates, err := index.Servers(ctx, s.cache, index.ByUUID, variant)
		if err != nil {
			return nil, err
		}
		for _, cached := range candidates {
			ref := cached.Spec.ServerClaimRef
			if ref == nil || ref.Name == "" || ref.Namespace == "" {
				continue
			}
			server, serverErr := kube.Find[metalv1.Server](ctx, s.live, "", cached.Name)
			claim, claimErr := kube.Find[metalv1.ServerClaim](ctx, s.live, ref.Namespace, ref.Name)
			if err := errors.Join(serverErr, claimErr); err != nil {
				return nil, err
			}
			if claim != nil && claim.DeletionTimestamp == nil && assign.Holds(claim, server) && !server.IsParked() {
				return &machine{server: server, claim: claim}, nil
			}
		}
	}
	return nil, errNoClaim
}

// uuidVariants adds the UUID with its first three fields reversed, on whose byte order firmware and BMCs disagree.
func uuidVariants(id string) []string {
	swapped, err := uuid.Parse(id)
	if err != nil {
		return []string{strings.ToLower(id)}
	}
	slices.Reverse(swapped[:4])
	slices.Reverse(swapped[4:6])
	slices.Reverse(swapped[6:8])
	return []string{strings.ToLower(id), swapped.String()}
}

// updateClaimStatus stores an edit of the machine's claim. If another write came first, the machine is read again and edit runs again.
func (s *Service) updateClaimStatus(ctx context.Context, m *machine, edit func()) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), apiTimeout)
	defer cancel()
	return kube.Retry(func() error {
		err := kube.UpdateStatus(ctx, s.live, m.claim, edit)
		if !kube.IsStale(err) {
			return err
		}
		current, findErr := s.findMachine(ctx, m.server.Spec.SystemUUID)
		if findErr != nil {
			return findErr
		}
		m.server = current.server
		m.claim = current.claim
		return err
	})
}

// recordStage notes on the claim that the boot has got that far, unless another boot has begun meanwhile.
func (s *Service) recordStage(r *http.Request, m *machine, stage metalv1.BootStage) error {
	if r.Method == http.MethodHead {
		return nil
	}
	return s.updateClaimStatus(r.Context(), m, func() {
		if progress.MatchesToken(m.claim.Status.Boot, r.PathValue("token")) {
			progress.Advance(m.claim, stage, s.clock.Now())
		}
	})
}
