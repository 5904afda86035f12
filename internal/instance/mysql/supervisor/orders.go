package supervisor

import (
	"context"
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"berth.dev/berth/internal/instance/mysql/member"
)

const ordersPeriod = 2 * time.Second

// keepOrders stands in for a berth that has been uninstalled.
func (i *instance) keepOrders(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(ordersPeriod):
		}
		var orders member.StandaloneConfig
		if content, err := os.ReadFile(filepath.Join(member.ConfigDir, member.StandaloneConfigFile)); err != nil || json.Unmarshal(content, &orders) != nil {
			continue
		}
		self := i.observe(ctx).State
		if !orders.AppliesTo(&self) {
			continue
		}
		addresses, inGroup := i.findPeers(ctx, orders)
		if command := orders.Next(&self, addresses, inGroup); command != nil {
			// It is refused while the member stops, and once berth has spoken.
			_, _ = i.accept(ctx, *command)
		}
	}
}

// findPeers returns the members' addresses by ordinal, with none for one that does not answer, and that of one in the group's majority.
func (i *instance) findPeers(ctx context.Context, orders member.StandaloneConfig) (addresses []string, inGroup string) {
	addresses = make([]string, orders.Members)
	addresses[i.Ordinal] = i.Address
	peers, err := member.NewClient(i.server.controlKey())
	if err != nil {
		return addresses, ""
	}
	defer peers.Close()
	ctx, cancel := context.WithTimeout(ctx, ordersPeriod)
	defer cancel()
	// The host is POD.SERVICE.NAMESPACE, and that Service's twin also lists pods that are not ready.
	labels := strings.Split(i.Host, ".")[1:]
	labels[0] += "-unready"
	found, _ := net.DefaultResolver.LookupHost(ctx, strings.Join(labels, "."))
	states := make([]*member.State, len(found))
	var asking sync.WaitGroup
	for at, address := range found {
		asking.Go(func() {
			if state, err := peers.State(ctx, address); err == nil && state.Ordinal < orders.Members && state.Ordinal != i.Ordinal {
				states[at] = state
			}
		})
	}
	asking.Wait()
	for at, state := range states {
		if state == nil {
			continue
		}
		addresses[state.Ordinal] = found[at]
		if state.Group.Name == orders.Group && state.Group.State == member.Online && state.Group.Quorum {
			inGroup = found[at]
		}
	}
	return addresses, inGroup
}
