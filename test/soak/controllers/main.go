// Command controllers is berth without berth up, for the soak. That leaves out most of Kubernetes, so it can
// be built with the race detector in minutes. It serves its profiles on loopback, where the test of leaks reads them.
package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
	_ "net/http/pprof"
	"os"

	"berth.dev/berth/internal/cli"
)

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Fprintf(os.Stderr, "profiles at http://%s\n", listener.Addr())
	go func() { log.Fatal(http.Serve(listener, nil)) }()
	os.Exit(cli.Main(nil, cli.Store{}))
}
