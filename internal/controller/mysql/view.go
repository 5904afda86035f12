package mysql

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/report"
)

// direct goes through no proxy, and follows no redirect.
var direct = &http.Transport{DisableKeepAlives: true}

func fetchState(ctx context.Context, pod *corev1.Pod) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(member.HTTPPort))+member.StatePath, nil)
	if err != nil {
		return nil, err
	}
	response, err := direct.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(io.LimitReader(response.Body, 1<<20))
}

// View adds every cluster's members, which it asks directly.
func View(ctx context.Context, reader client.Reader, view *report.View) error {
	var clusters perconav1.PerconaServerMySQLList
	var backups perconav1.PerconaServerMySQLBackupList
	if err := errors.Join(reader.List(ctx, &clusters), reader.List(ctx, &backups)); err != nil {
		return err
	}
	lastBackup := map[report.Ref]int64{}
	for _, backup := range kube.Pointers(backups.Items) {
		if ref := (report.Ref{Kind: kind, Namespace: backup.Namespace, Name: backup.Spec.ClusterName}); backup.Status.State == perconav1.JobSucceeded && backup.Status.Completed != nil {
			lastBackup[ref] = max(lastBackup[ref], backup.Status.Completed.Unix())
		}
	}
	var group errgroup.Group
	group.SetLimit(kube.Writers)
	view.Databases = make([]report.Database, len(clusters.Items))
	for i, cluster := range kube.Pointers(clusters.Items) {
		database := &view.Databases[i]
		*database = report.Database{Ref: report.RefTo(kind, cluster), Members: []report.Member{}, LastBackup: lastBackup[report.RefTo(kind, cluster)]}
		group.Go(func() error {
			explanation, err := Explainer(nil)(ctx, reader, client.ObjectKeyFromObject(cluster))
			if err != nil {
				return client.IgnoreNotFound(err)
			}
			for _, m := range explanation.(*Explanation).Members {
				database.Members = append(database.Members, report.Member{Pod: m.Pod, Role: m.Role, LagSeconds: m.LagSeconds})
			}
			return nil
		})
	}
	return group.Wait()
}
