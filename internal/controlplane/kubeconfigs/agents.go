package kubeconfigs

import (
	"crypto/x509"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"berth.dev/berth/internal/controlplane/datadir"
)

// certificatesPerAgent allows for a renewal that is under way, and for OCM's two agents.
const certificatesPerAgent = 4

// Agents remembers the last certificates of each cluster's agent. During a rotation, the previous authority is believed only for those,
// so that whoever has stolen its key cannot pass for a member. It may be used by several goroutines.
type Agents struct {
	path string

	mu sync.Mutex
	// byCluster has fingerprints, the latest last.
	byCluster map[string][]string
	isSaved   bool
}

// OpenAgents reads the record, which is empty if the file does not exist.
func OpenAgents(path string) (*Agents, error) {
	a := &Agents{path: path, byCluster: map[string][]string{}, isSaved: true}
	if err := readIfPresent(path, &a.byCluster); err != nil {
		return nil, fmt.Errorf("cannot read %s: %w; delete it, and berth makes it again", path, err)
	}
	return a, nil
}

// Add notes a certificate of the present authority, in memory.
func (a *Agents) Add(cluster string, leaf *x509.Certificate) {
	added := fingerprint(leaf)
	a.mu.Lock()
	defer a.mu.Unlock()
	if known := a.byCluster[cluster]; !slices.Contains(known, added) {
		a.byCluster[cluster] = append(known[max(len(known)+1-certificatesPerAgent, 0):], added)
		a.isSaved = false
	}
}

// MayHold also holds for any certificate of a cluster that has not connected since the hub began to keep this record.
func (a *Agents) MayHold(cluster string, leaf *x509.Certificate) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	known := a.byCluster[cluster]
	return len(known) == 0 || slices.Contains(known, fingerprint(leaf))
}

// Save writes the file if the record has changed. Requests go on meanwhile. It is for one goroutine at a time.
func (a *Agents) Save() error {
	a.mu.Lock()
	if a.isSaved {
		a.mu.Unlock()
		return nil
	}
	// Strings always encode.
	content, _ := json.Marshal(a.byCluster)
	a.isSaved = true
	a.mu.Unlock()

	err := datadir.WriteFile(a.path, content)
	if err != nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.isSaved = false
	}
	return err
}
