package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/test/harness"
)

const (
	metalGroup = "metal.ironcore.dev"
	serversCRD = "servers." + metalGroup
)

type definition = apiextensionsv1.CustomResourceDefinition

// adopt runs berth install --adopt, which leaves no pods to wait for.
func (f *fixture) adopt(controllers string, args ...string) outcome {
	f.Helper()
	return f.berth(append([]string{"install", "--adopt", "--timeout=0", "--controllers", controllers}, args...)...)
}

// versions lists the resource versions of kinds that each phase of an adoption writes.
func (f *fixture) versions() string {
	f.Helper()
	const kinds = "crds,validatingwebhookconfigurations,validatingadmissionpolicies,servers,clusterrolebindings"
	return f.kubectl("get", kinds, "-o", "jsonpath={range .items[*]}{.metadata.name}={.metadata.resourceVersion}{'\\n'}{end}")
}

// refusesAdoption also checks that nothing was written.
func (f *fixture) refusesAdoption(controllers string, parts ...string) {
	f.Helper()
	before, refused := f.versions(), f.adopt(controllers)
	f.must(
		equal("status", refused.status, 1),
		contains(refused.stderr, append(parts, "Nothing was changed")...),
		equal("versions", f.versions(), before),
	)
}

// The parts share a hub, which is slow to start.
func TestAdoption(t *testing.T) {
	t.Parallel()
	hub := harness.MustUp(t, harness.DataDir(t), "--controllers=none")
	for _, part := range []struct {
		name string
		run  func(*fixture)
	}{
		{"waits for the old operator to stop", adoptionWaitsForTheOperator},
		{"prunes no field", adoptionPrunesNoField},
		{"does what its dry run says", adoptionFollowsItsDryRun},
		{"migrates stored versions", adoptionMigratesStoredVersions},
		{"keeps claims and power", adoptionKeepsClaimsAndPower},
		{"keeps decisions", adoptionKeepsDecisions},
		{"keeps a site's name and peers", adoptionKeepsTheSite},
	} {
		t.Run(part.name, func(t *testing.T) { part.run(setUp(t, func() (*harness.Hub, error) { return hub, nil })) })
	}
}

func adoptionWaitsForTheOperator(f *fixture) {
	f.hub.Disown(f, metalGroup)
	f.must(contains(f.berth("install", "--controllers=metal").stderr, "add --adopt"))

	// It is known by its image, whatever its name.
	f.apply("%s", harness.OperatorYAML("manager", "registry.example.com:5000/mirror/metal-operator:v0.7.0", 1, ""))
	f.refusesAdoption("metal", "metal-operator is still running", "kubectl scale deployment manager -n "+f.id+" --replicas 0")
	f.must(equal("status for another controller", f.adopt("placement", "--dry-run").status, 0))

	edit(f, "manager", func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(0)) })
	f.apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: manager}}
---
{apiVersion: v1, kind: Pod, metadata: {name: manager-1, labels: {operator: manager}},
  spec: {serviceAccountName: manager, containers: [{name: manager, image: other}]}}`)
	f.refusesAdoption("metal", "in the pod "+f.id+"/manager-1")
	remove[corev1.Pod](f, "manager-1")

	const lease = "f26702e4.ironcore.dev"
	f.apply(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: %s},
  spec: {holderIdentity: laptop, leaseDurationSeconds: 600, renewTime: %q}}`,
		lease, time.Now().UTC().Format(metav1.RFC3339Micro))
	f.refusesAdoption("metal", "laptop holds the Lease")
	edit(f, lease, func(l *coordinationv1.Lease) { l.Spec.RenewTime.Time = time.Now().Add(-time.Hour) })
	f.must(contains(f.adopt("metal", "--dry-run").succeeded(f), serversCRD+": take it over"))
}

