package managedcluster

import (
	"slices"
	"strconv"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/hub/csr"
	"berth.dev/berth/internal/controller/fleet/hub/liveness"
	"berth.dev/berth/internal/controller/fleet/protocol"
)

const (
	unreachable = clusterv1.ManagedClusterTaintUnreachable
	unavailable = clusterv1.ManagedClusterTaintUnavailable
)

var now = time.Unix(1e9, 0)

// acceptedCluster has the condition Available, unless its status is empty.
func acceptedCluster(available metav1.ConditionStatus) *clusterv1.ManagedCluster {
	cluster := &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: "paris", Annotations: map[string]string{}}}
	conditionsOf(cluster).Set(clusterv1.ManagedClusterConditionHubAccepted, true, "Test", "")
	if available != "" {
		conditionsOf(cluster).SetStatus(clusterv1.ManagedClusterConditionAvailable, available, "Test", "")
	}
	return cluster
}

func TestAutomaticTaint(t *testing.T) {
	for _, c := range []struct {
		name                        string
		available                   metav1.ConditionStatus
		inventoryOnly, wasAutomatic bool
		before, want                []string
	}{
		{name: "no report", want: []string{unreachable}},
		{name: "an expired lease", available: metav1.ConditionUnknown, before: []string{unreachable}, want: []string{unreachable}},
		{name: "an unhealthy member", available: metav1.ConditionFalse, before: []string{unreachable}, want: []string{unavailable}},
		{name: "a recovery", available: metav1.ConditionTrue, before: []string{"gpu", unavailable}, want: []string{"gpu"}},
		{name: "a record's own taint", inventoryOnly: true, before: []string{unreachable}, want: []string{unreachable}},
		{name: "a member that becomes a record", inventoryOnly: true, wasAutomatic: true, before: []string{unreachable}},
	} {
		cluster := acceptedCluster(c.available)
		cluster.Annotations[api.InventoryOnlyAnnotation] = strconv.FormatBool(c.inventoryOnly)
		if c.wasAutomatic {
			cluster.Annotations[api.AutomaticTaintAnnotation] = unreachable
		}
		for _, key := range c.before {
			cluster.Spec.Taints = append(cluster.Spec.Taints, clusterv1.Taint{Key: key})
		}
		SetLabelAndTaint(cluster, now)
		var got []string
		for _, taint := range cluster.Spec.Taints {
			got = append(got, taint.Key)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: the taints are %q, want %q", c.name, got, c.want)
		}
	}
}

// Tolerations count their seconds from the taint's time.
func TestAnAutomaticTaintBarsSelectionAndKeepsItsTime(t *testing.T) {
	cluster := acceptedCluster(metav1.ConditionUnknown)
	SetLabelAndTaint(cluster, now)
	SetLabelAndTaint(cluster, now.Add(time.Hour))
	want := []clusterv1.Taint{{Key: unreachable, Effect: clusterv1.TaintEffectNoSelect, TimeAdded: metav1.NewTime(now)}}
	if !slices.Equal(cluster.Spec.Taints, want) {
		t.Errorf("got %+v, want %+v", cluster.Spec.Taints, want)
	}
}

func TestOnlyAClusterWithNoSetJoinsTheDefaultOne(t *testing.T) {
	for before, want := range map[string]string{"": "default", "edge": "edge"} {
		cluster := acceptedCluster(metav1.ConditionTrue)
		cluster.Labels = map[string]string{clusterv1beta2.ClusterSetLabel: before}
		SetLabelAndTaint(cluster, now)
		if got := cluster.Labels[clusterv1beta2.ClusterSetLabel]; got != want {
			t.Errorf("a cluster of the set %q is in %q, want %q", before, got, want)
		}
	}
}

func TestWhichLeasesCanExpire(t *testing.T) {
	record := acceptedCluster(metav1.ConditionTrue)
	record.Annotations[api.InventoryOnlyAnnotation] = "true"
	pending := acceptedCluster(metav1.ConditionTrue)
	conditionsOf(pending).Remove(clusterv1.ManagedClusterConditionHubAccepted)
	for name, c := range map[string]struct {
		cluster *clusterv1.ManagedCluster
		restore *berthv1.HubRestore
		want    bool
	}{
		"an available cluster": {acceptedCluster(metav1.ConditionTrue), nil, true},
		"an unhealthy one":     {acceptedCluster(metav1.ConditionFalse), nil, true},
		"one that has expired": {acceptedCluster(metav1.ConditionUnknown), nil, false},
		"one with no report":   {acceptedCluster(""), nil, false},
		"one that is held":     {acceptedCluster(metav1.ConditionTrue), &berthv1.HubRestore{}, false},
		"a plain record":       {record, nil, false},
		"one never accepted":   {pending, nil, false},
	} {
		if got := expectsRenewals(c.cluster, c.restore); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestOnlyAnExpiredLeaseMakesAClusterUnavailable(t *testing.T) {
	for _, state := range []liveness.State{liveness.Alive, liveness.HubIsolated, liveness.Expired} {
		cluster := acceptedCluster(metav1.ConditionTrue)
		setLiveness(cluster, liveness.HubIsolated)
		setLiveness(cluster, state)
		isIsolated := findCondition(cluster, api.ConditionHubIsolated) != nil
		if protocol.IsAvailable(cluster) == (state == liveness.Expired) || isIsolated != (state == liveness.HubIsolated) {
			t.Errorf("state %d gives %+v", state, cluster.Status.Conditions)
		}
	}
}

func TestAnOverdueCertificateIsReported(t *testing.T) {
	request := func(decision certificatesv1.RequestConditionType, age time.Duration, certificate string) *csr.Request {
		at := metav1.NewTime(now.Add(-age))
		return &csr.Request{
			ObjectMeta: metav1.ObjectMeta{CreationTimestamp: at},
			Status: certificatesv1.CertificateSigningRequestStatus{
				Conditions:  []certificatesv1.CertificateSigningRequestCondition{{Type: decision, LastUpdateTime: at}},
				Certificate: []byte(certificate),
			},
		}
	}
	overdue := request(certificatesv1.CertificateApproved, time.Hour, "")
	for name, c := range map[string]struct {
		requests   []*csr.Request
		isReported bool
		remaining  time.Duration
	}{
		"overdue":             {[]*csr.Request{overdue}, true, 0},
		"just approved":       {[]*csr.Request{request(certificatesv1.CertificateApproved, 4*time.Second, "")}, false, 6 * time.Second},
		"denied":              {[]*csr.Request{request(certificatesv1.CertificateDenied, time.Hour, "")}, false, 0},
		"a later one is done": {[]*csr.Request{overdue, request(certificatesv1.CertificateApproved, time.Minute, "PEM")}, false, 0},
	} {
		cluster := acceptedCluster("")
		remaining := setCertificateIssued(cluster, c.requests, now)
		isReported := findCondition(cluster, api.ConditionCertificateIssued) != nil
		if isReported != c.isReported || remaining != c.remaining {
			t.Errorf("%s: reported is %t, with %s left", name, isReported, remaining)
		}
	}
}
