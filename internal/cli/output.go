package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"berth.dev/berth/internal/runtime/report"
)

// outputFormat is the value of -o.
type outputFormat string

const (
	formatText outputFormat = ""
	formatJSON outputFormat = "json"
	formatYAML outputFormat = "yaml"
)

func addOutputFlag(cmd *cobra.Command) *outputFormat {
	f := new(outputFormat)
	cmd.Flags().VarP(f, "output", "o", "print json or yaml instead of text")
	completeWith(cmd, "output", "json", "yaml")
	return f
}

func (f *outputFormat) String() string { return string(*f) }
func (*outputFormat) Type() string     { return "FORMAT" }

func (f *outputFormat) Set(value string) error {
	format := outputFormat(value)
	if format != formatJSON && format != formatYAML {
		return errors.New("give json or yaml")
	}
	*f = format
	return nil
}

func (f *outputFormat) print(cmd *cobra.Command, result report.Printer) error {
	if *f == formatText {
		result.Print(cmd.OutOrStdout())
		return nil
	}
	content, err := json.MarshalIndent(result, "", "  ")
	if err != nil {
		return err
	}
	content = append(content, '\n')
	if *f == formatYAML {
		content, err = yaml.JSONToYAML(content)
		if err != nil {
			return err
		}
	}
	_, err = cmd.OutOrStdout().Write(content)
	return err
}

func printManifests[T client.Object](w io.Writer, objects []T) error {
	for _, object := range objects {
		content, err := yaml.Marshal(object)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(w, "---\n%s", content); err != nil {
			return err
		}
	}
	return nil
}

var shellSafe = regexp.MustCompile(`^[\w/.@%+:,-]+$`)

func shellQuote(word string) string {
	if shellSafe.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
