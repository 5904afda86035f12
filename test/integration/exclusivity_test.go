package integration

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller"
	"berth.dev/berth/internal/manager"
	"berth.dev/berth/test/harness"
)

// faultyConnection is a controller's connection. Its watches lag, its writes are held up, and after some writes it is dead.
type faultyConnection struct {
	mu         sync.Mutex
	random     *rand.Rand
	writesLeft int
	kill       context.CancelFunc
}

func (u *faultyConnection) pause(longest time.Duration) {
	u.mu.Lock()
	pause := time.Duration(u.random.Int64N(int64(longest)))
	u.mu.Unlock()
	time.Sleep(pause)
}

type faultyTransport struct {
	*faultyConnection

	next http.RoundTripper
}

func (u faultyTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet {
		u.mu.Lock()
		u.writesLeft--
		dead := u.writesLeft < 0
		u.mu.Unlock()
		if dead {
			u.kill()
			return nil, errors.New("killed")
		}
		// A write that is on its way lands even if its sender has died.
		request = request.WithContext(context.WithoutCancel(request.Context()))
		u.pause(40 * time.Millisecond)
	}
	response, err := u.next.RoundTrip(request)
	if err == nil && request.URL.Query().Get("watch") == "true" {
		response.Body = laggingReader{response.Body, u.faultyConnection}
	}
	return response, err
}

type laggingReader struct {
	io.ReadCloser

	connection *faultyConnection
}

func (l laggingReader) Read(p []byte) (int, error) {
	n, err := l.ReadCloser.Read(p)
	l.connection.pause(25 * time.Millisecond)
	return n, err
}

// discardingRegistry lets several sets of controllers run in this process. A real registry would refuse all but the first.
type discardingRegistry struct{ metrics.RegistererGatherer }

func (discardingRegistry) Register(prometheus.Collector) error { return nil }

func init() { metrics.Registry = discardingRegistry{metrics.Registry} }

// restartControllers runs one short-lived metal controller after another.
func (f *fixture) restartControllers(ctx context.Context, random *rand.Rand) {
	for ctx.Err() == nil {
		life, kill := context.WithCancel(ctx)
		connection := &faultyConnection{random: rand.New(rand.NewPCG(random.Uint64(), 0)), writesLeft: 1 + random.IntN(25), kill: kill}
		config := rest.CopyConfig(f.Hub.Config)
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return faultyTransport{connection, next} })
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			f.Error(err)
			return
		}
		if controllers, err := manager.New(life, config, manager.Options{Controllers: controller.Selection{"metal"}, Web: listener}); err == nil {
			if err := controllers.Run(life); life.Err() == nil {
				f.Error("the controllers stopped by themselves:", err)
			}
		}
		kill()
		_ = listener.Close()
	}
}

func TestNoServerOrClaimIsEverDoubleBooked(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f := setUp(t, bareHub)
			servers, claims := &metalv1.ServerList{}, &metalv1.ServerClaimList{}
			f.Must(f.Hub.Client.List(f.Context(), servers), f.Hub.Client.List(f.Context(), claims))
			endServers, endClaims := f.record(servers), f.record(claims)
			for i := range serverCount {
				f.server(strconv.Itoa(i), fmt.Sprint("rack: r", i%2))
			}

			chaos, calm := context.WithCancel(f.Context())
			var controllers sync.WaitGroup
			for i := range uint64(2) {
				controllers.Go(func() { f.restartControllers(chaos, rand.New(rand.NewPCG(seed, i+1))) })
			}
			defer controllers.Wait()
			defer calm()
			f.churn(rand.New(rand.NewPCG(seed, 0)))
			f.claim("last", "")
			// The history is worth checking only if the doomed controllers have had a part in it.
			f.Eventually(func() error {
				var now metalv1.ServerList
				f.Must(f.Hub.Client.List(f.Context(), &now))
				isReserved := func(s metalv1.Server) bool { return s.Spec.ServerClaimRef != nil }
				return harness.Equal("a server is reserved", slices.ContainsFunc(now.Items, isReserved), true)
			})
			calm()
			controllers.Wait()

			f.Hub.Run(t, "--controllers=metal")
			f.Eventually(func() error { return harness.Equal("settled", f.status().Settled, true) })
			f.server("end", "", "unclaimable: true")
			f.claim("end", "serverRef: {name: none}")
			checkExclusive(t, slices.Concat(endServers(f.Namespace+"-end"), endClaims("end")))
		})
	}
}

const serverCount = 6

// churn has more claims than servers, and reuses their names.
func (f *fixture) churn(random *rand.Rand) {
	defer func() {
		for i := range serverCount {
			harness.Edit(f, fmt.Sprint("$ID-", i), func(s *metalv1.Server) { s.Spec.Unclaimable = false })
		}
	}()
	for range 150 {
		name := fmt.Sprint("c", random.IntN(10))
		server := fmt.Sprint("$ID-", random.IntN(serverCount))
		claim := harness.Find[metalv1.ServerClaim](f, name)
		// Edits may lose a race or meet an immutable field. That is part of the history.
		switch choice := random.IntN(10); {
		case choice == 0:
			_ = harness.TryEdit(f, server, func(s *metalv1.Server) { s.Spec.Unclaimable = !s.Spec.Unclaimable })
		case choice == 1:
			_ = harness.TryEdit(f, server, func(s *metalv1.Server) { s.Labels["touched"] = fmt.Sprint(random.Int()) })
		case claim == nil:
			f.claim(name, []string{"", "", "serverSelector: {matchLabels: {rack: r0}}", "serverRef: {name: " + server + "}"}[random.IntN(4)])
		case choice == 2:
			redirect := f.Expand(`{"spec":{"serverRef":{"name":"` + server + `"}}}`)
			_ = f.Hub.Client.Patch(f.Context(), claim, client.RawPatch(types.MergePatchType, []byte(redirect)))
		case choice < 7:
			f.Must(client.IgnoreNotFound(f.Hub.Client.Delete(f.Context(), claim)))
		}
		time.Sleep(time.Duration(random.IntN(60)) * time.Millisecond)
	}
}

// record collects a kind's events, until the returned function has seen the named object.
func (f *fixture) record(list client.ObjectList) func(last string) []watch.Event {
	stream := f.Hub.Watch(f, list)
	return func(last string) (events []watch.Event) {
		defer stream.Stop()
		for event := range stream.ResultChan() {
			object, ok := event.Object.(client.Object)
			if !ok {
				f.Fatal("the watch failed:", event.Object)
			}
			if object.GetName() == last {
				break
			}
			events = append(events, event)
		}
		return events
	}
}

// checkExclusive replays both kinds' events in the order that etcd stored them.
func checkExclusive(t *testing.T, events []watch.Event) {
	version := func(e watch.Event) int {
		number, _ := strconv.Atoi(e.Object.(client.Object).GetResourceVersion())
		return number
	}
	slices.SortFunc(events, func(a, b watch.Event) int { return cmp.Compare(version(a), version(b)) })
	bookings := harness.NewBookings()
	for _, event := range events {
		var err error
		switch object := event.Object.(type) {
		case *metalv1.ServerClaim:
			err = bookings.NoteClaim(object, event.Type == watch.Deleted)
		case *metalv1.Server:
			err = bookings.NoteServer(object)
		}
		if err != nil {
			t.Fatalf("at %d, %v", version(event), err)
		}
	}
	if bookings.Reservations == 0 {
		t.Error("the watch showed no reservation, so nothing was checked")
	}
}
