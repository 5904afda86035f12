package proxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"syscall"
	"time"

	"berth.dev/berth/internal/instance/mysql/member"
)

// forgetAfter is how long an address is asked after it was last named, or answered.
const forgetAfter = time.Minute

type news struct {
	address string
	role    member.Role
}

type listener struct {
	stop    context.CancelFunc
	namedAt time.Time
}

// steer follows the members until the context ends. They name their peers, since DNS may take half a minute to show a new pod.
func steer(ctx context.Context, options Options, onRoute func(route)) {
	heard, resolved := make(chan news), make(chan []string)
	go resolve(ctx, options.Members, resolved)
	listeners, reports := map[string]listener{}, map[string]report{}
	var told servers
	for tick := time.Tick(250 * time.Millisecond); ; {
		var named []string
		select {
		case <-ctx.Done():
			return
		case <-tick:
		case named = <-resolved:
		case n := <-heard:
			delete(reports, n.address)
			if n.role.Cluster == options.Cluster {
				reports[n.address], named = report{n.role, time.Now()}, append(slices.Clone(n.role.Peers), n.address)
			}
		}
		for _, address := range named {
			l, known := listeners[address]
			// An address goes into HAProxy's commands.
			if parsed, err := netip.ParseAddr(address); err != nil || parsed.Zone() != "" {
				continue
			} else if !known {
				l.stop = listen(ctx, address, heard)
			}
			listeners[address] = listener{l.stop, time.Now()}
		}
		for address, l := range listeners {
			if time.Since(l.namedAt) > forgetAfter {
				l.stop()
				delete(listeners, address)
				delete(reports, address)
			}
		}
		r := routeFor(reports, told.writer, time.Now())
		if commands, next := told.changesFor(r); len(commands) > 0 {
			if err := tell(ctx, commands...); err != nil {
				continue
			}
			slog.Info("Routing", "writes", r.writer, "reads", r.readers)
			told = next
			onRoute(r)
		}
	}
}

func resolve(ctx context.Context, name string, resolved chan<- []string) {
	for {
		brief, cancel := context.WithTimeout(ctx, 5*time.Second)
		// While DNS fails, the members that are known stay so.
		addresses, _ := net.DefaultResolver.LookupHost(brief, name)
		cancel()
		select {
		case resolved <- addresses:
			time.Sleep(time.Second)
		case <-ctx.Done():
			return
		}
	}
}

// listen asks one member for its role, and is answered at once when that changes.
func listen(ctx context.Context, address string, heard chan<- news) context.CancelFunc {
	ctx, stop := context.WithCancel(ctx)
	client := &http.Client{Timeout: 1500 * time.Millisecond, Transport: &http.Transport{DialContext: (&net.Dialer{Timeout: time.Second}).DialContext}}
	go func() {
		defer client.CloseIdleConnections()
		for revision := int64(-1); ctx.Err() == nil; {
			role, err := ask(ctx, client, address, revision)
			if err != nil {
				revision = -1
				time.Sleep(100 * time.Millisecond)
				// Silence is not news, but a refusal is: nothing runs there.
				if !errors.Is(err, syscall.ECONNREFUSED) {
					continue
				}
				role = &member.Role{Revision: -1}
			}
			select {
			case heard <- news{address, *role}:
				revision = role.Revision
			case <-ctx.Done():
			}
		}
	}()
	return stop
}

func ask(ctx context.Context, client *http.Client, address string, after int64) (*member.Role, error) {
	url := fmt.Sprintf("http://%s%s?after=%d", net.JoinHostPort(address, strconv.Itoa(member.HTTPPort)), member.RolePath, after)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	return member.Do[member.Role](client, request)
}
