package datadir

import (
	"strings"
	"testing"
)

func TestOnlyAnOlderSeriesIsRefused(t *testing.T) {
	const untagged = "v0.0.0-20260102030405-0123456789ab"
	for _, c := range []struct {
		opened    []string
		next      string
		isRefused bool
	}{
		{nil, "v1.0.0", false},
		{[]string{"v1.2.0"}, "v1.3.0", false},
		{[]string{"v1.2.5"}, "v1.2.1", false},
		{[]string{"v1.9.0"}, "v1.10.0", false},
		{[]string{"v1.10.0"}, "v1.9.7", true},
		{[]string{"v2.0.0-rc.1"}, "v1.9.0", true},
		{[]string{"v0.1.0", "v0.2.1-0.20260102030405-0123456789ab+dirty"}, "v0.1.0", true},
		{[]string{"v1.2.0"}, "devel", false},
		{[]string{"v1.2.0"}, untagged, false},
		{[]string{"v1.2.0", "devel", untagged}, "v1.1.0", true},
	} {
		d := Dir(t.TempDir())
		for _, release := range c.opened {
			if err := d.saveRelease(release); err != nil {
				t.Fatal(err)
			}
		}
		if err := d.checkRelease(c.next); (err != nil) != c.isRefused || err != nil && !strings.Contains(err.Error(), "use a newer berth") {
			t.Errorf("%s after %v: %v", c.next, c.opened, err)
		}
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	d := Dir(t.TempDir())
	if err := d.writeLine(formatFile, "3"); err != nil {
		t.Fatal(err)
	}
	if err := d.CheckVersion(); err == nil || !strings.Contains(err.Error(), "use a newer berth") {
		t.Errorf("got %v", err)
	}
}
