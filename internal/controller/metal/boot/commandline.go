package boot

import (
	"regexp"
	"slices"
	"strings"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/boot/image"
)

// maxArguments leaves room for berth's own in the 2,048 bytes that Linux reads.
const maxArguments = 1200

// scriptSyntax is what iPXE would run or expand in place of passing it on. It has no way to quote.
var scriptSyntax = regexp.MustCompile(`[^ -~]|\$\{|(^| )(\|\||&&|;)( |$)|(^| )#`)

func checkArguments(arguments string) error {
	if found := scriptSyntax.FindString(arguments); found != "" {
		return image.Badf("BadCommandLine", "the image's kernel command line has %q, which iPXE cannot pass on: build it without", found)
	} else if len(arguments) > maxArguments {
		return image.Badf("BadCommandLine", "the image's kernel command line is longer than %d bytes: shorten it", maxArguments)
	}
	return nil
}

// commandLine adds this boot's addresses to the image's own arguments.
func (v *visit) commandLine(own string) string {
	serial := map[string]string{"amd64": "ttyS0", "arm64": "ttyAMA0"}[v.image().Architecture]
	defaults := []string{"ip=any", "console=tty0", "console=" + serial + ",115200"}
	imposed := []string{"berth.boot=" + v.base}
	if v.image().Layer(metalv1.LayerSquashfs) != nil {
		// These are the names that the initramfs of ironcore's images knows.
		defaults, imposed = append(defaults, "gl.ovl=/:tmpfs", "gl.live=1"), append(imposed, "gl.url="+v.base+"/squashfs")
	}
	if v.claim.Spec.IgnitionSecretRef != nil {
		defaults, imposed = append(defaults, "ignition.firstboot=1", "ignition.platform.id=metal"), append(imposed, "ignition.config.url="+v.base+"/ignition")
	}
	if v.claim.Spec.UserDataRef != nil {
		defaults = append(defaults, "ds=nocloud-net;s="+v.base+"/cloud-init/")
	}
	return mergeArguments(defaults, own, imposed)
}

// mergeArguments keeps what follows "--", which is for init, at the end.
func mergeArguments(defaults []string, own string, imposed []string) string {
	kernel, init := strings.Fields(own), []string(nil)
	if at := slices.Index(kernel, "--"); at >= 0 {
		kernel, init = kernel[:at], slices.Clone(kernel[at:])
	}
	without := func(arguments, others []string) []string {
		return slices.DeleteFunc(slices.Clone(arguments), func(argument string) bool {
			key, _, _ := strings.Cut(argument, "=")
			return slices.ContainsFunc(others, func(other string) bool { return strings.HasPrefix(other+"=", key+"=") })
		})
	}
	return strings.Join(slices.Concat(without(defaults, kernel), imposed, without(kernel, imposed), init), " ")
}
