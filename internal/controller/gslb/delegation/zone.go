// Package delegation reads and edits a zone's delegation in its parent zone.
package delegation

import (
	"fmt"
	"strings"

	"github.com/miekg/dns"
)

// Zone is a delegated zone, with what the names of its servers are made from.
type Zone struct {
	// Name and Parent are in lower case, with no final dot.
	Name, Parent string
	Prefix       string
}

// Canonical puts a name in lower case, with no final dot.
func Canonical(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

// Hyphenated is the zone's name as objects carry it.
func (z Zone) Hyphenated() string { return strings.NewReplacer(".", "-", "_", "-").Replace(z.Name) }

func (z Zone) suffix() string {
	return "-" + strings.ReplaceAll(strings.TrimSuffix(z.Name, "."+z.Parent), ".", "-") + "." + z.Parent
}

// NameServer returns the name of a site's server, such as gslb-ns-eu-cloud.example.com.
func (z Zone) NameServer(tag string) string { return strings.ToLower(z.Prefix+tag) + z.suffix() }

// TagOf undoes NameServer, but for the tag's case.
func (z Zone) TagOf(nameServer string) (tag string, isSite bool) {
	tag, hasPrefix := strings.CutPrefix(nameServer, strings.ToLower(z.Prefix))
	tag, hasSuffix := strings.CutSuffix(tag, z.suffix())
	return tag, hasPrefix && hasSuffix && tag != "" && !strings.Contains(tag, ".")
}

// TagsOf returns the tags of those name servers that are a site's.
func (z Zone) TagsOf(nameServers []string) []string {
	var tags []string
	for _, nameServer := range nameServers {
		if tag, isSite := z.TagOf(nameServer); isSite {
			tags = append(tags, tag)
		}
	}
	return tags
}

// Check returns an error if a site's server can have no name.
func (z Zone) Check(tag string) error {
	if _, ok := dns.IsDomainName(z.NameServer(tag)); !ok {
		return fmt.Errorf("the name server %s has a label of over 63 bytes: shorten the geo tag or GLUEA_PREFIX", z.NameServer(tag))
	}
	return nil
}
