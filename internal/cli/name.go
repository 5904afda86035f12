package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"berth.dev/berth/api/crds"
)

// addNameArg makes the command take the name of one object of a kind, either alone or as KIND/NAME.
func addNameArg(cmd *cobra.Command, kind string) *string {
	name := new(string)
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if err := oneName(cmd, args); err != nil {
			return err
		}
		var err error
		*name, err = parseName(cmd, kind, args[0])
		return err
	}
	return name
}

func oneName(cmd *cobra.Command, args []string) error {
	if len(args) != 1 || args[0] == "" {
		return fmt.Errorf("give one name, as in %s %s", cmd.Parent().CommandPath(), cmd.Use)
	}
	return nil
}

func parseName(cmd *cobra.Command, kind, arg string) (string, error) {
	prefix, name, hasPrefix := strings.Cut(arg, "/")
	if !hasPrefix {
		return arg, checkName(arg)
	}
	if !isName(name) {
		return "", checkName(arg)
	}
	kinds, err := kindsNamed(prefix)
	switch {
	case err != nil:
		return "", err
	case slices.Contains(kinds, kind):
		return name, nil
	case len(kinds) > 0:
		return "", fmt.Errorf("%s is a %s: %s takes the name of a %s", arg, kinds[0], cmd.CommandPath(), kind)
	case cmd.Flags().Lookup("namespace") != nil && isName(prefix):
		// berth status prints NAMESPACE/NAME, so people paste that.
		return "", fmt.Errorf("give the %s's name alone, and its namespace with -n: %s %s -n %s", kind, cmd.CommandPath(), name, prefix)
	}
	return "", fmt.Errorf("give the %s's name alone: %s %s", kind, cmd.CommandPath(), name)
}

// kindsNamed takes any name that kubectl has for one of berth's kinds.
func kindsNamed(word string) ([]string, error) {
	definitions, err := crds.All()
	if err != nil {
		return nil, err
	}
	word, _, _ = strings.Cut(strings.ToLower(word), ".")
	var kinds []string
	for _, definition := range definitions {
		names := definition.Spec.Names
		if word == strings.ToLower(names.Kind) || word == names.Plural || slices.Contains(names.ShortNames, word) {
			kinds = append(kinds, names.Kind)
		}
	}
	return kinds, nil
}

func isName(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }

// checkName spares the user the client library's words for a name that cannot go into a URL.
func checkName(name string) error {
	if !isName(name) {
		return fmt.Errorf("%q cannot be a name: those have lower-case letters, digits, hyphens and dots, and berth status lists them", name)
	}
	return nil
}

func errMissing(object, namespace string) error {
	return fmt.Errorf("there is no %s in namespace %s: berth status lists what there is, and -n picks the namespace", object, namespace)
}

// namespaceFlag is the value of -n. An empty one stands for the default.
type namespaceFlag string

func (n *namespaceFlag) String() string { return string(*n) }
func (n *namespaceFlag) Type() string   { return "string" }

func (n *namespaceFlag) Set(name string) error {
	if name != "" && len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("%q cannot be a namespace: use lower-case letters, digits and hyphens", name)
	}
	*n = namespaceFlag(name)
	return nil
}
