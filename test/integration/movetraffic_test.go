package integration

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/test/harness"
)

const movingHost, movingTTL = "web.z.test", 2 * time.Second

// fleetSite is a member with an agent and a DNS server.
type fleetSite struct {
	*member

	tag, address, dns string
	server            *harness.Process
}

// twoSites returns a hub whose members have the label name, with their tags eu and us.
func twoSites(t *testing.T) (f *fixture, eu, us *fleetSite) {
	t.Helper()
	f = setUp(t, ownHub(t, "--controllers=fleet,placement"))
	f.apply(bindingOfGlobal)
	eu = &fleetSite{tag: "eu", address: "192.0.2.1", dns: harness.FreeDNSAddress(t)}
	us = &fleetSite{tag: "us", address: "192.0.2.2", dns: harness.FreeDNSAddress(t)}
	for _, s := range []*fleetSite{eu, us} {
		s.member = f.member(s.tag, "--label", "name="+s.tag, "--label", "address="+s.address)
		s.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $ID}}")
		s.server = s.Hub.Run(t, "--controllers=gslb", "--dns-zone=test:z.test", "--geo-tag", s.tag, "--dns-listen", s.dns,
			"--dns-peer=eu="+eu.dns, "--dns-peer=us="+us.dns)
		s.startAgent()
		f.Berth("accept", s.name).Succeeded(t)
	}
	return f, eu, us
}

// application has no endpoints, so that the test says when each copy is ready.
func (f *fixture) application() {
	f.Helper()
	f.replicaSet("", "{apiVersion: v1, kind: Service, metadata: {name: web, namespace: $ID}, spec: {clusterIP: None}}",
		fmt.Sprintf(`{apiVersion: k8gb.io/v1beta1, kind: Gslb,
  metadata: {name: web, namespace: $ID, annotations: {k8gb.io/exposed-ip-addresses: "${berth.cluster.labels.address}"}},
  spec: {strategy: {type: roundRobin, dnsTtlSeconds: %.0f}, ingress: {rules: [%s]}}}`,
			movingTTL.Seconds(), harness.RuleYAML(movingHost, "web")))
}

func (s *fleetSite) setReady(ready bool) {
	s.Helper()
	s.applyAll(harness.EndpointYAML("web", ready))
}

func (s *fleetSite) copyUID() types.UID {
	s.Helper()
	return harness.Await(s.fixture, "web", func(*corev1.Service) error { return nil }).UID
}

// watchClients fails the test if a client could find no address, or one whose copy is gone. Slowness cannot fail it:
// an answer is dated from before it was asked for, and a copy's absence from after it was seen.
func watchClients(t *testing.T, sites ...*fleetSite) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var watching sync.WaitGroup
	watching.Go(func() {
		answered := map[string]time.Time{}
		for ; ctx.Err() == nil && !t.Failed(); time.Sleep(50 * time.Millisecond) {
			for _, s := range sites {
				asked, answer := time.Now(), harness.Lookup(s.dns, movingHost, dns.TypeA)
				// A site without the Gslb sends resolvers to another.
				if answer == "NODATA" || answer == "NXDOMAIN" {
					t.Errorf("%s answers %s", s.tag, answer)
				}
				for address := range strings.FieldsSeq(answer) {
					answered[address] = asked
				}
				service, err := kube.Find[corev1.Service](ctx, s.Hub.Client, s.Namespace, "web")
				if since := time.Since(answered[s.address]); service == nil && err == nil && since < movingTTL {
					t.Errorf("the copy at %s is gone %s after its address was answered", s.tag, since)
				}
			}
		}
	})
	stop = func() {
		cancel()
		watching.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func TestMovesAndLostLinksCostNoAddress(t *testing.T) {
	t.Parallel()
	f, eu, us := twoSites(t)
	f.place(only("eu"))
	f.application()
	eu.setReady(true)
	f.awaitReplicaSet("Ready=True/Complete")
	// A new host exists at the other site only from that site's next poll.
	harness.AwaitAnswer(t, us.dns, movingHost, dns.TypeA, "SERVFAIL")
	stopWatching := watchClients(t, eu, us)
	awaitMove := func(from, to *fleetSite) {
		t.Helper()
		to.copyUID()
		f.awaitReplicaSet("RemovalPending=True/AwaitingReplacement", from.name)
		harness.AwaitAnswer(t, to.dns, movingHost, dns.TypeA, from.address)
		to.setReady(true)
		harness.AwaitGone[corev1.Service](from.fixture, "web")
		from.setReady(false)
		f.awaitReplicaSet("Ready=True/Complete")
	}

	t.Log("an edit of the Placement")
	f.place(only("us"))
	awaitMove(eu, us)

	t.Log("a drain of the only site")
	f.Berth("drain", us.name).Refused(t, "last healthy site of "+movingHost)
	f.place("numberOfClusters: 1")
	f.awaitCount(1, "AllDecisionsScheduled")
	f.Berth("drain", us.name, "--wait=false").Succeeded(t)
	awaitMove(us, eu)
	f.Must(
		harness.Contains(f.Berth("drain", us.name).Succeeded(t), "is drained"),
		harness.Contains(f.Berth("undrain", us.name).Succeeded(t), "is back"),
	)
	f.awaitEventsAbout(us.name, "Drained", "Undrained")

	t.Log("both agents stop for five leases")
	f.place("")
	us.setReady(true)
	f.awaitReplicaSet("Ready=True/Complete", "2 of 2")
	before := []types.UID{eu.copyUID(), us.copyUID()}
	setLease := func(s *fleetSite, seconds int32) {
		harness.Edit(f, s.name, func(c *clusterv1.ManagedCluster) { c.Spec.LeaseDurationSeconds = seconds })
	}
	for _, s := range []*fleetSite{eu, us} {
		f.Must(s.agent.Cmd.Process.Signal(syscall.SIGSTOP))
		setLease(s, 1)
	}
	f.awaitReplicaSet("Ready=False/PlacementDecisionEmpty", eu.name, us.name)
	for _, s := range []*fleetSite{eu, us} {
		setLease(s, 60)
		f.Must(s.agent.Cmd.Process.Signal(syscall.SIGCONT))
		f.awaitTaints(s.name)
	}
	f.awaitReplicaSet("Ready=True/Complete", "2 of 2")
	f.Must(harness.Equal("the copies", []types.UID{eu.copyUID(), us.copyUID()}, before))

	t.Log("deleting a cluster is a move, and does not take the last copy")
	harness.Remove[clusterv1.ManagedCluster](f, us.name)
	harness.AwaitGone[clusterv1.ManagedCluster](f, us.name)
	harness.Remove[clusterv1.ManagedCluster](f, eu.name)
	f.awaitReplicaSet("RemovalPending=True/LastCopy", eu.name)
	f.Must(harness.Equal("the last copy", eu.copyUID(), before[0]))
	stopWatching()
	f.Berth("rollout", "confirm-removal", "s", "-n", f.Namespace).Succeeded(t)
	harness.AwaitGone[clusterv1.ManagedCluster](f, eu.name)
}

const refuseReports = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-reports}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [berth.dev], apiVersions: ["*"], resources: [sitereports], operations: [UPDATE]}]}
  validations: [{expression: "false", message: the store is full}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-reports}
