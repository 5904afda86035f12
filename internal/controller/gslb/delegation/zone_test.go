package delegation

import (
	"slices"
	"strings"
	"testing"
)

var cloud = Zone{Name: "a.cloud.example.com", Parent: "example.com", Prefix: "gslb-ns-"}

func TestNameServersAreNamedAsK8gbNamesThem(t *testing.T) {
	if got, want := cloud.NameServer("US-east"), "gslb-ns-us-east-a-cloud.example.com"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if cloud.Check("eu") != nil || cloud.Check(strings.Repeat("x", 50)) == nil {
		t.Error("only a label of over 63 bytes should be refused")
	}
}

func TestTagsOf(t *testing.T) {
	got := cloud.TagsOf([]string{
		"gslb-ns-us-east-a-cloud.example.com",
		"ns1-a-cloud.example.com",
		"gslb-ns-eu",
		"gslb-ns--a-cloud.example.com",
		"gslb-ns-x.y-a-cloud.example.com",
	})
	if !slices.Equal(got, []string{"us-east"}) {
		t.Errorf("got %q", got)
	}
}
