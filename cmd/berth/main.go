// Command berth hands out servers, places work on clusters, steers traffic
// between sites, and runs databases and brokers.
package main

import (
	"os"

	"berth.dev/berth/internal/cli"
	"berth.dev/berth/internal/controlplane"
)

func main() {
	store := cli.Store{RestoreSnapshot: controlplane.RestoreSnapshot, SaveSnapshot: controlplane.SaveSnapshot}
	os.Exit(cli.Main(controlplane.Run, store))
}
