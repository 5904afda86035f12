// Command berth hands out servers, places work on clusters, steers traffic
// between sites, and runs databases and brokers.
package main

import (
	"os"

	"berth.dev/berth/internal/cli"
	"berth.dev/berth/internal/controlplane"
)

func main() {
	os.Exit(cli.Main(controlplane.Run, cli.Store{Fill: controlplane.RestoreSnapshot, Take: controlplane.SaveSnapshot}))
}
