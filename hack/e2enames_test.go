// Package hack_test tests the scripts in this folder.
package hack_test

import (
	"os/exec"
	"testing"
)

func TestEveryAlternativeOfAPatternIsListed(t *testing.T) {
	for pattern, want := range map[string]string{
		"":                                   "",
		"^$":                                 "^$",
		"TestFleet/embedded":                 "TestFleet",
		"TestFleet/embedded|TestBootRelease": "TestFleet|TestBootRelease",
		"TestA/^async$/^killed$|TestB$/Pod":  "TestA|TestB$",
		"Test(A|B)/(one|two)|TestC":          "Test(A|B)|TestC",
		`TestA/[|(]x\|y|Test[/]\/B`:          `TestA|Test[/]\/B`,
	} {
		got, err := exec.CommandContext(t.Context(), "./e2e-names", pattern).Output()
		if err != nil || string(got) != want+"\n" {
			t.Errorf("%s: got %q (%v), want %q", pattern, got, err, want)
		}
	}
}
