package quota

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestRoomIsBoundByTheDiskAndByTheLimit(t *testing.T) {
	for name, c := range map[string]struct {
		// The sizes are in MiB.
		free, reserved, size, used int64
		isAlarmed                  bool
		want                       Room
	}{
		"plenty of both":             {free: 1000, reserved: 48, size: 100, used: 100, want: Room{952 * mib, 600 * mib}},
		"the reserve was given up":   {free: 90, size: 100, used: 100, want: Room{-6 * mib, 600 * mib}},
		"free pages are the margin":  {free: 90, size: 110, used: 100, want: Room{4 * mib, 600 * mib}},
		"but hold none of the log":   {free: 70, size: 600, used: 100, want: Room{-2 * mib, 600 * mib}},
		"near the limit":             {free: 1000, size: 750, used: 710, want: Room{928 * mib, -10 * mib}},
		"the file is at the limit":   {free: 1000, size: 800, used: 100, want: Room{928 * mib, 600 * mib}},
		"the file is past the limit": {free: 1000, size: 801, used: 100, want: Room{928 * mib, -1}},
		"etcd has raised its alarm":  {free: 1000, size: 200, used: 100, isAlarmed: true, want: Room{928 * mib, -1}},
		"no disk to defragment on":   {free: 200, size: 801, used: 300, want: Room{-124 * mib, -1}},
		"too many objects as well":   {free: 200, size: 801, used: 750, want: Room{128 * mib, -50 * mib}},
	} {
		usage := Usage{
			Free: c.free * mib, Reserved: c.reserved * mib, Size: c.size * mib, Used: c.used * mib, Limit: 800 * mib, IsAlarmed: c.isAlarmed,
		}
		if got := usage.Room(); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func objectOf(size int) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"text": strings.Repeat("x", size)}}}
}

func TestOnlyGrowthIsRefused(t *testing.T) {
	deleting := objectOf(100_000)
	deleting.DeletionTimestamp = new(metav1.Unix(1, 0))
	for name, c := range map[string]struct {
		write  Write
		passes bool
	}{
		"a new object":           {Write{IsStored: true, After: objectOf(1)}, false},
		"berth's own":            {Write{IsStored: true, IsOwn: true}, true},
		"an agent's":             {Write{IsStored: true, User: "system:open-cluster-management:eu:agent"}, true},
		"a lease":                {Write{IsStored: true, Group: "coordination.k8s.io"}, true},
		"a token":                {Write{}, true},
		"a deletion":             {Write{IsStored: true, IsDelete: true}, true},
		"a small edit":           {Write{IsStored: true, Before: objectOf(1), After: objectOf(1025)}, true},
		"a larger edit":          {Write{IsStored: true, Before: objectOf(1), After: objectOf(1026)}, false},
		"an edit of a large one": {Write{IsStored: true, Before: objectOf(100_000), After: objectOf(99_999)}, false},
		"no change at all":       {Write{IsStored: true, Before: objectOf(100_000), After: objectOf(100_000)}, true},
		"a finalizer's removal":  {Write{IsStored: true, Before: deleting, After: objectOf(100_000)}, true},
	} {
		if got := c.write.PassesWithNoRoom(); got != c.passes {
			t.Errorf("%s passes: %t", name, got)
		}
	}
}
