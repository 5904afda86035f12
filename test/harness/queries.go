package harness

import (
	"fmt"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"
)

// The ways in which a client asks.
const (
	// NewPorts is a resolver's: each query comes from a UDP port that no earlier one has had.
	NewPorts = "udp"
	// OnePort keeps its UDP socket, as another site's polls do.
	OnePort = "udp from one port"
	// NewConnections makes a TCP connection for each query.
	NewConnections = "tcp"
)

// QueryStats is how a client's queries went.
type QueryStats struct {
	Asked int
	// Failures has each query with no answer or a wrong one.
	Failures []string
}

// QueryContinuously sends a query each few milliseconds in each of the ways, and never repeats one. The function that it returns ends that.
func QueryContinuously(t testing.TB, server, name, want string) (stop func() map[string]*QueryStats) {
	tallies, stopped := map[string]*QueryStats{NewPorts: {}, OnePort: {}, NewConnections: {}}, make(chan struct{})
	var clients sync.WaitGroup
	for way, tally := range tallies {
		clients.Go(func() {
			ask := exchangeFunc(way, server)
			for {
				select {
				case <-stopped:
					return
				case <-time.After(10 * time.Millisecond):
				}
				tally.Asked++
				if response, err := ask(new(dns.Msg).SetQuestion(dns.Fqdn(name), dns.TypeA)); err != nil {
					tally.Failures = append(tally.Failures, fmt.Sprint(time.Now().Format(time.StampMilli), " ", err))
				} else if got := Summary(response); got != want {
					tally.Failures = append(tally.Failures, time.Now().Format(time.StampMilli)+" "+got)
				}
			}
		})
	}
	stop = sync.OnceValue(func() map[string]*QueryStats {
		close(stopped)
		clients.Wait()
		return tallies
	})
	t.Cleanup(func() { stop() })
	return stop
}

func exchangeFunc(way, server string) func(*dns.Msg) (*dns.Msg, error) {
	// A slow machine may be late with an answer, which is no loss.
	client := &dns.Client{Timeout: 10 * time.Second}
	if way == NewConnections {
		client.Net = "tcp"
	}
	var conn *dns.Conn
	used := map[int]bool{}
	return func(query *dns.Msg) (_ *dns.Msg, err error) {
		for conn == nil {
			conn, err = client.Dial(server)
			if err != nil {
				return nil, err
			}
			if local, isUDP := conn.LocalAddr().(*net.UDPAddr); isUDP && used[local.Port] {
				_, conn = conn.Close(), nil
			} else if isUDP {
				used[local.Port] = true
				if len(used) > 20000 {
					clear(used)
				}
			}
		}
		response, _, err := client.ExchangeWithConn(query, conn)
		if way != OnePort {
			_, conn = conn.Close(), nil
		}
		return response, err
	}
}
