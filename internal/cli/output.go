package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"berth.dev/berth/internal/runtime/report"
)

// format is the value of -o. The empty one is for people.
type format string

func addOutputFlag(cmd *cobra.Command) *format {
	f := new(format)
	cmd.Flags().VarP(f, "output", "o", "print json or yaml instead of text")
	completeWith(cmd, "output", "json", "yaml")
	return f
}

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "FORMAT" }

func (f *format) Set(value string) error {
	if value != "json" && value != "yaml" {
		return errors.New("give json or yaml")
	}
	*f = format(value)
	return nil
}

func (f *format) print(cmd *cobra.Command, result report.Printer) error {
	if *f == "" {
		result.Print(cmd.OutOrStdout())
		return nil
	}
	content, err := json.MarshalIndent(result, "", "  ")
	content = append(content, '\n')
	if err == nil && *f == "yaml" {
		content, err = yaml.JSONToYAML(content)
	}
	if err == nil {
		_, err = cmd.OutOrStdout().Write(content)
	}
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
