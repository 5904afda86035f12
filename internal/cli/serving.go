package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"berth.dev/berth/internal/areas"
	"berth.dev/berth/internal/listen"
)

// serving holds the flags that up and run share.
type serving struct {
	controllers []string
	web         *listen.Address
	verbose     bool
	flags       *pflag.FlagSet
}

// dnsFlags are accepted, so that one command line fits every version, and are reported as having no effect.
var dnsFlags = []string{"geo-tag", "dns-listen", "dns-peer"}

func addServingFlags(cmd *cobra.Command) *serving {
	s := &serving{web: listen.Default("web-listen", 7480), flags: cmd.Flags()}
	flags := s.flags
	flags.StringSliceVar(&s.controllers, "controllers", []string{"all"}, "the controllers to run: all, none, or a `LIST` of "+strings.Join(areas.All(), ", "))
	flags.Var(s.web, s.web.Flag, "the address for metrics and health checks")
	flags.BoolVarP(&s.verbose, "verbose", "v", false, "write the full log to standard error")
	for _, name := range dnsFlags {
		flags.StringArray(name, nil, "has no effect: this version serves no DNS")
	}
	completeWith(cmd, "controllers", append(areas.All(), "all", "none")...)
	return s
}

// open checks the flags and takes the ports, so that a mistake shows before anything slow starts.
func (s *serving) open(ctx context.Context) (options areas.Options, err error) {
	if options.Controllers, err = areas.Select(s.controllers); err != nil {
		return options, err
	}
	options.Web, err = s.web.TCP(ctx)
	return options, err
}

func (s *serving) print(w io.Writer, options areas.Options) {
	running := strings.Join(options.Controllers, ", ")
	if running == "" {
		running = "none"
	}
	fmt.Fprintf(w, "  controllers  %s\n", running)
	fmt.Fprintf(w, "  metrics      http://%s/metrics\n", options.Web.Addr())
	for _, name := range dnsFlags {
		if s.flags.Changed(name) {
			fmt.Fprintf(w, "  ignored      --%s, because this version serves no DNS\n", name)
		}
	}
	if slices.Contains(s.controllers, areas.Binding) {
		fmt.Fprintf(w, "  ignored      the controller %s, because this version serves no ServiceBinding\n", areas.Binding)
	}
}