func adoptionPrunesNoField(f *fixture) {
	f.hub.Disown(f, metalGroup)
	edit(f, serversCRD, func(d *definition) {
		for _, part := range []string{"spec", "status"} {
			for _, field := range []string{"extra", "blank"} {
				d.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties[part].Properties[field] = apiextensionsv1.JSONSchemaProps{Type: "string"}
			}
		}
	})
	f.eventually(func() error {
		return f.try(`{apiVersion: metal.ironcore.dev/v1alpha1, kind: Server, metadata: {name: $ID-a},
  spec: {systemUUID: a, extra: kept, blank: ""}, status: {extra: kept, state: Maintenance}}`)
	})
	f.refusesAdoption("metal", "Server "+f.id+"-a: the field spec.extra would be pruned",
		"the field status.extra would be pruned", "it is in maintenance")

	f.kubectl("patch", "server", f.id+"-a", "--type=merge", "-p", `{"spec":{"extra":null}}`)
	f.kubectl("patch", "server", f.id+"-a", "--type=merge", "--subresource=status", "-p", `{"status":{"extra":null,"state":"Available"}}`)
	f.adopt("metal").succeeded(f)
	f.must(equal("the schema has extra", strings.Contains(fmt.Sprint(find[definition](f, serversCRD).Spec), "extra"), false))
}

type adoptionOutput struct {
	Steps []struct {
		Kind, Message string
		Names         []string
	}
	Warnings []string
	Items    []struct{ Kind, Name, Action string }
}

func (f *fixture) adoptionOf(controllers string, args ...string) (output adoptionOutput) {
	f.Helper()
	f.must(json.Unmarshal([]byte(f.adopt(controllers, append(args, "-o", "json")...).succeeded(f)), &output))
	return output
}

func adoptionFollowsItsDryRun(f *fixture) {
	f.hub.Disown(f, metalGroup)
	f.apply(`{apiVersion: metal.ironcore.dev/v1alpha1, kind: Server,
  metadata: {name: $ID-a, finalizers: [metal.ironcore.dev/server, example.com/mine]},
  spec: {systemUUID: a}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $ID-extension}}`)
	owner := f.created[len(f.created)-1]
	edit(f, serversCRD, func(d *definition) {
		d.OwnerReferences = []metav1.OwnerReference{
			{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "ClusterRole", Name: owner.GetName(), UID: owner.GetUID()},
		}
		d.Labels["olm.managed"], d.Annotations = "true", map[string]string{"cert-manager.io/inject-ca-from": "a/b", "example.com/team": "racks"}
		d.Spec.Conversion = deadConversion
	})
	served := strings.Replace(harness.WebhookYAML("policy.example.com", "policy", metalGroup), "Fail", "Ignore", 1)
	f.hub.MustApply(f, harness.EndpointYAML("policy", true))
	f.apply("%s\n---\n%s", harness.WebhooksYAML("$ID-old", harness.WebhookYAML("vserver.kb.io", "gone", metalGroup)),
		harness.WebhooksYAML("$ID-mixed", strings.Join([]string{
			harness.WebhookYAML("vendpoint.kb.io", "gone", metalGroup),
			served,
			harness.WebhookYAML("other.example.com", "gone", "example.com"),
		}, ",")))
	f.eventually(func() error {
		return contains(fmt.Sprint(f.try(claimYAML("c", ""), client.DryRunAll)), "failed calling webhook")
	})

	before := f.versions()
	planned := f.adoptionOf("metal", "--dry-run", "--image=example.com/berth:2")
	f.must(equal("versions", f.versions(), before), equal("the run", f.adoptionOf("metal", "--image=example.com/berth:2"), planned),
		contains(fmt.Sprint(planned), "remove the finalizer metal.ironcore.dev/server", "remove its conversion webhook",
			"remove the owner ClusterRole", "old-installer", "policy.example.com", "Deployment berth configured"))

	adopted, mixed := find[definition](f, serversCRD), find[admissionv1.ValidatingWebhookConfiguration](f, "$ID-mixed").Webhooks
	f.must(
		equal("labels", adopted.Labels, map[string]string{api.DefinitionLabel: "true", api.AdoptedLabel: "true"}),
		equal("annotation", adopted.Annotations["example.com/team"], "racks"),
		equal("owners", adopted.OwnerReferences, nil), equal("conversion", adopted.Spec.Conversion.Strategy, apiextensionsv1.NoneConverter),
		equal("other field managers", slices.DeleteFunc(adopted.ManagedFields, func(e metav1.ManagedFieldsEntry) bool {
			return e.Manager == "berth-apply" || e.Subresource != ""
		}), nil),
		equal("the old configuration", find[admissionv1.ValidatingWebhookConfiguration](f, "$ID-old"), nil),
		equal("webhooks", fmt.Sprintln(len(mixed), mixed[0].Name), "2 policy.example.com\n"),
		equal("finalizers", find[metalv1.Server](f, "$ID-a").Finalizers, []string{"example.com/mine"}),
		equal("steps of a second run", f.adoptionOf("metal").Steps, nil))
	f.eventually(func() error {
		err := f.hub.Client.Delete(f.Context(), adopted, client.DryRunAll)
		return contains(fmt.Sprint(err), "kubectl label crd "+serversCRD+" berth.dev/adopted-")
	})
	f.berth("install", "--timeout=0").succeeded(f)
}

