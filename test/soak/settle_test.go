package soak

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/miekg/dns"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	perconav1 "berth.dev/berth/api/percona/v1"
	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller"
	"berth.dev/berth/internal/runtime/status"
	"berth.dev/berth/internal/view"
	"berth.dev/berth/test/harness"
)

// settle clears the BMCs' faults, and waits until every area has done just what the ledger asks for.
func (w *environment) settle() {
	w.Helper()
	w.clearBMCFaults()
	checks := []func() error{
		w.checkDeletions, w.checkClaims, w.checkDecisions, w.checkDelivery, w.checkAnswers, w.checkPods, w.checkMounts, w.checkStatus,
	}
	harness.EventuallyWithin(w, settleTimeout, func() error {
		w.checkAlive()
		harness.Must(w, w.history.check(w.Context()))
		for _, check := range checks {
			if err := check(); err != nil {
				return fmt.Errorf("it does not settle: %w", err)
			}
		}
		return nil
	})
	harness.Must(w, w.history.check(w.Context()), w.checkLedger(), w.checkPasswords())
}

func (w *environment) checkDeletions() error {
	for _, k := range kinds {
		for name, stored := range w.stored(k) {
			if stored.GetDeletionTimestamp() != nil {
				return fmt.Errorf("%s still waits for %v", name, stored.GetFinalizers())
			}
		}
	}
	return nil
}

// checkClaims wants servers and claims in pairs, no claim waiting beside a free server, and each machine's power as its claim says.
func (w *environment) checkClaims() error {
	bmcs, all := w.bmcs(), list[metalv1.ServerClaimList](w, w.hub).Items
	holders, powers, wantedPowers := map[string]string{}, map[string]string{}, map[string]string{}
	for name, bmc := range bmcs {
		powers[name], wantedPowers[name] = w.machine(bmc).Power, string(metalv1.PowerOff)
	}
	for _, server := range list[metalv1.ServerList](w, w.hub).Items {
		if ref := server.Spec.ServerClaimRef; ref != nil {
			holders[server.Name] = fmt.Sprint(ref.Name, " ", ref.UID)
			continue
		}
		for _, claim := range all {
			isEligible := !server.Spec.Unclaimable && (claim.Spec.ServerSelector == nil || bmcs[server.Name] != "")
			if claim.Status.Phase != metalv1.ClaimBound && isEligible {
				return fmt.Errorf("%s is free and %s waits: %v, %v", server.Name, claim.Name, server.Status.Conditions, claim.Status.Conditions)
			}
		}
	}
	bound := map[string]string{}
	for _, claim := range all {
		if ref := claim.Status.ClaimedServerRef; ref != nil {
			bound[ref.Name] += fmt.Sprint(claim.Name, " ", claim.UID)
			if bmcs[ref.Name] != "" {
				wantedPowers[ref.Name] = string(claim.Spec.Power)
			}
		}
	}
	return errors.Join(harness.Equal("the servers' claims", holders, bound), harness.Equal("the machines' power", powers, wantedPowers))
}

func (w *environment) checkDecisions() error {
	got, want := map[string][]string{}, map[string][]string{"member": {memberName}}
	for _, placement := range w.ledger.live(placements) {
		names := []string{memberName}
		for i := range steadyClusters {
			names = append(names, fmt.Sprint("steady-", i))
		}
		for _, cluster := range w.ledger.live(clusters) {
			if cluster.colour() != placement.colour() {
				names = append(names, cluster.String())
			}
		}
		want[placement.String()] = names
	}
	for _, decision := range list[clusterv1beta1.PlacementDecisionList](w, w.hub).Items {
		placement := decision.Labels[clusterv1beta1.PlacementLabel]
		for _, cluster := range decision.Status.Decisions {
			got[placement] = append(got[placement], cluster.ClusterName)
		}
	}
	return harness.EqualUnordered("decisions", got, want)
}

