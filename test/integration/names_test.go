package integration

import (
	"strings"
	"testing"

	"berth.dev/berth/test/harness"
)

func TestCommandsTakeKindAndNameAndExplainABadOne(t *testing.T) {
	f := setUp(t, fullHub)
	for args, want := range map[string]string{
		"promote db":                    "there is no MySQL cluster db in namespace",
		"promote ps/db":                 "there is no MySQL cluster db in namespace",
		"promote PerconaServerMySQL/db": "there is no MySQL cluster db in namespace",
		"promote perconaservermysqls.ps.percona.com/db": "there is no MySQL cluster db in namespace",
		"promote shop/db":      "berth promote db -n shop",
		"promote placement/db": "is a Placement: berth promote takes the name of a PerconaServerMySQL",
		"promote ps/":          "cannot be a name",
		"promote db -n a/b":    "cannot be a namespace",
		"explain placement/..": "cannot be a name",
		"status -n a%b":        "cannot be a namespace",
	} {
		f.Berth(strings.Fields(args)...).Refused(t, want)
	}
	for _, command := range []string{"accept", "revoke", "drain", "undrain"} {
		for name, want := range map[string]string{
			"managedcluster/absent": "the hub has no cluster absent",
			"eu/paris":              "alone: berth " + command + " paris",
			"a%b":                   "cannot be a name",
			"..":                    "cannot be a name",
		} {
			harness.RunBerth(t, command, name, "--kubeconfig", f.Hub.Kubeconfig()).Refused(t, want)
		}
	}
}