var deadConversion = &apiextensionsv1.CustomResourceConversion{
	Strategy: apiextensionsv1.WebhookConverter,
	Webhook: &apiextensionsv1.WebhookConversion{
		ConversionReviewVersions: []string{"v1"},
		ClientConfig: &apiextensionsv1.WebhookClientConfig{
			Service: &apiextensionsv1.ServiceReference{Namespace: "default", Name: "gone"},
		},
	},
}

func adoptionMigratesStoredVersions(f *fixture) {
	const name, former = "servicebindings.servicebinding.io", "v1alpha3"
	binding := func(version, name string) string {
		return fmt.Sprintf(`{apiVersion: servicebinding.io/%s, kind: ServiceBinding, metadata: {name: %s},
  spec: {service: {apiVersion: v1, kind: Secret, name: s}, workload: {apiVersion: apps/v1, kind: Deployment, name: d}}}`, version, name)
	}
	f.hub.Disown(f, "servicebinding.io")
	edit(f, name, func(d *definition) {
		old := *d.Spec.Versions[0].DeepCopy()
		old.Name, old.Storage = former, true
		for i := range d.Spec.Versions {
			d.Spec.Versions[i].Storage = false
		}
		d.Spec.Versions = append(d.Spec.Versions, old)
	})
	// A client of its own has not yet listed the group's versions.
	f.eventually(func() error {
		applied := f.command(harness.Berth(), binding(former, "old"), "apply", "-n", f.id, "-f", "-")
		return equal("error", applied.stderr, "")
	})
	convertTo := func(storage string, conversion *apiextensionsv1.CustomResourceConversion) {
		edit(f, name, func(d *definition) {
			for i, version := range d.Spec.Versions {
				d.Spec.Versions[i].Storage = version.Name == storage
			}
			d.Spec.Conversion = conversion
		})
	}
	convertTo("v1", deadConversion)
	f.eventually(func() error {
		return contains(f.adopt("binding", "--dry-run").stderr, "cannot be read without the old operator's conversion webhook")
	})
	convertTo(former, nil)
	f.apply("%s", harness.WebhooksYAML("servicebinding-trigger", harness.WebhookYAML("trigger.servicebinding.io", "gone", "example.com")))

	// It is cut short while objects are still stored in the former version.
	first := harness.MustStart(f, harness.Berth(), "install", "--adopt", "--controllers=binding", "--kubeconfig", f.hub.Kubeconfig())
	await(f, name, func(d *definition) error { return equal("adopted", d.Labels[api.AdoptedLabel], "true") })
	first.Stop(syscall.SIGKILL)
	f.must(
		contains(f.berth("install", "--controllers=binding").stderr, "add --adopt"),
		contains(f.adopt("binding").succeeded(f), "migrate what is stored as v1alpha3 to v1"),
	)

	await(f, name, func(d *definition) error {
		return errors.Join(equal("stored versions", d.Status.StoredVersions, []string{"v1"}), equal("versions", len(d.Spec.Versions), 2))
	})
	f.must(contains(f.kubectl("get", "servicebindings", "-o", "name"), "/old"), f.try(binding("v1", "old")),
		equal("the webhook on other kinds", find[admissionv1.ValidatingWebhookConfiguration](f, "servicebinding-trigger"), nil))
}

