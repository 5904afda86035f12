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
		Use:   "sim",
		Short: "Simulate hardware",
		Args:  noArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(simBMCCommand())
	return cmd
}

// simOptions are the flags of berth sim bmc.
type simOptions struct {
	fleet  simulator.Fleet
	qemu   simulator.QEMU
	fault  string
	quirks []string
}

func simBMCCommand() *cobra.Command {
	s := &simOptions{}
	cmd := &cobra.Command{
		Use:   "bmc",
		Short: "Serve simulated Redfish BMCs on loopback",
		Long: `Serve simulated Redfish BMCs, each on a loopback port of its own, until Ctrl-C.
Standard output gets the manifests that describe them to berth.

On each port, GET /sim shows the machines, and PUT /sim/fault switches the fault.`,
		Example: `  berth sim bmc --count 3 > bmcs.yaml
  berth apply -f bmcs.yaml   # in another terminal`,
		Args: noArgs,
		RunE: s.run,
	}
	flags := cmd.Flags()
	flags.IntVar(&s.fleet.Count, "count", 1, "how many BMCs")
	flags.IntVar(&s.fleet.Systems, "systems", 1, "how many machines each has")
	flags.IntVar(&s.fleet.FirstPort, "port", 0, "the first BMC's port, which the others follow (default any free ones)")
	flags.BoolVar(&s.fleet.PlainHTTP, "http", false, "serve plain HTTP instead of HTTPS")
	flags.StringVar(&s.fleet.Name, "name", "sim", "what the BMCs' names begin with")
	flags.StringVar(&s.fleet.Username, "username", "admin", "the user name that they accept")
	flags.StringVar(&s.fleet.Password, "password", "simulated", "the password that they accept")
	flags.StringVar(&s.fleet.Vendor, "vendor", "berth", `the manufacturer; "Dell Inc.", HPE, Lenovo and Supermicro behave as theirs do`)
	flags.BoolVar(&s.fleet.Running, "running", false, "start with the machines on")
	flags.DurationVar(&s.fleet.PowerDelay, "power-delay", time.Second, "how long powering on and shutting down take")
	flags.StringVar(&s.qemu.Dir, "qemu", "", "run each machine in QEMU, with its disk and serial.log in a folder of `DIR`")
	flags.StringVar(&s.qemu.Firmware, "qemu-uefi", "",
		"boot through the OVMF in `DIR`, such as /usr/share/OVMF, in place of a BIOS with iPXE")
	flags.IntVar(&s.qemu.MemoryMiB, "qemu-memory", 512, "each machine's memory, in `MIB`")
	flags.StringVar(&s.qemu.BootURL, "qemu-boot-url", "http://10.0.2.2:7481/ipxe",
		"the `URL` that DHCP hands out on QEMU's own network, where 10.0.2.2 is loopback")
	flags.StringVar(&s.qemu.Tap, "qemu-tap", "", "put machine N on the tap device `PREFIX`N, in place of that network")
	flags.StringVar(&s.fault, "fault", string(simulator.NoFault), fmt.Sprint("the fault to start with, one of ", simulator.Faults))
	flags.StringSliceVar(&s.quirks, "quirks", nil, fmt.Sprint("any of ", simulator.Quirks))
	return cmd
}

func (s *simOptions) validate(cmd *cobra.Command) error {
	for _, quirk := range s.quirks {
		if !slices.Contains(simulator.Quirks, simulator.Quirk(quirk)) {
			return fmt.Errorf("--quirks cannot hold %q: give any of %v", quirk, simulator.Quirks)
		}
	}
	switch {
	case !slices.Contains(simulator.Faults, simulator.Fault(s.fault)):
		return fmt.Errorf("--fault cannot be %q: give one of %v", s.fault, simulator.Faults)
	case s.fleet.Count < 1 || s.fleet.Count > 1<<16 || s.fleet.Systems < 1:
		return errors.New("--count and --systems must be at least 1, and there must be a port for each BMC")
	case len(validation.IsDNS1123Label(s.fleet.Name)) > 0 || s.fleet.PowerDelay < 0:
		return errors.New("--name must be lower-case letters, digits and hyphens, and --power-delay cannot be negative")
	case s.qemu.Dir != "":
		return s.qemu.Check()
	case slices.ContainsFunc([]string{"qemu-uefi", "qemu-memory", "qemu-boot-url", "qemu-tap"}, cmd.Flags().Changed):
		return errors.New("the other --qemu flags need --qemu DIR")
	}
	return nil
}

func (s *simOptions) run(cmd *cobra.Command, _ []string) error {
	if err := s.validate(cmd); err != nil {
		return err
	}
	for _, quirk := range s.quirks {
		s.fleet.Quirks = append(s.fleet.Quirks, simulator.Quirk(quirk))
	}
	if s.qemu.Dir != "" {
		s.fleet.QEMU = &s.qemu
	}
	bmcs, err := s.fleet.Serve(cmd.Context())
	if err != nil {
		return fmt.Errorf("%w; choose another --port, or a lower --count", err)
	}
	objects := []client.Object{s.fleet.Secret()}
	for _, bmc := range bmcs {
		bmc.SetFault(simulator.Fault(s.fault))
		objects = append(objects, bmc.Object)
	}
	if err := printManifests(cmd.OutOrStdout(), objects); err != nil {
		return err
	}
	count := humanize.Count(len(bmcs), "simulated BMC")
	fmt.Fprintf(cmd.ErrOrStderr(), "Serving %s, the first at %s. Ctrl-C stops them.\n", count, bmcs[0].URL)
	<-cmd.Context().Done()
	s.qemu.Wait()
	return nil
}
