package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/team"
	"berth.dev/berth/internal/manifest"
	"berth.dev/berth/internal/manifest/apply"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
)

func teamCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "team",
		Short: "Give a team a namespace, rights and clusters",
		Args:  noArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(createTeamCommand())
	return cmd
}

func createTeamCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Set up a team, or print its objects for Git",
		Long: `Make the namespace NAME, let the team edit there, and bind cluster sets to it. On the
clusters of those sets, the team has rights only in its member namespaces. To change a
team, run this again with all its flags. A set that is left out stays bound.`,
		Example: `  berth team create shop --cluster-set prod
  berth kubeconfig ana --group shop -n shop > ana.kubeconfig
  berth team create shop --cluster-set prod --dry-run -o yaml > teams/shop.yaml`,
		Args: oneName,
	}
	connection := addClusterFlags(cmd)
	output := addOutputFlag(cmd)
	var wanted team.Team
	flags := cmd.Flags()
	flags.StringArrayVar(&wanted.Groups, "group", nil, "a `GROUP` that may edit (repeatable; default the team's name, if there is no --user)")
	flags.StringArrayVar(&wanted.Users, "user", nil, "a `USER` who may edit (repeatable)")
	flags.StringArrayVar(&wanted.Viewers, "view-group", nil, "a `GROUP` that may only look (repeatable)")
	flags.StringSliceVar(&wanted.ClusterSets, "cluster-set", nil, "a ManagedClusterSet `NAME` that the team may use (repeatable)")
	flags.StringSliceVar(&wanted.MemberNamespaces, "member-namespace", nil,
		"a `NAMESPACE` that it may use on those clusters (repeatable; default the team's name)")
	flags.StringVar(&wanted.MemberRole, "member-role", api.DefaultMemberRole, "the ClusterRole `NAME` whose rights it has in those")
	flags.StringVar(&wanted.MemberPodSecurity, "member-pod-security", api.DefaultMemberPodSecurity, "the `LEVEL` of Pod Security in those")
	dryRun := flags.Bool("dry-run", false, "print the objects, and use no server")
	completeWith(cmd, "member-pod-security", api.PodSecurityLevels...)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		wanted.Name = args[0]
		if err := wanted.Validate(); err != nil {
			return err
		}
		hasLimit := flags.Changed("member-namespace") || flags.Changed("member-role") || flags.Changed("member-pod-security")
		if hasLimit && len(wanted.ClusterSets) == 0 {
			return errors.New("the limits on members are part of a set's binding: name the set with --cluster-set")
		}
		if *dryRun {
			return printTeam(cmd, *output, wanted)
		}
		return createTeam(cmd, connection, output, wanted)
	}
	return cmd
}

func teamManifests(wanted team.Team) ([]*unstructured.Unstructured, error) {
	var all []*unstructured.Unstructured
	for _, object := range wanted.Objects() {
		content, err := kube.ApplyConfiguration(object)
		if err != nil {
			return nil, err
		}
		all = append(all, content)
	}
	return all, nil
}

func printTeam(cmd *cobra.Command, format outputFormat, wanted team.Team) error {
	objects, err := teamManifests(wanted)
	if err != nil {
		return err
	}
	if format != formatJSON {
		return printManifests(cmd.OutOrStdout(), objects)
	}
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	return encoder.Encode(struct {
		metav1.TypeMeta

		Items []*unstructured.Unstructured `json:"items"`
	}{metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, objects})
}

func createTeam(cmd *cobra.Command, connection *connectionFlags, output *outputFormat, wanted team.Team) error {
	hub, err := connection.connect()
	if err != nil {
		return err
	}
	if err := wanted.Check(cmd.Context(), hub.client); err != nil {
		return err
	}
	others, err := wanted.SharesWith(cmd.Context(), hub.client)
	if err != nil {
		return err
	}
	if len(others) > 0 {
		fmt.Fprintf(cmd.ErrOrStderr(), "Warning: %s shares a member namespace with %s, so they can read each other's Secrets there.\n",
			wanted.Name, humanize.List(others))
	}
	objects, err := teamManifests(wanted)
	if err != nil {
		return err
	}
	var documents []manifest.Document
	for _, object := range objects {
		documents = append(documents, manifest.Document{Unstructured: object, Place: "the team " + wanted.Name})
	}
	results, err := apply.Run(cmd.Context(), hub.config, documents, apply.Namespace{})
	if err != nil {
		return err
	}
	if err := output.print(cmd, applyOutput{Items: results}); err != nil || *output != formatText {
		return err
	}
	identity := "USER --group " + shellQuote(cmp.Or(append(wanted.Groups, wanted.Name)...))
	if len(wanted.Groups) == 0 && len(wanted.Users) > 0 {
		identity = shellQuote(wanted.Users[0])
	}
	fmt.Fprintf(cmd.OutOrStdout(), "\nTo give someone a kubeconfig for it: berth kubeconfig %s -n %s%s\n",
		identity, wanted.Name, connection.asFlags())
	return nil
}
