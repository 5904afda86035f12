package agent

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func renewerFor(t *testing.T, server string) *leaseRenewer {
	t.Helper()
	credentials := Credentials{Server: server, Cluster: "paris"}
	hub, err := newHubConnection(credentials)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(hub.closeSockets)
	return newLeaseRenewer(hub, credentials, clock.RealClock{}, &printer{writer: io.Discard, clock: clock.RealClock{}})
}

func TestAnOutageBetweenTwoRenewalsIsNoticed(t *testing.T) {
	stopped := httptest.NewServer(nil)
	stopped.Close()
	renewer := renewerFor(t, stopped.URL)
	renewer.period.Store(int64(time.Hour))
	go func() { _ = renewer.run(t.Context()) }()

	if err := renewer.hub.client.Get(t.Context(), client.ObjectKey{Name: "paris"}, &clusterv1.ManagedCluster{}); err == nil {
		t.Fatal("a hub that has stopped answers")
	}
	err := wait.PollUntilContextTimeout(t.Context(), time.Millisecond, 20*time.Second, true, func(context.Context) (bool, error) {
		return renewer.isHubUnreachable.Load(), nil
	})
	if err != nil {
		t.Error("the agent still takes the hub to be there")
	}
}

func TestAHubThatIsStartingHasNotRevokedTheCluster(t *testing.T) {
	for readiness, isRevoked := range map[int]bool{http.StatusOK: true, http.StatusNotFound: true, http.StatusInternalServerError: false} {
		hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/readyz") {
				w.WriteHeader(readiness)
			} else {
				w.WriteHeader(http.StatusForbidden)
			}
		}))
		t.Cleanup(hub.Close)
		if err := renewerFor(t, hub.URL).renew(t.Context(), time.Minute); err == nil || errors.Is(err, errNotAccepted) != isRevoked {
			t.Errorf("with the status %d for /readyz, got %v", readiness, err)
		}
	}
}
