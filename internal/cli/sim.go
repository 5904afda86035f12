package cli

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/metal/simulator"
	"berth.dev/berth/internal/runtime/humanize"
)

func simCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bmc",
		Short: "Serve simulated Redfish BMCs on loopback",
		Long: `Serve simulated Redfish BMCs, each on a loopback port of its own, until Ctrl-C.
Standard output gets the manifests that describe them to berth.

On each port, GET /sim shows the machines, and PUT /sim/fault switches the fault.`,
		Example: `  berth sim bmc --count 3 > bmcs.yaml
  berth apply -f bmcs.yaml   # in another terminal`,
		Args: noArgs,
	}
	var fleet simulator.Fleet
	flags := cmd.Flags()
	flags.IntVar(&fleet.Count, "count", 1, "how many BMCs")
	flags.IntVar(&fleet.Systems, "systems", 1, "how many machines each has")
	flags.IntVar(&fleet.FirstPort, "port", 0, "the first BMC's port, which the others follow (default any free ones)")
	flags.BoolVar(&fleet.PlainHTTP, "http", false, "serve plain HTTP instead of HTTPS")
	flags.StringVar(&fleet.Name, "name", "sim", "what the BMCs' names begin with")
	flags.StringVar(&fleet.Username, "username", "admin", "the user name that they accept")
	flags.StringVar(&fleet.Password, "password", "simulated", "the password that they accept")
	flags.StringVar(&fleet.Vendor, "vendor", "berth", `the manufacturer; "Dell Inc.", HPE, Lenovo and Supermicro behave as theirs do`)
	flags.BoolVar(&fleet.Running, "running", false, "start with the machines on")
	flags.DurationVar(&fleet.PowerDelay, "power-delay", time.Second, "how long powering on and shutting down take")
	qemu := &simulator.QEMU{}
	flags.StringVar(&qemu.Dir, "qemu", "", "run each machine in QEMU, with its disk and serial.log in a folder of `DIR`")
	flags.StringVar(&qemu.Firmware, "qemu-uefi", "", "boot through the OVMF in `DIR`, such as /usr/share/OVMF, in place of a BIOS with iPXE")
	flags.IntVar(&qemu.MemoryMiB, "qemu-memory", 512, "each machine's memory, in `MIB`")
	flags.StringVar(&qemu.BootURL, "qemu-boot-url", "http://10.0.2.2:7481/ipxe", "the `URL` that DHCP hands out on QEMU's own network, where 10.0.2.2 is loopback")
	flags.StringVar(&qemu.Tap, "qemu-tap", "", "put machine N on the tap device `PREFIX`N, in place of that network")
	fault := flags.String("fault", string(simulator.NoFault), fmt.Sprint("the fault to start with, one of ", simulator.Faults))
	quirks := flags.StringSlice("quirks", nil, fmt.Sprint("any of ", simulator.Quirks))

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		for _, quirk := range *quirks {
			fleet.Quirks = append(fleet.Quirks, simulator.Quirk(quirk))
			if !slices.Contains(simulator.Quirks, simulator.Quirk(quirk)) {
				return fmt.Errorf("--quirks cannot hold %q: give any of %v", quirk, simulator.Quirks)
			}
		}
		if !slices.Contains(simulator.Faults, simulator.Fault(*fault)) {
			return fmt.Errorf("--fault cannot be %q: give one of %v", *fault, simulator.Faults)
		}
		if fleet.Count < 1 || fleet.Count > 1<<16 || fleet.Systems < 1 {
			return errors.New("--count and --systems must be at least 1, and there must be a port for each BMC")
		}
		if faults := validation.IsDNS1123Label(fleet.Name); len(faults) > 0 || fleet.PowerDelay < 0 {
			return errors.New("--name must be lower-case letters, digits and hyphens, and --power-delay cannot be negative")
		}
		if qemu.Dir != "" {
			if err := qemu.Check(); err != nil {
				return err
			}
			fleet.QEMU = qemu
		} else if slices.ContainsFunc([]string{"qemu-uefi", "qemu-memory", "qemu-boot-url", "qemu-tap"}, flags.Changed) {
			return errors.New("the other --qemu flags need --qemu DIR")
		}
		bmcs, err := fleet.Serve(cmd.Context())
		if err != nil {
			return fmt.Errorf("%w; choose another --port, or a lower --count", err)
		}
		objects := []client.Object{fleet.Secret()}
		for _, bmc := range bmcs {
			bmc.SetFault(simulator.Fault(*fault))
			objects = append(objects, bmc.Object)
		}
		if err := printManifests(cmd.OutOrStdout(), objects); err != nil {
			return err
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "Serving %s, the first at %s. Ctrl-C stops them.\n", humanize.Count(len(bmcs), "simulated BMC"), bmcs[0].URL)
		<-cmd.Context().Done()
		qemu.Wait()
		return nil
	}
	parent := &cobra.Command{Use: "sim", Short: "Simulate hardware", Args: noArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	parent.AddCommand(cmd)
	return parent
}
