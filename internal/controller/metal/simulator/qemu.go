package simulator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

const (
	qemuProgram = "qemu-system-x86_64"
	// hostAddress is how a guest on QEMU's own network reaches the host's loopback.
	hostAddress = "10.0.2.2"
	diskSize    = 1 << 30
)

// QEMU makes each machine a real guest, under software emulation.
type QEMU struct {
	// Dir gets a folder for each machine, with its disk and its serial console.
	Dir string
	// Firmware is the folder with OVMF for UEFI, and empty for a BIOS.
	Firmware  string
	MemoryMiB int
	// BootURL is what the DHCP server of QEMU's own network hands out.
	BootURL string
	// Tap, followed by a machine's number, names the device that it uses in place of that network.
	Tap string

	running sync.WaitGroup
	guests  int
}

// Check finds what is missing before any machine is powered on.
func (q *QEMU) Check() error {
	if _, err := exec.LookPath(qemuProgram); err != nil {
		return fmt.Errorf("%s is not on the PATH: on Debian, install qemu-system-x86 and ipxe-qemu", qemuProgram)
	}
	if _, err := os.Stat(filepath.Join(q.Firmware, firmwareCode)); q.Firmware != "" && err != nil {
		return fmt.Errorf("%s has no %s: on Debian, install ovmf and name /usr/share/OVMF", q.Firmware, firmwareCode)
	}
	return os.MkdirAll(q.Dir, 0o700)
}

// Wait returns when every guest has ended, as they do with the fleet's context.
func (q *QEMU) Wait() { q.running.Wait() }

// guest is one machine's QEMU. The BMC's lock guards it.
type guest struct {
	*QEMU

	ctx            context.Context
	dir, uuid, mac string
	number         int
	// run is nil while the machine is off.
	run *run
}

type run struct {
	cancel context.CancelFunc
	button chan struct{}
	done   chan struct{}
}

// boot is what the BMC has set for one start.
type boot struct{ source, media, uri string }

func (q *QEMU) newGuest(ctx context.Context, name, uuid, mac string) (*guest, error) {
	g := &guest{QEMU: q, ctx: ctx, dir: filepath.Join(q.Dir, name), uuid: uuid, mac: mac, number: q.guests}
	q.guests++
	if err := os.MkdirAll(g.dir, 0o700); err != nil {
		return nil, err
	}
	if _, err := os.Stat(g.path("disk.img")); err == nil {
		return g, nil
	}
	return g, g.wipe()
}

func (g *guest) path(name string) string { return filepath.Join(g.dir, name) }

func (g *guest) wipe() error {
	if err := os.WriteFile(g.path("disk.img"), nil, 0o600); err != nil {
		return err
	}
	return os.Truncate(g.path("disk.img"), diskSize)
}

// start calls ended when the guest stops, with whether it wanted to restart.
func (g *guest) start(b boot, ended func(_ *run, restarts bool)) {
	ctx, cancel := context.WithCancel(g.ctx)
	previous := g.stop()
	r := &run{cancel: cancel, button: make(chan struct{}, 1), done: make(chan struct{})}
	g.run = r
	g.running.Go(func() {
		defer cancel()
		if previous != nil {
			<-previous.done
		}
		restarts := g.emulate(ctx, b, r.button)
		close(r.done)
		ended(r, restarts)
	})
}

func (g *guest) stop() *run {
	r := g.run
	g.run = nil
	if r != nil {
		r.cancel()
	}
	return r
}

func (g *guest) pressButton() {
	if g.run != nil && len(g.run.button) == 0 {
		g.run.button <- struct{}{}
	}
}

