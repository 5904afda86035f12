package mysql

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/failover"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/report"
)

const kind, restoreKind = "PerconaServerMySQL", "PerconaServerMySQLRestore"

// Report lists the clusters, backups and restores of one namespace or of all.
func Report(ctx context.Context, reader client.Reader, namespace string) ([]report.Table, error) {
	var clusters perconav1.PerconaServerMySQLList
	if err := reader.List(ctx, &clusters, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	clusterTable := report.Table{Title: "MySQL clusters", Kind: kind, Facts: []string{"replication", "size"}}
	for _, cluster := range kube.Pointers(clusters.Items) {
		c, servers := specs.Cluster{PerconaServerMySQL: cluster}, cluster.Spec.MySQL
		row := clusterTable.Add(cluster, conditions(c).Outcome(), string(servers.ClusterType), strconv.Itoa(int(servers.Size)))
		for ordinal := range min(int(servers.Size), 100) {
			row.WaitsFor("Pod", c.Namespace, c.PodName(ordinal))
		}
	}

	var backups perconav1.PerconaServerMySQLBackupList
	if err := reader.List(ctx, &backups, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	backupTable := report.Table{Title: "MySQL backups", Kind: "PerconaServerMySQLBackup", Facts: []string{"cluster", "storage"}}
	for _, backup := range kube.Pointers(backups.Items) {
		backupTable.Add(backup, backupJob(backup).standing(), backup.Spec.ClusterName, backup.Spec.StorageName).WaitsFor(kind, backup.Namespace, backup.Spec.ClusterName)
	}

	var restores perconav1.PerconaServerMySQLRestoreList
	if err := reader.List(ctx, &restores, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	restoreTable := report.Table{Title: "MySQL restores", Kind: restoreKind, Facts: []string{"cluster"}}
	for _, restore := range kube.Pointers(restores.Items) {
		restoreTable.Add(restore, restoreJob(restore).standing(), restore.Spec.ClusterName).
			WaitsFor("PerconaServerMySQLBackup", restore.Namespace, restore.Spec.BackupName).WaitsFor(kind, restore.Namespace, restore.Spec.ClusterName)
	}
	return []report.Table{clusterTable, backupTable, restoreTable}, nil
}

// Explanation says how a cluster's members stand now, and what berth will do about it.
type Explanation struct {
	report.Subject

	Binding string              `json:"binding,omitempty"`
	Members []MemberExplanation `json:"members"`
	// Failover says whether a lost primary would be replaced, or why not.
	Failover string   `json:"failover,omitempty"`
	Next     []string `json:"next"`
	// Archive says how far binary logs are archived, or why they are not.
	Archive    string            `json:"archive,omitempty"`
	Restorable *perconav1.Window `json:"restorable,omitempty"`
	// Update says how to ask for one that is pending.
	Update string `json:"update,omitempty"`
}

// MemberExplanation is that of one pod.
type MemberExplanation struct {
	Pod  string `json:"pod"`
	Role string `json:"role"`
	// LagSeconds and Behind, which counts transactions, are left out if they cannot be known. A standby's are from its source.
	LagSeconds *float64 `json:"lagSeconds,omitempty"`
	Behind     *int64   `json:"behind,omitempty"`
	Why        string   `json:"why"`
}

// Explainer asks the members through the API server, or with no config directly, and decides as the controller does.
func Explainer(config *rest.Config) func(context.Context, client.Reader, client.ObjectKey) (report.Printer, error) {
	return func(ctx context.Context, reader client.Reader, key client.ObjectKey) (_ report.Printer, err error) {
		c, s := specs.Cluster{PerconaServerMySQL: &perconav1.PerconaServerMySQL{}}, &survey{}
		if err := reader.Get(ctx, key, c.PerconaServerMySQL); err != nil {
			return nil, err
		}
		e := &Explanation{Subject: report.SubjectOf(kind, c, conditions(c).Outcome()), Members: []MemberExplanation{}, Next: []string{}}
		if c.Status.Binding != nil {
			e.Binding = c.Status.Binding.Name
		}
		if archiving := conditions(c).Current(conditionArchiving); archiving != nil {
			e.Archive, e.Restorable = archiving.Message, c.Status.Restorable
		}
		if update := conditions(c).Current(conditionUpdate); update != nil {
			e.Update = update.Message
		}
		s.workload, err = readWorkload(ctx, reader, c)
		if err != nil || len(s.pods) == 0 || s.foreign().Reason != "" {
			return e, err
		}
		s.record, err = findRecord(ctx, reader, c)
		if !s.record.isOf(c) {
			return e, err
		}
		if err := s.askThrough(ctx, config); err != nil {
			return nil, err
		}
		s.guessFollowing()
		e.describe(s.snapshot())
		if failover := conditions(c).Current(conditionFailover); failover != nil {
			e.Failover = cmp.Or(failover.Message, "automatic, with no acknowledged write lost")
		}
		return e, nil
	}
}

func (s *survey) askThrough(ctx context.Context, config *rest.Config) error {
	fetch := fetchState
	if config != nil {
		core, err := corev1client.NewForConfig(config)
		if err != nil {
			return err
		}
		fetch = func(ctx context.Context, pod *corev1.Pod) ([]byte, error) {
			return core.Pods(pod.Namespace).ProxyGet("http", pod.Name, strconv.Itoa(member.HTTPPort), member.StatePath, nil).DoRaw(ctx)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 4*time.Second)
	defer cancel()
	s.ask(func(_ int, pod *corev1.Pod) (*member.State, error) {
		text, err := fetch(ctx, pod)
		if err != nil {
			return nil, err
		}
		state := &member.State{}
		return state, json.Unmarshal(text, state)
	})
	for _, said := range s.answers {
		if apierrors.IsForbidden(said.err) {
			return fmt.Errorf("asking the members needs the permission to get pods/proxy: %w", said.err)
		}
	}
	return nil
}

func (e *Explanation) describe(snapshot failover.Snapshot) {
	plan := failover.Decide(snapshot)
	for _, m := range snapshot.Members {
		one := MemberExplanation{Pod: m.Name, Role: roleOf(m, plan), Why: cmp.Or(plan.Notes[m.Ordinal].Message, "in step")}
		switch {
		case m.Ordinal == plan.Primary:
			one.Why = "takes writes"
		case plan.Primary == failover.Nobody && !snapshot.Term.Standby && plan.Notes[m.Ordinal].Reason == "":
			one.Why = "waits for a primary"
		}
		if m.Ordinal == plan.Primary || m.Replica.Streaming || m.Group.Joined() {
			one.LagSeconds = new(m.Lag.Seconds())
		}
		if m.Running && m.Seeded && plan.Primary != failover.Nobody {
			one.Behind = new(snapshot.Members[plan.Primary].Executed.Minus(m.Executed).Count())
		}
		if m.Intent == member.Tracking {
			// How far behind it is of a source that does not answer cannot be known.
			one.LagSeconds = nil
			if m.SourceStatus.Reachable {
				one.LagSeconds, one.Behind = new(m.Lag.Seconds()), new(m.SourceStatus.Executed.Minus(m.Executed).Count())
			}
		}
		e.Members = append(e.Members, one)
	}
	e.Next = append(e.Next, plan.Next...)
	switch {
	case len(e.Next) > 0:
	case plan.Decision:
		e.Next = []string{"wait for a person: " + plan.Message}
	case plan.Reason != "":
		e.Next = []string{"wait: " + plan.Message}
	}
}

func roleOf(m failover.Member, plan failover.Plan) string {
	switch {
	case m.Ordinal == plan.Primary:
		return "primary"
	case !m.Seen:
		return "unknown"
	case !m.Seeded:
		return "empty"
	case m.Writable:
		return "deposed"
	case m.Excluded:
		return "excluded"
	case m.Intent == member.Tracking:
		return "standby"
	case m.Group.Joined():
		return "secondary"
	case m.Intent == member.Following && m.Replica.Source != "":
		return "replica"
	}
	return "read-only"
}

// Print writes a line for each member.
func (e *Explanation) Print(w io.Writer) {
	e.Subject.Print(w)
	if len(e.Members) == 0 {
		return
	}
	lines := [][]string{{"pod", "role", "lag", "behind", "why"}}
	for _, m := range e.Members {
		line := []string{m.Pod, m.Role, "", "", m.Why}
		if m.LagSeconds != nil {
			line[2] = fmt.Sprintf("%.1f s", *m.LagSeconds)
		}
		if m.Behind != nil {
			line[3] = fmt.Sprint(*m.Behind)
		}
		lines = append(lines, line)
	}
	fmt.Fprintln(w)
	report.Columns(w, lines)
	fmt.Fprintln(w, "\nFailover:", humanize.Printable(cmp.Or(e.Failover, "not known yet")))
	if e.Archive != "" {
		fmt.Fprintln(w, "Archive:", humanize.Printable(e.Archive))
	}
	if e.Restorable != nil {
		fmt.Fprintln(w, "Restorable: from", e.Restorable.From.UTC().Format(time.RFC3339), "until", e.Restorable.Until.UTC().Format(time.RFC3339))
	}
	if e.Update != "" {
		fmt.Fprintln(w, "Update:", humanize.Printable(e.Update))
	}
	fmt.Fprintln(w, "Next:", humanize.Printable(cmp.Or(strings.Join(e.Next, "; "), "nothing")))
}
