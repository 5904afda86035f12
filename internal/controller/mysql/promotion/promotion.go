// Package promotion is what berth promote calls: it asks for a standby to become a cluster of its own, and reads how that goes.
package promotion

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/conditions"
	"berth.dev/berth/internal/controller/mysql/record"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

const withdrawnAnnotation = "berth.dev/promotion-withdrawn"

// Request leaves the request on a standby.
func Request(ctx context.Context, c client.Client, cluster *perconav1.PerconaServerMySQL, how perconav1.Promotion) error {
	return kube.Annotate(ctx, c, cluster, perconav1.PromoteAnnotation, string(how))
}

// Withdraw reports whether the cluster is sure to stay a standby. It changes the record too,
// so that a controller which has just seen the request cannot store the promotion any more.
func Withdraw(ctx context.Context, c client.Client, cluster *perconav1.PerconaServerMySQL) (inTime bool, err error) {
	if err := kube.Annotate(ctx, c, cluster, perconav1.PromoteAnnotation, ""); err != nil {
		return false, err
	}
	standby := specs.Cluster{PerconaServerMySQL: cluster}
	termRecord := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace, Name: standby.RecordName()}}
	if err := kube.Annotate(ctx, c, termRecord, withdrawnAnnotation, time.Now().Format(time.RFC3339Nano)); err != nil {
		return false, err
	}
	return record.IsStandby(ctx, c, standby)
}

// IsDone reports whether a former standby takes writes under its own accounts, and otherwise what it waits for.
func IsDone(object *perconav1.PerconaServerMySQL) (isDone bool, wait string) {
	cluster := specs.Cluster{PerconaServerMySQL: object}
	following := conditions.Of(cluster).Current(perconav1.ConditionFollowing)
	isPromoted := following != nil && following.Reason == perconav1.ReasonPromoted
	// An account that needs an edit is not waited for.
	accounts := conditions.Result(cluster, conditions.UsersApplied)
	areAccountsSettled := accounts == status.Outcome{} || accounts.State == status.StateStalled
	return isPromoted && cluster.Status.Primary != "" && areAccountsSettled, conditions.Of(cluster).Outcome().Message
}
