package boot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"

	"berth.dev/berth/internal/controller/metal/boot/image"
	"berth.dev/berth/internal/controller/metal/boot/layers"
	"berth.dev/berth/internal/runtime/listen"
)

// plainURL has nothing that iPXE or a kernel's command line would read as its own.
var plainURL = regexp.MustCompile(`^https?://[\w.:\[\]/~-]+$`)

// Flags are the settings of the boot provider, as they were given.
type Flags struct {
	set                             *pflag.FlagSet
	listen, tftp                    *listen.Address
	url, cacheDir, cacheSize, files string
	registries                      []string
	lifetime                        time.Duration
}

// AddFlags adds them to a command.
func AddFlags(set *pflag.FlagSet) *Flags {
	f := &Flags{set: set, listen: listen.Default("boot-listen", 7481), tftp: listen.Default("boot-tftp-listen", 69)}
	set.Var(f.listen, f.listen.Flag, "be the boot provider, and serve machines on this address")
	set.Var(f.tftp, f.tftp.Flag, "also serve --boot-files through TFTP, on this address")
	// Neither listens unless it is asked to.
	set.Lookup(f.listen.Flag).DefValue = ""
	set.Lookup(f.tftp.Flag).DefValue = ""
	set.StringVar(&f.url, "boot-url", "", "the `URL` under which machines and BMCs reach --boot-listen (default its address)")
	set.StringSliceVar(&f.registries, "boot-registry", []string{"ghcr.io"},
		"where images may come from, as `[http://]HOST[:PORT][/FOLDER]` (repeatable)")
	set.StringVar(&f.cacheDir, "boot-cache-dir", "",
		"keep images' layers in `DIR` (default boot-cache in the data directory, or in the user's cache)")
	set.StringVar(&f.cacheSize, "boot-cache-size", "20Gi", "the most that the layers take, as a `SIZE`")
	set.StringVar(&f.files, "boot-files", "", "a `DIR` of boot loaders, such as /usr/lib/ipxe, to serve to anyone under /files")
	set.DurationVar(&f.lifetime, "boot-token-lifetime", 30*time.Minute,
		"how long after a power-on the machine can fetch its image and secrets")
	return f
}

// Options are checked settings, with the ports and folders open.
type Options struct {
	Listener net.Listener
	// TFTP and Files may be nil.
	TFTP          net.PacketConn
	Files         *os.Root
	URL           string
	Registries    *image.Registries
	Cache         *layers.Cache
	TokenLifetime time.Duration
}

// Open returns nil if another program is to be the provider. The data directory may be empty.
func (f *Flags) Open(ctx context.Context, dataDir string) (*Options, error) {
	if !f.set.Changed(f.listen.Flag) {
		return nil, f.checkNoneSet()
	}
	o := &Options{TokenLifetime: f.lifetime}
	if f.lifetime < time.Second {
		return nil, errors.New("--boot-token-lifetime must be at least 1s, and should outlast a machine's self-test")
	}
	allowed, err := image.ParseAllowList(f.registries)
	if err != nil {
		return nil, fmt.Errorf("--boot-registry: %w", err)
	}
	if len(allowed) == 0 {
		return nil, errors.New("--boot-registry: name at least one")
	}
	o.Registries = image.NewRegistries(allowed)
	o.Listener, err = f.listen.TCP(ctx)
	if err != nil {
		return nil, err
	}
	o.URL, err = f.baseURL(o.Listener.Addr().(*net.TCPAddr))
	if err != nil {
		return nil, err
	}
	if err := f.openFiles(ctx, o); err != nil {
		return nil, err
	}
	o.Cache, err = f.openCache(ctx, dataDir)
	if err != nil {
		return nil, err
	}
	return o, nil
}

func (f *Flags) checkNoneSet() error {
	var err error
	f.set.Visit(func(flag *pflag.Flag) {
		if strings.HasPrefix(flag.Name, "boot-") {
			err = fmt.Errorf("--%s has no effect without --boot-listen, which makes berth the boot provider", flag.Name)
		}
	})
	return err
}

func (f *Flags) baseURL(address *net.TCPAddr) (string, error) {
	if f.url == "" && address.IP.IsUnspecified() {
		return "", fmt.Errorf("--boot-listen names no one address: "+
			"give the one that machines reach in --boot-url, such as http://192.0.2.10:%d", address.Port)
	}
	base := strings.TrimSuffix(cmp.Or(f.url, "http://"+address.String()), "/")
	if parsed, err := url.Parse(base); err != nil || parsed.Hostname() == "" || !plainURL.MatchString(base) {
		return "", fmt.Errorf("--boot-url cannot be %q: give one such as http://192.0.2.10:%d", base, address.Port)
	}
	return base, nil
}

func (f *Flags) openFiles(ctx context.Context, o *Options) error {
	var err error
	if f.files != "" {
		o.Files, err = os.OpenRoot(f.files)
		if err != nil {
			return fmt.Errorf("--boot-files must be a folder: %w", err)
		}
	}
	if !f.set.Changed(f.tftp.Flag) {
		return nil
	}
	if o.Files == nil {
		return errors.New("--boot-tftp-listen needs --boot-files, such as /usr/lib/ipxe")
	}
	o.TFTP, err = listen.Open(f.tftp, func(address string) (net.PacketConn, error) {
		return new(net.ListenConfig).ListenPacket(ctx, "udp", address)
	})
	return err
}

func (f *Flags) openCache(ctx context.Context, dataDir string) (*layers.Cache, error) {
	size, err := resource.ParseQuantity(f.cacheSize)
	if err != nil || size.Value() < 1<<20 {
		return nil, fmt.Errorf("--boot-cache-size cannot be %q: give a size such as 20Gi, of at least 1Mi", f.cacheSize)
	}
	if f.cacheDir == "" && dataDir == "" {
		dataDir, err = os.UserCacheDir()
		if err != nil {
			return nil, fmt.Errorf("give --boot-cache-dir, because %w", err)
		}
		dataDir = filepath.Join(dataDir, "berth")
	}
	cache, err := layers.Open(ctx, cmp.Or(f.cacheDir, filepath.Join(dataDir, "boot-cache")), size.Value())
	if err != nil {
		return nil, fmt.Errorf("%w: choose another --boot-cache-dir", err)
	}
	return cache, nil
}

// Print writes the lines for berth's start.
func (o *Options) Print(w io.Writer) {
	fmt.Fprintf(w, "  boot         %s/ipxe, with images from %s\n", o.URL, o.Registries.AllowList)
	if o.TFTP != nil {
		fmt.Fprintf(w, "  tftp         %s\n", o.TFTP.LocalAddr())
	}
}
