package humanize

import (
	"strings"
	"testing"
)

func TestTextForPeople(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{Printable("a\nb\x1b[2J\u202ec"), "a b [2J c"},
		{Printable("Zürich 東京"), "Zürich 東京"},
		{Name("", "paris"), "paris"},
		{Name("shop", "web"), "shop/web"},
		{List(nil), ""},
		{List(strings.Fields("a b c d e")), "a, b, c, d, e"},
		{List(strings.Fields("a b c d e f g")), "a, b, c, d, e and 2 more"},
		{Count(0, "server"), "0 servers"},
		{Count(1, "server"), "1 server"},
		{Count(2, "server"), "2 servers"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}