func (w *environment) checkDelivery() error {
	got, want := map[string]string{}, map[string]string{}
	for _, work := range w.ledger.live(works, replicaSets) {
		for _, name := range work.configMaps() {
			want[name] = fmt.Sprint(work.serial)
		}
	}
	for _, delivered := range list[corev1.ConfigMapList](w, w.member, client.InNamespace(defaultNamespace)).Items {
		got[delivered.Name] = delivered.Data["serial"]
	}
	return harness.Equal("the member's ConfigMaps", got, want)
}

func (w *environment) checkAnswers() error {
	got, want := map[string]string{}, map[string]string{}
	for index, serial := range w.ledger[gslbs].serials {
		gslb := version{object{gslbs, index}, serial}
		got[gslb.host()], want[gslb.host()] = harness.Lookup(w.dnsAddress, gslb.host(), dns.TypeA), "NXDOMAIN"
		isReadyBackend := func(e version) bool { return e.backend() == gslb.backend() && e.isReady() }
		if serial != absent && slices.ContainsFunc(w.ledger.live(endpoints), isReadyBackend) {
			want[gslb.host()] = gslb.address()
		}
	}
	return harness.Equal("DNS answers", got, want)
}

// checkPods wants a StatefulSet for each database and broker, and no other.
func (w *environment) checkPods() error {
	var got []string
	want := []string{"database-mysql", "broker-server"}
	for k, suffix := range map[*kind]string{databases: "-mysql", brokers: "-server"} {
		for _, owner := range w.ledger.live(k) {
			want = append(want, owner.String()+suffix)
		}
	}
	for _, set := range list[appsv1.StatefulSetList](w, w.hub).Items {
		got = append(got, set.Name)
	}
	return harness.EqualUnordered("StatefulSets", got, want)
}

func (w *environment) checkMounts() error {
	got, want := map[string][]string{}, map[string][]string{}
	for _, binding := range w.ledger.live(bindings) {
		if app := binding.workload(); w.ledger[deployments].serials[app.index] != absent {
			want[app.String()] = append(want[app.String()], "/bindings/"+binding.String(), binding.secret())
		}
	}
	for _, app := range list[appsv1.DeploymentList](w, w.hub).Items {
		for _, mount := range app.Spec.Template.Spec.Containers[0].VolumeMounts {
			got[app.Name] = append(got[app.Name], mount.MountPath)
		}
		for _, volume := range app.Spec.Template.Spec.Volumes {
			got[app.Name] = append(got[app.Name], volume.Projected.Sources[0].Secret.Name)
		}
	}
	return harness.EqualUnordered("mounts and their Secrets", got, want)
}

// checkStatus wants berth status to have every object as Ready, or as Waiting for a reason.
func (w *environment) checkStatus() error {
	tables, err := view.Report(w.Context(), w.hub.Client, "", controller.All())
	harness.Must(w, err)
	for ref, row := range tables.Rows() {
		if row.State == status.StatePending || row.State == status.StateStalled {
			return fmt.Errorf("%s is %s (%s): %s", ref, row.State, row.Reason, row.Message)
		}
	}
	return nil
}

// checkPasswords fails if a database or broker has another password than when it was last seen.
func (w *environment) checkPasswords() (err error) {
	w.Helper()
	now := map[string]string{}
	read := func(owner client.Object, binding *corev1.LocalObjectReference) {
		var secret corev1.Secret
		if binding == nil {
			w.Fatal(owner.GetName(), " has no binding")
			return
		}
		harness.Must(w, w.hub.Client.Get(w.Context(), client.ObjectKey{Namespace: defaultNamespace, Name: binding.Name}, &secret))
		now[fmt.Sprint(owner.GetName(), " ", owner.GetUID())] = string(secret.Data["password"])
	}
	for _, database := range list[perconav1.PerconaServerMySQLList](w, w.hub).Items {
		read(&database, database.Status.Binding)
	}
	for _, broker := range list[rabbitmqv1.RabbitmqClusterList](w, w.hub).Items {
		read(&broker, broker.Status.Binding)
	}
	for owner, password := range now {
		if before, wasSeen := w.passwords[owner]; password == "" || wasSeen && password != before {
			err = errors.Join(err, fmt.Errorf("%s has lost its password", owner))
		}
	}
	maps.Copy(w.passwords, now)
	return err
}