// awaitRack waits until berth has been to each host of an upstream rack, and checks that all is as it was.
func (f *fixture) awaitRack(rack harness.Rack) {
	f.Helper()
	f.awaitClaimReason("web", "Ready=True/Bound")
	f.awaitBound("web", firstSystem)
	wants := []string{
		"Ready=True/Reserved", "Ready=False/FoundRunning", "Ready=False/Retained", "Ready=False/ClaimNotFound", "Ready=True/Available",
	}
	for i, want := range wants {
		server := f.awaitServerReason(fmt.Sprint("0-system-", i), want)
		f.must(equal("owners", server.OwnerReferences, nil), equal("finalizers", server.Finalizers, nil))
	}
	f.must(rack.Untouched(), equal("servers", strings.Count(f.kubectl("get", "servers", "-o", "name"), f.id), len(rack.Servers)),
		equal("boot state", find[metalv1.ServerBootConfiguration](f, "web").Status.State, metalv1.BootReady))
}

func adoptionKeepsClaimsAndPower(f *fixture) {
	f.hub.Disown(f, metalGroup)
	rack := f.hub.UpstreamRack(f, f.id)
	f.must(contains(f.adopt("metal").succeeded(f), "Warning: Server "+rack.Servers[1]+": it runs the probe image"),
		equal("the probe's configuration", find[metalv1.ServerBootConfiguration](f, "probe"), nil))
	f.hub.Run(f, "--controllers=metal")
	f.awaitRack(rack)

	f.claim("new", "")
	f.awaitBound("new", "0-system-4")
	remove[metalv1.BMC](f, "$ID-0")
	awaitGone[metalv1.BMC](f, "$ID-0")
	f.awaitBound("web", firstSystem)
}

// awaitUpstreamPlacement waits until berth's scheduler has kept the clusters of an upstream Placement.
func (f *fixture) awaitUpstreamPlacement() {
	f.Helper()
	await(f, "web", func(p *clusterv1beta1.Placement) error {
		return hasCondition(p, p.Status.Conditions, "PlacementMisconfigured=False/Succeedconfigured")
	})
	f.must(equal("decisions", f.decided("web"), [][]string{{"c", "d"}}))
}

func adoptionKeepsDecisions(f *fixture) {
	f.hub.Disown(f, clusterv1beta1.GroupName)
	f.hub.UpstreamPlacement(f, f.id)
	spread := func(constraints string) {
		f.kubectl("patch", "placement", "web", "--type=merge", "-p", `{"spec":{"spreadPolicy":{"spreadConstraints":`+constraints+`}}}`)
	}
	spread(`[{"topologyKey":"zone","topologyKeyType":"Label","maxSkew":1}]`)
	f.refusesAdoption("placement,fleet", "Placement "+f.id+"/web would lose "+f.id+"-d")
	spread("null")
	f.adopt("placement,fleet").succeeded(f)
	f.must(equal("finalizers", find[clusterv1.ManagedCluster](f, "$ID-a").Finalizers, nil))
	f.hub.Run(f, "--controllers=placement,fleet")
	f.awaitUpstreamPlacement()
}

func adoptionKeepsTheSite(f *fixture) {
	f.hub.Disown(f, "k8gb.io", "externaldns.k8s.io")
	spec := "strategy: {type: roundRobin}, ingress: {rules: [" + harness.RuleYAML("shop.z.test", "web") + "]}"
	f.leftByK8gb("k8gb.io", "shop", "", spec, "192.0.2.1, 192.0.2.2")
	f.refusesAdoption("gslb", "Gslb "+f.id+"/shop: it answers with the addresses of other sites")

	f.apply("%s", harness.OperatorYAML("k8gb", "k8gb", 0, `{name: EDGE_DNS_SERVERS, value: "192.0.2.53"}, {name: OPERATOR_NAME, value: k8gb}`))
	f.must(
		equal("status", f.adopt("gslb").status, 0),
		equal("the shared CRD's label", find[definition](f, "dnsendpoints.externaldns.k8s.io").Labels[api.AdoptedLabel], "shared"),
	)
	installed := find[appsv1.Deployment](&fixture{T: f.T, hub: f.hub, id: "berth-system"}, "berth")
	wantEnv := []corev1.EnvVar{{Name: "EDGE_DNS_SERVERS", Value: "192.0.2.53"}, {Name: "CLUSTER_GEO_TAG", Value: "eu"}}
	f.must(equal("variables", installed.Spec.Template.Spec.Containers[0].Env[1:], wantEnv))
}
