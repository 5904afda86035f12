package listen

import (
	"net"
	"testing"
)

func TestOnlyADefaultPortGivesWay(t *testing.T) {
	first, err := Default("listen", 0).TCP(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer first.Close()

	address := Default("listen", first.Addr().(*net.TCPAddr).Port)
	second, err := address.TCP(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer second.Close()

	if err := address.Set(first.Addr().String()); err != nil {
		t.Fatal(err)
	}
	want := "cannot listen on " + first.Addr().String() + ": address already in use; choose another address with --listen"
	if _, err := address.TCP(t.Context()); err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}
