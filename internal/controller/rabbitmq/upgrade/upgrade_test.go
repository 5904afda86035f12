package upgrade

import (
	"strings"
	"testing"
)

func TestSteps(t *testing.T) {
	for _, c := range []struct {
		from, to, refusal string
		flags, khepri     bool
	}{
		{from: "4.2.5", to: "4.2.5"},
		{from: "4.2.4", to: "4.2.10"},
		{from: "3.11.2", to: "3.11.18"},
		{from: "4.1.3", to: "4.2.5", flags: true},
		{from: "4.0.9", to: "4.2.0-rc.1", flags: true},
		{from: "4.2.5", to: "4.3.4", flags: true},
		{from: "3.11.18", to: "3.12.0", flags: true},
		{from: "3.13.7", to: "4.0.1", flags: true, khepri: true},
		{from: "3.13.7", to: "4.2.5", flags: true, khepri: true},
		{from: "4.2.5", to: "4.2.4", refusal: "downgrade"},
		{from: "4.2.5", to: "4.1.3", refusal: "downgrade"},
		{from: "4.0.0", to: "3.13.7", refusal: "downgrade"},
		{from: "3.11.17", to: "3.12.0", refusal: "3.11.18"},
		{from: "3.12.13", to: "4.2.5", refusal: "to 3.13 first"},
		{from: "3.13.7", to: "4.3.4", refusal: "to 4.2 first"},
		{from: "4.1.3", to: "4.3.4", refusal: "to 4.2 first"},
		{from: "4.3.4", to: "5.0.0", refusal: "does not know"},
	} {
		step, err := NewStep(c.from, c.to)
		if err != nil {
			t.Fatal(err)
		}
		if got := step.Refusal(); (got == "") != (c.refusal == "") || !strings.Contains(got, c.refusal) {
			t.Errorf("%s to %s: the refusal is %q, want %q", c.from, c.to, got, c.refusal)
		} else if got == "" && (step.NeedsFeatureFlags() != c.flags || step.BreaksKhepri() != c.khepri) {
			t.Errorf("%s to %s: flags %t, Khepri %t", c.from, c.to, step.NeedsFeatureFlags(), step.BreaksKhepri())
		}
	}
	if _, err := NewStep("4.2.5", "latest"); err == nil {
		t.Error("latest was taken for a version")
	}
}
