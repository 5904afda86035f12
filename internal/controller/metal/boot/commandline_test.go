package boot

import (
	"strings"
	"testing"
)

func TestMergeArguments(t *testing.T) {
	got := mergeArguments([]string{"ip=any", "console=a", "console=b", "quiet"}, "console=own url=old quiet ipv6=0 -- url=init", []string{"url=new"})
	if want := "ip=any url=new console=own quiet ipv6=0 -- url=init"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestArgumentsStayText(t *testing.T) {
	for arguments, isText := range map[string]bool{
		`ds=nocloud;s=x a="b c" $x a#b a||b`: true, "": true,
		"a ${uuid}": false, "a && shell": false, "a ||": false, "; shell": false, "a\nshell": false, "a #b": false, strings.Repeat("a", maxArguments+1): false,
	} {
		if err := checkArguments(arguments); (err == nil) != isText {
			t.Errorf("%q gave %v", arguments, err)
		}
	}
}

func TestUUIDIsFoundInEitherByteOrder(t *testing.T) {
	got := strings.Join(spellings("0A0B0C0D-0102-0304-0506-0708090A0B0C"), " ")
	if want := "0a0b0c0d-0102-0304-0506-0708090a0b0c 0d0c0b0a-0201-0403-0506-0708090a0b0c"; got != want {
		t.Errorf("got %s", got)
	}
}
