package endpoint

import (
	"fmt"
	"os"
	"strings"

	"sigs.k8s.io/yaml"

	"berth.dev/berth/internal/controller/metal/index"
)

// MACPrefix says what the devices are whose hardware address begins with it.
type MACPrefix struct {
	MACPrefix          string        `json:"macPrefix"`
	Type               string        `json:"type"`
	Protocol           string        `json:"protocol"`
	Port               int32         `json:"port"`
	Scheme             string        `json:"protocolScheme"`
	CABundle           string        `json:"caBundle"`
	InsecureSkipVerify bool          `json:"insecureSkipVerify"`
	DefaultCredentials []Credentials `json:"defaultCredentials"`
}

// Credentials are those that a BMC comes with.
type Credentials struct {
	Username string `json:"username"`
	Password string `json:"password"`
}

// ReadMACPrefixes reads metal-operator's file. Fields that berth has no use for are ignored.
func ReadMACPrefixes(path string) ([]MACPrefix, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var file struct {
		MACPrefixes []MACPrefix `json:"macPrefixes"`
	}
	if err := yaml.Unmarshal(content, &file); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(file.MACPrefixes) == 0 {
		return nil, fmt.Errorf("%s has no macPrefixes", path)
	}
	for i, prefix := range file.MACPrefixes {
		if prefix.isBMC() && !prefix.isComplete() {
			return nil, fmt.Errorf("%s: macPrefixes[%d] needs macPrefix, protocol, port and defaultCredentials", path, i)
		}
	}
	return file.MACPrefixes, nil
}

func (p MACPrefix) isBMC() bool { return p.Type == "bmc" }

func (p MACPrefix) isComplete() bool {
	return index.MAC(p.MACPrefix) != "" && p.Protocol != "" && p.Port != 0 && len(p.DefaultCredentials) > 0
}

// findBMCPrefix returns the first entry that makes the address a BMC's.
func findBMCPrefix(prefixes []MACPrefix, mac string) (MACPrefix, bool) {
	for _, prefix := range prefixes {
		if prefix.isBMC() && strings.HasPrefix(index.MAC(mac), index.MAC(prefix.MACPrefix)) {
			return prefix, true
		}
	}
	return MACPrefix{}, false
}
