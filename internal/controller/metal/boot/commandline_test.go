package boot

import (
	"strings"
	"testing"
)

func TestMergeArguments(t *testing.T) {
	defaults := []string{"ip=any", "console=a", "console=b", "quiet"}
	got := mergeArguments(defaults, "console=own url=old quiet ipv6=0 -- url=init", []string{"url=new"})
	if want := "ip=any url=new console=own quiet ipv6=0 -- url=init"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestUUIDIsFoundInEitherByteOrder(t *testing.T) {
	got := strings.Join(uuidVariants("0A0B0C0D-0102-0304-0506-0708090A0B0C"), " ")
	if want := "0a0b0c0d-0102-0304-0506-0708090a0b0c 0d0c0b0a-0201-0403-0506-0708090a0b0c"; got != want {
		t.Errorf("got %s", got)
	}
}
