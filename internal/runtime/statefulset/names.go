package statefulset

import (
	"strconv"
	"strings"
)

// PodName is the name that Kubernetes gives to one pod of the named StatefulSet.
func PodName(set string, ordinal int) string { return set + "-" + strconv.Itoa(ordinal) }

// Ordinal is the inverse of PodName. For a volume claim, set begins with the claim template's name and a hyphen.
// A number above 65535 is no ordinal, so that a stray name cannot make a cluster seem huge.
func Ordinal(set, name string) (ordinal int, ok bool) {
	digits, found := strings.CutPrefix(name, set+"-")
	number, err := strconv.ParseUint(digits, 10, 16)
	if !found || err != nil {
		return 0, false
	}
	return int(number), true
}
