package source

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

var (
	tagPattern  = regexp.MustCompile(`^[A-Za-z0-9-]{1,63}$`)
	namePattern = regexp.MustCompile(`^(\*\.)?[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*$`)
)

// CheckTag returns an error for what cannot be a geo tag.
func CheckTag(tag string) error {
	if !tagPattern.MatchString(tag) {
		return fmt.Errorf("%q is not a geo tag, which has only letters, digits and hyphens", tag)
	}
	return nil
}

// IsName reports whether the text is a DNS name or wildcard, in lower case with no final dot.
func IsName(text string) bool { return len(text) <= 253 && namePattern.MatchString(text) }

// SplitList reads a list with commas, and leaves out empty items.
func SplitList(text string) (items []string) {
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

// ParseAddresses returns those that it can read, sorted, and an error if there were others.
func ParseAddresses(texts []string) (addresses []netip.Addr, err error) {
	for _, text := range texts {
		if address, parseErr := netip.ParseAddr(text); parseErr != nil || address.Zone() != "" || address.IsUnspecified() {
			err = fmt.Errorf("%q is not an IP address", text)
		} else {
			addresses = append(addresses, address.Unmap())
		}
	}
	return Sorted(addresses), err
}

// Sorted orders addresses in place, and drops repeats.
func Sorted(addresses []netip.Addr) []netip.Addr {
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.Compact(addresses)
}

// Strings writes addresses out.
func Strings(addresses []netip.Addr) (texts []string) {
	for _, address := range addresses {
		texts = append(texts, address.String())
	}
	return texts
}
