package soak

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/placement/decisions"
	"berth.dev/berth/test/harness"
)

// history checks what must hold at every revision of the hub's store.
type history struct {
	*store

	bookings *harness.Bookings
	// selections are by the UID of each Placement that exists.
	selections map[types.UID]*selection
	// pageWrites counts the writes to decisions that could have lost a cluster.
	pageWrites int
}

type selection struct {
	decisions map[string]*clusterv1beta1.PlacementDecision
	// staying are the clusters that have been listed, and that nothing ever deselects.
	staying sets.Set[string]
}

func newHistory(s *store) *history {
	return &history{store: s, bookings: harness.NewBookings(), selections: map[types.UID]*selection{}}
}

// check goes through the revisions since its last call.
func (h *history) check(ctx context.Context) error {
	changes, err := h.changes(ctx)
	for _, c := range changes {
		if fault := h.note(c); fault != nil {
			err = errors.Join(err, fmt.Errorf("at revision %d, %w", c.revision, fault))
		}
	}
	return err
}

func (h *history) note(c change) error {
	const metal, cluster = "/registry/metal.ironcore.dev/", "/registry/cluster.open-cluster-management.io/"
	switch {
	case strings.HasPrefix(c.key, metal+"servers/"):
		return decoded(c, func(server *metalv1.Server, _ bool) error { return h.bookings.NoteServer(server) })
	case strings.HasPrefix(c.key, metal+"serverclaims/"):
		return decoded(c, h.bookings.NoteClaim)
	case strings.HasPrefix(c.key, cluster+"placements/"):
		return decoded(c, h.notePlacement)
	case strings.HasPrefix(c.key, cluster+"placementdecisions/"):
		return decoded(c, h.noteDecision)
	}
	return nil
}

func decoded[T any](c change, note func(object *T, isGone bool) error) error {
	object := new(T)
	if err := json.Unmarshal(c.value, object); err != nil {
		return fmt.Errorf("%s: %w", c.key, err)
	}
	return note(object, c.isGone)
}

func (h *history) notePlacement(placement *clusterv1beta1.Placement, isGone bool) error {
	if isGone || placement.DeletionTimestamp != nil {
		delete(h.selections, placement.UID)
	} else if h.selections[placement.UID] == nil {
		h.selections[placement.UID] = &selection{map[string]*clusterv1beta1.PlacementDecision{}, sets.New[string]()}
	}
	return nil
}

func (h *history) noteDecision(decision *clusterv1beta1.PlacementDecision, isGone bool) error {
	owner := metav1.GetControllerOf(decision)
	if owner == nil {
		return fmt.Errorf("the decision %s has no owner", decision.Name)
	}
	s := h.selections[owner.UID]
	if s == nil {
		return nil
	}
	s.decisions[decision.Name] = decision
	if isGone {
		delete(s.decisions, decision.Name)
	}
	if len(s.staying) > 0 {
		h.pageWrites++
	}
	listed := decisions.Clusters(decisions.Read(slices.Collect(maps.Values(s.decisions))))
	missing := s.staying.Difference(listed)
	maps.DeleteFunc(listed, func(name string, _ sets.Empty) bool { return strings.HasPrefix(name, clusters.prefix) })
	s.staying = listed
	if len(missing) > 0 {
		return fmt.Errorf("the selected clusters %v are missing from the decisions of %s", sets.List(missing), owner.Name)
	}
	return nil
}
