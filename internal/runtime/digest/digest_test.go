package digest

import "testing"

// The values are the first bytes of what sha256sum prints.
func TestDigestsStayAsTheyAreStored(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{Short("abc", 4), "ba7816bf"},
		{Short([]byte("abc"), 10), "ba7816bf8f01cfea4141"},
		{Of(struct{}{}, 6), "44136fa355b3"},
	} {
		if c.got != c.want {
			t.Errorf("got %s, want %s", c.got, c.want)
		}
	}
}