spec: {policyName: no-reports, validationActions: [Deny]}`

// largeGslbs have 2,000 hosts with 40 addresses each.
func largeGslbs() (documents []string) {
	var addresses []string
	for i := range 40 {
		addresses = append(addresses, fmt.Sprint("2001:db8:1111:2222::", 1000+i))
	}
	for g := range 8 {
		var rules []string
		for h := range 250 {
			rules = append(rules, harness.RuleYAML(fmt.Sprintf("h%d-%d.z.test", g, h), "web"))
		}
		documents = append(documents, fmt.Sprintf(`{apiVersion: k8gb.io/v1beta1, kind: Gslb,
  metadata: {name: large-%d, annotations: {k8gb.io/exposed-ip-addresses: %q}},
  spec: {strategy: {type: roundRobin}, ingress: {rules: [%s]}}}`,
			g, strings.Join(addresses, ","), strings.Join(rules, ", ")))
	}
	return documents
}

func TestDrainGoesOnlyByACurrentReport(t *testing.T) {
	t.Parallel()
	f, eu, us := twoSites(t)
	f.place("")
	f.application()
	eu.setReady(true)
	us.setReady(true)
	f.awaitReplicaSet("Ready=True/Complete", "2 of 2")
	awaitReport := func(hosts int, ofUS k8gbv1.Health) {
		t.Helper()
		harness.Await(f.in(eu.name), eu.name, func(r *berthv1.SiteReport) error {
			if len(r.Spec.Hosts) != hosts {
				return fmt.Errorf("the report has %d hosts", len(r.Spec.Hosts))
			}
			return harness.Equal("health", r.Spec.Hosts[hosts-1].Sites[1].Health, ofUS)
		})
	}
	awaitReport(1, k8gbv1.Healthy)

	t.Log("the other site fails while no report can be written")
	f.apply(refuseReports)
	f.Eventually(func() error {
		err := harness.TryEdit(f.in(eu.name), eu.name, func(r *berthv1.SiteReport) { r.Labels = texts{"at": fmt.Sprint(time.Now().Unix())} })
		return harness.Contains(fmt.Sprint(err), "store is full")
	})
	us.setReady(false)
	f.Kubectl("annotate", "managedcluster", eu.name, api.DrainAnnotation+"=true")
	f.awaitCluster(eu.name, "Drained=False/DrainRefused", "is stale", "the store is full")
	f.awaitTaints(eu.name)
	f.Must(harness.Equal("the answer", harness.Lookup(eu.dns, movingHost, dns.TypeA), eu.address))
	f.Berth("undrain", eu.name).Succeeded(t)
	harness.Remove[admissionv1.ValidatingAdmissionPolicyBinding](f, "no-reports")
	awaitReport(1, k8gbv1.Unhealthy)

	t.Log("a site whose whole report would be too large")
	eu.applyAll(largeGslbs()...)
	awaitReport(2001, k8gbv1.Unhealthy)
	f.awaitCluster(eu.name, "SiteReported=True/Reported")
	f.Berth("drain", eu.name).Refused(t, "last healthy site of", "and 1996 more")
}

func TestDrainedSiteIsNotAnsweredWhenAGslbFailsOpen(t *testing.T) {
	t.Parallel()
	all := startSites(t, "eu", "us")
	eu, us := all[0], all[1]
	all.gslb("open", "", `berth.dev/fail-open: "true"`)
	all.agree("open", "192.0.2.1 192.0.2.2")
	eu.Kubectl("annotate", "zonedelegations", "--all", api.DrainAnnotation+"=true")
	all.agree("open", "192.0.2.2")
	eu.setReady("open", false)
	us.setReady("open", false)
	us.awaitSite("open", "eu", "no ready endpoint")
	eu.awaitSite("open", "us", "no ready endpoint")
	us.awaitSite("open", "us", "no ready endpoint")
	all.agree("open", "192.0.2.2")
}
