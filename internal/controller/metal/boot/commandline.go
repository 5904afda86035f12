package boot

import (
	"slices"
	"strings"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
)

var serialConsoles = map[string]string{"amd64": "ttyS0", "arm64": "ttyAMA0"}

// commandLine adds this boot's addresses to the image's own arguments.
func (m *machine) commandLine(own string) string {
	defaults := []string{"ip=any", "console=tty0", "console=" + serialConsoles[m.image().Architecture] + ",115200"}
	overrides := []string{"berth.boot=" + m.baseURL}
	if m.image().Layer(metalv1.LayerSquashfs) != nil {
		// These are the names that the initramfs of ironcore's images knows.
		defaults = append(defaults, "gl.ovl=/:tmpfs", "gl.live=1")
		overrides = append(overrides, "gl.url="+m.baseURL+"/squashfs")
	}
	if m.claim.Spec.IgnitionSecretRef != nil {
		defaults = append(defaults, "ignition.firstboot=1", "ignition.platform.id=metal")
		overrides = append(overrides, "ignition.config.url="+m.baseURL+"/ignition")
	}
	if m.claim.Spec.UserDataRef != nil {
		defaults = append(defaults, "ds=nocloud-net;s="+m.baseURL+"/cloud-init/")
	}
	return mergeArguments(defaults, own, overrides)
}

// mergeArguments lets the image's own arguments replace the defaults, and the overrides replace those.
// What follows "--" is for init, and stays at the end.
func mergeArguments(defaults []string, own string, overrides []string) string {
	forKernel := strings.Fields(own)
	var forInit []string
	if at := slices.Index(forKernel, "--"); at >= 0 {
		forInit = forKernel[at:]
		forKernel = forKernel[:at]
	}
	merged := slices.Concat(withoutKeysOf(defaults, forKernel), overrides, withoutKeysOf(forKernel, overrides), forInit)
	return strings.Join(merged, " ")
}

func withoutKeysOf(arguments, others []string) []string {
	return slices.DeleteFunc(slices.Clone(arguments), func(argument string) bool {
		key, _, _ := strings.Cut(argument, "=")
		return slices.ContainsFunc(others, func(other string) bool { return strings.HasPrefix(other+"=", key+"=") })
	})
}
