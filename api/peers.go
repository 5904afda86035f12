package api

// AgentNamespace is where a member keeps its agent and its credentials. No team may have rights there.
const AgentNamespace = "berth-agent"

// The Secret in that namespace from which the member's DNS server has the keys that sign its answers to its peers.
const (
	PeerKeysSecret = "berth-peer-keys"
	// PeerPrivateKey is the entry with the site's own X25519 key, which the agent makes.
	PeerPrivateKey = "private.key"
	// PeerPublicKeys is the entry that repeats the cluster's PeersAnnotation.
	PeerPublicKeys = "peers.json"
)

// PeersAnnotation on a ManagedCluster has, in JSON, the SigningKeys of the other members that serve its zones.
const PeersAnnotation = "berth.dev/peers"
