package specs

import "testing"

func TestConfValue(t *testing.T) {
	for conf, want := range map[string]string{
		"default_pass=plain":                      "plain",
		"  default_pass  =  a=b  \r\n":            "a=b",
		"default_pass = a#b":                      "a#b",
		"default_pass = a # note":                 "a",
		"default_pass = 'a # b' # note":           "a # b",
		"default_pass = it's":                     "it's",
		"default_pass = one\ndefault_pass = two":  "two",
		"# default_pass = no\ndefault_passes = x": "",
	} {
		if got := confValue(conf, "default_pass"); got != want {
			t.Errorf("%q gave %q, want %q", conf, got, want)
		}
	}
}

func FuzzConfLineReadsBack(f *testing.F) {
	for _, value := range []string{"plain", "a#b", " a ", "it's", "'a'", "a\nloopback_users = none", "$(HOME)"} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		line, err := confLine("key", value)
		if got := confValue(line, "key"); err == nil && got != value {
			t.Errorf("%q was written as %q, and read as %q", value, line, got)
		}
	})
}
