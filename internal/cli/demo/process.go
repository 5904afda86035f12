package demo

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func (d *Demo) command(args ...string) *exec.Cmd {
	// If this fails, so does the start, with its cause.
	self, _ := os.Executable()
	cmd := exec.CommandContext(d.ctx, self, args...)
	// The user's environment is left out, since its settings could point a demo site at a real parent zone.
	cmd.Env = []string{"HOME=" + d.Dir, "GOGC=100"}
	cmd.SysProcAttr = ownGroup()
	return cmd
}

// background runs berth until the demo ends, and ends the demo if that stops by itself.
func (d *Demo) background(out io.Writer, args ...string) error {
	var stderr bytes.Buffer
	cmd := d.command(args...)
	cmd.Stdout = out
	cmd.Stderr = &stderr
	if err := cmd.Start(); err != nil {
		return err
	}
	d.running.Go(func() {
		err := cmd.Wait()
		d.stop(fmt.Errorf("berth %s has ended (%w): %.1000s", args[0], err, &stderr))
	})
	return nil
}

// up starts a berth, and returns the URL of its page.
func (d *Demo) up(name string, args ...string) (string, error) {
	lines, out := io.Pipe()
	context.AfterFunc(d.ctx, func() { _ = out.Close() })
	args = append([]string{"up", "--data-dir", filepath.Join(d.Dir, name), "--listen=127.0.0.1:0"}, args...)
	if err := d.background(out, args...); err != nil {
		return "", err
	}
	for scanner := bufio.NewScanner(lines); scanner.Scan(); {
		if fields := strings.Fields(scanner.Text()); len(fields) == 2 && fields[0] == "page" {
			go func() { _, _ = io.Copy(io.Discard, lines) }()
			return fields[1], nil
		}
	}
	return "", context.Cause(d.ctx)
}

// Berth runs a command against the hub.
func (d *Demo) Berth(args ...string) error { return d.berthAt("hub", args...) }

func (d *Demo) berthAt(name string, args ...string) error {
	if output, err := d.command(append(args, "--kubeconfig", d.Kubeconfig(name))...).CombinedOutput(); err != nil {
		return fmt.Errorf("berth %s: %w: %s", args[0], err, output)
	}
	return nil
}
