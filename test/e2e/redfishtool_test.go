//go:build e2e

// Package e2e tests berth against programs that others wrote.
package e2e

import (
	"regexp"
	"strings"
	"testing"

	"berth.dev/berth/test/harness"
)

func TestSimulatorWithRedfishtool(t *testing.T) {
	for _, auth := range []string{"Basic", "Session"} {
		t.Run(auth, func(t *testing.T) {
			simulator := harness.MustStart(t, harness.Berth(), "sim", "bmc", "--systems=2", "--power-delay=0")
			harness.Must(t, simulator.Await("it serves", func() bool { return strings.Contains(simulator.Stderr.String(), "Ctrl-C") }))
			address := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(simulator.Stderr.String())
			run := func(password, command string) (int, string) {
				args := append([]string{"-r", address, "-S", "Always", "-A", auth, "-u", "admin", "-p", password}, strings.Fields(command)...)
				tool := harness.MustStart(t, "redfishtool", args...)
				return tool.Wait(), tool.Stdout.String() + tool.Stderr.String()
			}
			for _, step := range [][2]string{
				{"versions", "/redfish/v1/"},
				{"root", `"RedfishVersion"`},
				{"Managers -F get", `"ManagerType": "BMC"`},
				{"Systems list", `"Members@odata.count": 2`},
				{"Systems -I 2 Processors -i 1", `"TotalCores": 16`},
				{"Systems -I 2 setIndicatorLed Blinking", ""},
				{"Systems -I 2 -P IndicatorLED", `"Blinking"`},
				{"Systems -I 2 setBootOverride Once Pxe", ""},
				{"Systems -I 2 -P Boot", `"BootSourceOverrideTarget": "Pxe"`},
				{"Systems -I 2 reset On", ""},
				{"Systems -I 2 -P PowerState", `"On"`},
				{"Systems -I 2 -P Boot", `"BootSourceOverrideEnabled": "Disabled"`},
				{"Systems -I 1 -P PowerState", `"Off"`},
				{"Systems -I 2 reset GracefulShutdown", ""},
				{"Systems -I 2 -P PowerState", `"Off"`},
			} {
				if status, output := run("simulated", step[0]); status != 0 || !strings.Contains(output, step[1]) {
					t.Fatalf("%s ended with %d, and should print %s:\n%s", step[0], status, step[1], output)
				}
			}
			if status, output := run("wrong", "Systems list"); status == 0 || !strings.Contains(output, "401") {
				t.Errorf("a wrong password ended with %d:\n%s", status, output)
			}
		})
	}
}
