package protocol

import (
	"fmt"
	"slices"
	"strings"

	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/internal/runtime/digest"
)

// DigestOfWorks tells the hub whether an agent's comparison is of this restore, and of the works as they are now.
func DigestOfWorks(restore string, works []*workv1.ManifestWork) string {
	lines := []string{restore}
	for _, work := range works {
		lines = append(lines, fmt.Sprintln(work.UID, work.Generation, work.DeletionTimestamp != nil))
	}
	slices.Sort(lines)
	return digest.Short(strings.Join(lines, ""), 8)
}
