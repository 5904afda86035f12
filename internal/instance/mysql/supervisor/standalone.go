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

const standalonePeriod = 2 * time.Second

// runStandalone follows the configuration that berth leaves behind when it is uninstalled, so that a member resumes its role.
func (i *instance) runStandalone(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(standalonePeriod):
		}
		config, err := readStandaloneConfig()
		if err != nil {
			// There is no such file while berth is installed.
			continue
		}
		self := i.observe(ctx).State
		if !config.AppliesTo(&self) {
			continue
		}
		addresses, inGroup := i.findPeers(ctx, config)
		if command := config.Next(&self, addresses, inGroup); command != nil {
			// It is refused while the member stops, and once berth has sent a later command.
			_, _ = i.accept(ctx, *command)
		}
	}
}

func readStandaloneConfig() (member.StandaloneConfig, error) {
	var config member.StandaloneConfig
	content, err := os.ReadFile(filepath.Join(member.ConfigDir, member.StandaloneConfigFile))
	if err != nil {
		return config, err
	}
	err = json.Unmarshal(content, &config)
	return config, err
}

// findPeers returns the members' addresses by ordinal, with an empty one for a member that does not answer.
// inGroup is the address of a member that is in the group's majority, if there is one.
func (i *instance) findPeers(ctx context.Context, config member.StandaloneConfig) (addresses []string, inGroup string) {
	addresses = make([]string, config.Members)
	addresses[i.Ordinal] = i.Address
	peers, err := member.NewClient(i.server.controlKey())
	if err != nil {
		return addresses, ""
	}
	defer peers.Close()
	ctx, cancel := context.WithTimeout(ctx, standalonePeriod)
	defer cancel()
	// The host is POD.SERVICE.NAMESPACE, and the Service SERVICE-unready also lists pods that are not ready.
	labels := strings.Split(i.Host, ".")[1:]
	labels[0] += "-unready"
	found, _ := net.DefaultResolver.LookupHost(ctx, strings.Join(labels, "."))
	states := make([]*member.State, len(found))
	var requests sync.WaitGroup
	for at, address := range found {
		requests.Go(func() {
			if state, err := peers.State(ctx, address); err == nil && state.Ordinal < config.Members && state.Ordinal != i.Ordinal {
				states[at] = state
			}
		})
	}
	requests.Wait()
	for at, state := range states {
		if state == nil {
			continue
		}
		addresses[state.Ordinal] = found[at]
		if state.Group.Name == config.Group && state.Group.State == member.Online && state.Group.Quorum {
			inGroup = found[at]
		}
	}
	return addresses, inGroup
}
