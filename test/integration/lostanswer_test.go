package integration

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"berth.dev/berth/test/harness"
)

// lostAnswer does to one write what a hub does that dies after storing it: berth gets an error, and its watch falls behind.
type lostAnswer struct {
	*fixture

	resource string
	// write has the request to lose the answer to, until that has come.
	write atomic.Pointer[lostWrite]
	// withheld is set from then on.
	withheld atomic.Pointer[lostWrite]
	// isDown refuses the requests for the resource, from the lost answer until comeBack. requests counts the others.
	isDown   atomic.Bool
	requests atomic.Int32

	behind  context.Context
	catchUp context.CancelFunc
}

// lostWrite has a part of the request's path, and a text that only the events about its object have.
type lostWrite struct{ method, path, event string }

func setUpLostAnswer(t *testing.T, controllers, resource string) *lostAnswer {
	t.Parallel()
	l := &lostAnswer{fixture: setUp(t, bareHub), resource: resource}
	l.behind, l.catchUp = context.WithCancel(t.Context())
	proxy := l.hubProxy()
	kubeconfig := l.serveAsHub(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { l.relay(proxy, w, r) }))
	args := append([]string{"run", "--kubeconfig", kubeconfig, "--controllers", controllers}, harness.FreePorts...)
	harness.MustStart(t, harness.Berth(), args...)
	l.boundSet("main", "")
	return l
}

func (l *lostAnswer) relay(hub http.Handler, w http.ResponseWriter, r *http.Request) {
	switch write := l.write.Load(); {
	case !strings.Contains(r.URL.Path, "/"+l.resource):
		hub.ServeHTTP(w, r)
	case r.URL.Query().Has("watch"):
		hub.ServeHTTP(laggingWatch{w, l}, r)
	case l.isDown.Load():
		http.Error(w, "the hub is down", http.StatusBadGateway)
	case write != nil && r.Method == write.method && strings.Contains(r.URL.Path, write.path):
		l.isDown.Store(true)
		l.withheld.Store(l.write.Swap(nil))
		hub.ServeHTTP(httptest.NewRecorder(), r)
		http.Error(w, "the answer is lost", http.StatusBadGateway)
	default:
		hub.ServeHTTP(w, r)
		l.requests.Add(1)
	}
}

type laggingWatch struct {
	http.ResponseWriter

	lost *lostAnswer
}

func (w laggingWatch) Write(events []byte) (int, error) {
	for event := range bytes.Lines(events) {
		if write := w.lost.withheld.Load(); write != nil && bytes.Contains(event, []byte(write.event)) {
			<-w.lost.behind.Done()
		}
		_, err := w.ResponseWriter.Write(event)
		if err := errors.Join(err, http.NewResponseController(w.ResponseWriter).Flush()); err != nil {
			return 0, err
		}
	}
	return len(events), nil
}

// comeBack leaves the watch behind. It fails unless the check holds until berth has tried a few more times.
func (l *lostAnswer) comeBack(check func() error) {
	l.Helper()
	enough := l.requests.Load() + 3
	l.isDown.Store(false)
	l.Eventually(func() error {
		hasTried := l.requests.Load() >= enough
		l.Must(check())
		return harness.Equal("berth has tried again", hasTried, true)
	})
}

func TestSelectedClusterStaysListedWhenAnAnswerIsLost(t *testing.T) {
	l := setUpLostAnswer(t, "placement", "placementdecisions")
	awaitGroups := func(groups ...[]string) {
		l.Eventually(func() error { return harness.Equal("decisions", l.decided("p"), groups) })
	}
	setRole := func(role string) { harness.Edit(l.fixture, "$ID-a", label("role", role)) }
	l.cluster("a", label("role", "canary"))
	l.cluster("b")
	l.cluster("c", label("role", "canary"))
	l.place(`decisionStrategy: {groupStrategy: {decisionGroups: [
  {groupName: canary, groupClusterSelector: {labelSelector: {matchLabels: {role: canary}}}}]}}`)
	awaitGroups([]string{"a", "c"}, []string{"b"})

	l.write.Store(&lostWrite{http.MethodPut, "/p-decision-1/status", `"name":"p-decision-1"`})
	setRole("other")
	awaitGroups([]string{"c"}, []string{"a", "b"})
	setRole("canary")
	l.comeBack(func() error {
		return harness.Equal("listed", slices.Concat(l.decided("p")...), []string{"c", "a", "b"})
	})
	l.catchUp()
	awaitGroups([]string{"a", "c"}, []string{"b"})
}

func TestLastCopyStaysWhenTheAnswerToADeletionIsLost(t *testing.T) {
	l := setUpLostAnswer(t, "fleet,placement", "manifestworks")
	l.cluster("a", plainRecord, label("name", "a"))
	l.cluster("b", plainRecord, label("name", "b"))
	l.place(only("a"))
	l.replicaSet("", mapManifest("m", ""))
	l.awaitHolding("ConfigMap", "a")
	l.reportOn("a", true)
	l.awaitReplicaSet("Ready=True/Complete")
	l.place(only("b"))
	l.awaitHolding("ConfigMap", "a", "b")

	l.write.Store(&lostWrite{http.MethodDelete, "/namespaces/" + l.Namespace + "-a/", `"namespace":"` + l.Namespace + `-a"`})
	l.reportOn("b", true)
	l.awaitHolding("ConfigMap", "b")
	l.place(only("a"))
	l.awaitCount(1, satisfied)
	l.comeBack(func() error { return harness.Equal("copies", l.holding("ConfigMap"), []string{"b"}) })
	l.catchUp()
	l.awaitHolding("ConfigMap", "a", "b")
	l.reportOn("a", true)
	l.awaitHolding("ConfigMap", "a")
}