// emulate writes what goes wrong to the console, where a person would look.
func (g *guest) emulate(ctx context.Context, b boot, button <-chan struct{}) (restarts bool) {
	console, err := os.OpenFile(g.path("serial.log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return false
	}
	defer console.Close()
	args, err := g.arguments(ctx, b)
	if err == nil {
		restarts, err = supervise(ctx, args, console, button)
	}
	if err != nil && ctx.Err() == nil {
		fmt.Fprintln(console, "The machine could not run:", err)
	}
	return restarts
}

func (g *guest) arguments(ctx context.Context, b boot) ([]string, error) {
	option := func(text string) string { return strings.ReplaceAll(text, ",", ",,") }
	network := "user,id=net"
	if g.Tap != "" {
		network = fmt.Sprintf("tap,id=net,script=no,downscript=no,ifname=%s%d", option(g.Tap), g.number)
	} else if g.BootURL != "" {
		network += ",bootfile=" + option(g.BootURL)
	}
	// The network comes last, as it does on most servers, unless the override puts it first.
	bootIndex := "2"
	if b.source == "Pxe" {
		bootIndex = "0"
	}
	port := "virtio-net-pci,netdev=net,mac=" + g.mac + ",bootindex=" + bootIndex
	if g.Firmware != "" {
		// The firmware's own stack does PXE and HTTP boot, with no iPXE in the card.
		port += ",romfile="
	}
	args := []string{
		"-machine", "q35", "-accel", "tcg", "-m", fmt.Sprint(g.MemoryMiB), "-uuid", g.uuid,
		"-nodefaults", "-display", "none", "-no-reboot", "-qmp", "stdio",
		"-chardev", "file,id=console,append=on,path=" + option(g.path("serial.log")), "-serial", "chardev:console", "-machine", "graphics=off",
		"-netdev", network, "-device", port, "-device", "virtio-rng-pci",
		"-drive", "if=none,id=disk,format=raw,file=" + option(g.path("disk.img")), "-device", "virtio-blk-pci,drive=disk,bootindex=1",
	}
	if g.Firmware != "" {
		if err := g.writeVariables(b); err != nil {
			return nil, err
		}
		args = append(args, "-drive", "if=pflash,format=raw,readonly=on,file="+option(filepath.Join(g.Firmware, firmwareCode)),
			"-drive", "if=pflash,format=raw,file="+option(g.path(firmwareVariables)))
	}
	if b.source != "Cd" || b.media == "" {
		return args, nil
	}
	if err := g.download(ctx, b.media); err != nil {
		return nil, err
	}
	disc := "if=none,id=disc,media=cdrom,format=raw,file=" + option(g.path("disc.iso"))
	return append(args, "-drive", disc, "-device", "ide-cd,drive=disc,bootindex=0"), nil
}

func (g *guest) download(ctx context.Context, media string) error {
	address, err := url.Parse(media)
	if err != nil {
		return err
	}
	if g.Tap == "" && address.Hostname() == hostAddress {
		address.Host = net.JoinHostPort(loopback, address.Port())
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return err
	}
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the disc's server answered %s", response.Status)
	}
	file, err := os.Create(g.path("disc.iso"))
	if err != nil {
		return err
	}
	_, err = io.Copy(file, response.Body)
	return errors.Join(err, file.Close())
}

// supervise speaks QMP, to press the power button and to learn why the guest ended.
func supervise(ctx context.Context, args []string, console io.Writer, button <-chan struct{}) (restarts bool, _ error) {
	cmd := exec.CommandContext(ctx, qemuProgram, args...)
	cmd.Stderr = console
	cmd.SysProcAttr = diesWithParent()
	commands, inErr := cmd.StdinPipe()
	events, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return false, err
	}
	if err := cmd.Start(); err != nil {
		return false, err
	}
	go func() {
		for command := "qmp_capabilities"; ; command = "system_powerdown" {
			fmt.Fprintf(commands, "{\"execute\": %q}\n", command)
			select {
			case <-button:
			case <-ctx.Done():
				return
			}
		}
	}()
	for decoder := json.NewDecoder(events); ; {
		var message struct{ Data struct{ Reason string } }
		if decoder.Decode(&message) != nil {
			return restarts, cmd.Wait()
		}
		restarts = restarts || message.Data.Reason == "guest-reset"
	}
}
