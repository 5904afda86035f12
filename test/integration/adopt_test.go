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
func (f *fixture) adopt(controllers string, args ...string) harness.Result {
	f.Helper()
	return f.Berth(append([]string{"install", "--adopt", "--timeout=0", "--controllers", controllers}, args...)...)
}

// versions lists the resource versions of kinds that each phase of an adoption writes.
func (f *fixture) versions() string {
	f.Helper()
	const kinds = "crds,validatingwebhookconfigurations,validatingadmissionpolicies,servers,clusterrolebindings"
	return f.Kubectl("get", kinds, "-o", "jsonpath={range .items[*]}{.metadata.name}={.metadata.resourceVersion}{'\\n'}{end}")
}

// refusesAdoption also checks that nothing was written.
func (f *fixture) refusesAdoption(controllers string, parts ...string) {
	f.Helper()
	before, refused := f.versions(), f.adopt(controllers)
	f.Must(
		harness.Equal("status", refused.Status, 1),
		harness.Contains(refused.Stderr, append(parts, "Nothing was changed")...),
		harness.Equal("versions", f.versions(), before),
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
	f.Hub.Disown(f, metalGroup)
	f.Must(harness.Contains(f.Berth("install", "--controllers=metal").Stderr, "add --adopt"))

	// It is known by its image, whatever its name.
	f.apply("%s", harness.OperatorYAML("manager", "registry.example.com:5000/mirror/metal-operator:v0.7.0", 1, ""))
	f.refusesAdoption("metal", "metal-operator is still running", "kubectl scale deployment manager -n "+f.Namespace+" --replicas 0")
	f.Must(harness.Equal("status for another controller", f.adopt("placement", "--dry-run").Status, 0))

	harness.Edit(f, "manager", func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(0)) })
	f.apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: manager}}
---
{apiVersion: v1, kind: Pod, metadata: {name: manager-1, labels: {operator: manager}},
  spec: {serviceAccountName: manager, containers: [{name: manager, image: other}]}}`)
	f.refusesAdoption("metal", "in the pod "+f.Namespace+"/manager-1")
	harness.Remove[corev1.Pod](f, "manager-1")

	const lease = "f26702e4.ironcore.dev"
	f.apply(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: %s},
  spec: {holderIdentity: laptop, leaseDurationSeconds: 600, renewTime: %q}}`,
		lease, time.Now().UTC().Format(metav1.RFC3339Micro))
	f.refusesAdoption("metal", "laptop holds the Lease")
	harness.Edit(f, lease, func(l *coordinationv1.Lease) { l.Spec.RenewTime.Time = time.Now().Add(-time.Hour) })
	f.Must(harness.Contains(f.adopt("metal", "--dry-run").Succeeded(f), serversCRD+": take it over"))
}

func adoptionPrunesNoField(f *fixture) {
	f.Hub.Disown(f, metalGroup)
	harness.Edit(f, serversCRD, func(d *definition) {
		for _, part := range []string{"spec", "status"} {
			for _, field := range []string{"extra", "blank"} {
				d.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties[part].Properties[field] = apiextensionsv1.JSONSchemaProps{Type: "string"}
			}
		}
	})
	f.Eventually(func() error {
		return f.tryApply(`{apiVersion: metal.ironcore.dev/v1alpha1, kind: Server, metadata: {name: $ID-a},
  spec: {systemUUID: a, extra: kept, blank: ""}, status: {extra: kept, state: Maintenance}}`)
	})
	f.refusesAdoption("metal", "Server "+f.Namespace+"-a: the field spec.extra would be pruned",
		"the field status.extra would be pruned", "it is in maintenance")

	f.Kubectl("patch", "server", f.Namespace+"-a", "--type=merge", "-p", `{"spec":{"extra":null}}`)
	f.Kubectl("patch", "server", f.Namespace+"-a", "--type=merge", "--subresource=status",
		"-p", `{"status":{"extra":null,"state":"Available"}}`)
	f.adopt("metal").Succeeded(f)
	f.Must(harness.Equal("the schema has extra", strings.Contains(fmt.Sprint(harness.Find[definition](f, serversCRD).Spec), "extra"), false))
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
	f.Must(json.Unmarshal([]byte(f.adopt(controllers, append(args, "-o", "json")...).Succeeded(f)), &output))
	return output
}

func adoptionFollowsItsDryRun(f *fixture) {
	f.Hub.Disown(f, metalGroup)
	f.apply(`{apiVersion: metal.ironcore.dev/v1alpha1, kind: Server,
  metadata: {name: $ID-a, finalizers: [metal.ironcore.dev/server, example.com/mine]},
  spec: {systemUUID: a}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $ID-extension}}`)
	owner := f.created[len(f.created)-1]
	harness.Edit(f, serversCRD, func(d *definition) {
		d.OwnerReferences = []metav1.OwnerReference{
			{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "ClusterRole", Name: owner.GetName(), UID: owner.GetUID()},
		}
		d.Labels["olm.managed"], d.Annotations = "true", map[string]string{"cert-manager.io/inject-ca-from": "a/b", "example.com/team": "racks"}
		d.Spec.Conversion = deadConversion
	})
	served := strings.Replace(harness.WebhookYAML("policy.example.com", "policy", metalGroup), "Fail", "Ignore", 1)
	f.Hub.MustApply(f, harness.EndpointYAML("policy", true))
	f.apply("%s\n---\n%s", harness.WebhooksYAML("$ID-old", harness.WebhookYAML("vserver.kb.io", "gone", metalGroup)),
		harness.WebhooksYAML("$ID-mixed", strings.Join([]string{
			harness.WebhookYAML("vendpoint.kb.io", "gone", metalGroup),
			served,
			harness.WebhookYAML("other.example.com", "gone", "example.com"),
		}, ",")))
	f.Eventually(func() error {
		return harness.Contains(fmt.Sprint(f.tryApply(claimYAML("c", ""), client.DryRunAll)), "failed calling webhook")
	})

	before := f.versions()
	planned := f.adoptionOf("metal", "--dry-run", "--image=example.com/berth:2")
	f.Must(
		harness.Equal("versions", f.versions(), before),
		harness.Equal("the run", f.adoptionOf("metal", "--image=example.com/berth:2"), planned),
		harness.Contains(fmt.Sprint(planned), "remove the finalizer metal.ironcore.dev/server", "remove its conversion webhook",
			"remove the owner ClusterRole", "old-installer", "policy.example.com", "Deployment berth configured"),
	)

	adopted := harness.Find[definition](f, serversCRD)
	mixed := harness.Find[admissionv1.ValidatingWebhookConfiguration](f, "$ID-mixed").Webhooks
	f.Must(
		harness.Equal("labels", adopted.Labels, map[string]string{api.DefinitionLabel: "true", api.AdoptedLabel: "true"}),
		harness.Equal("annotation", adopted.Annotations["example.com/team"], "racks"),
		harness.Equal("owners", adopted.OwnerReferences, nil),
		harness.Equal("conversion", adopted.Spec.Conversion.Strategy, apiextensionsv1.NoneConverter),
		harness.Equal("other field managers", slices.DeleteFunc(adopted.ManagedFields, func(e metav1.ManagedFieldsEntry) bool {
			return e.Manager == "berth-apply" || e.Subresource != ""
		}), nil),
		harness.Equal("the old configuration", harness.Find[admissionv1.ValidatingWebhookConfiguration](f, "$ID-old"), nil),
		harness.Equal("webhooks", fmt.Sprintln(len(mixed), mixed[0].Name), "2 policy.example.com\n"),
		harness.Equal("finalizers", harness.Find[metalv1.Server](f, "$ID-a").Finalizers, []string{"example.com/mine"}),
		harness.Equal("steps of a second run", f.adoptionOf("metal").Steps, nil),
	)
	f.Eventually(func() error {
		err := f.Hub.Client.Delete(f.Context(), adopted, client.DryRunAll)
		return harness.Contains(fmt.Sprint(err), "kubectl label crd "+serversCRD+" berth.dev/adopted-")
	})
	f.Berth("install", "--timeout=0").Succeeded(f)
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
	f.Hub.Disown(f, "servicebinding.io")
	harness.Edit(f, name, func(d *definition) {
		old := *d.Spec.Versions[0].DeepCopy()
		old.Name, old.Storage = former, true
		for i := range d.Spec.Versions {
			d.Spec.Versions[i].Storage = false
		}
		d.Spec.Versions = append(d.Spec.Versions, old)
	})
	// A client of its own has not yet listed the group's versions.
	f.Eventually(func() error {
		applied := f.Command(harness.Berth(), binding(former, "old"), "apply", "-n", f.Namespace, "-f", "-")
		return harness.Equal("error", applied.Stderr, "")
	})
	convertTo := func(storage string, conversion *apiextensionsv1.CustomResourceConversion) {
		harness.Edit(f, name, func(d *definition) {
			for i, version := range d.Spec.Versions {
				d.Spec.Versions[i].Storage = version.Name == storage
			}
			d.Spec.Conversion = conversion
		})
	}
	convertTo("v1", deadConversion)
	f.Eventually(func() error {
		return harness.Contains(f.adopt("binding", "--dry-run").Stderr, "cannot be read without the old operator's conversion webhook")
	})
	convertTo(former, nil)
	f.apply("%s", harness.WebhooksYAML("servicebinding-trigger", harness.WebhookYAML("trigger.servicebinding.io", "gone", "example.com")))

	// It is cut short while objects are still stored in the former version.
	first := harness.MustStart(f, harness.Berth(), "install", "--adopt", "--controllers=binding", "--kubeconfig", f.Hub.Kubeconfig())
	harness.Await(f, name, func(d *definition) error { return harness.Equal("adopted", d.Labels[api.AdoptedLabel], "true") })
	first.Stop(syscall.SIGKILL)
	f.Must(
		harness.Contains(f.Berth("install", "--controllers=binding").Stderr, "add --adopt"),
		harness.Contains(f.adopt("binding").Succeeded(f), "migrate what is stored as v1alpha3 to v1"),
	)

	harness.Await(f, name, func(d *definition) error {
		return errors.Join(
			harness.Equal("stored versions", d.Status.StoredVersions, []string{"v1"}),
			harness.Equal("versions", len(d.Spec.Versions), 2),
		)
	})
	f.Must(harness.Contains(f.Kubectl("get", "servicebindings", "-o", "name"), "/old"), f.tryApply(binding("v1", "old")),
		harness.Equal("the webhook on other kinds", harness.Find[admissionv1.ValidatingWebhookConfiguration](f, "servicebinding-trigger"), nil))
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
		f.Must(harness.Equal("owners", server.OwnerReferences, nil), harness.Equal("finalizers", server.Finalizers, nil))
	}
	f.Must(
		rack.Untouched(),
		harness.Equal("servers", strings.Count(f.Kubectl("get", "servers", "-o", "name"), f.Namespace), len(rack.Servers)),
		harness.Equal("boot state", harness.Find[metalv1.ServerBootConfiguration](f, "web").Status.State, metalv1.BootReady),
	)
}

func adoptionKeepsClaimsAndPower(f *fixture) {
	f.Hub.Disown(f, metalGroup)
	rack := f.Hub.UpstreamRack(f, f.Namespace)
	f.Must(harness.Contains(f.adopt("metal").Succeeded(f), "Warning: Server "+rack.Servers[1]+": it runs the probe image"),
		harness.Equal("the probe's configuration", harness.Find[metalv1.ServerBootConfiguration](f, "probe"), nil))
	f.Hub.Run(f, "--controllers=metal")
	f.awaitRack(rack)

	f.claim("new", "")
	f.awaitBound("new", "0-system-4")
	harness.Remove[metalv1.BMC](f, "$ID-0")
	harness.AwaitGone[metalv1.BMC](f, "$ID-0")
	f.awaitBound("web", firstSystem)
}

// awaitUpstreamPlacement waits until berth's scheduler has kept the clusters of an upstream Placement.
func (f *fixture) awaitUpstreamPlacement() {
	f.Helper()
	harness.Await(f, "web", func(p *clusterv1beta1.Placement) error {
		return hasCondition(p, p.Status.Conditions, "PlacementMisconfigured=False/Succeedconfigured")
	})
	f.Must(harness.Equal("decisions", f.decided("web"), [][]string{{"c", "d"}}))
}

func adoptionKeepsDecisions(f *fixture) {
	f.Hub.Disown(f, clusterv1beta1.GroupName)
	f.Hub.UpstreamPlacement(f, f.Namespace)
	spread := func(constraints string) {
		f.Kubectl("patch", "placement", "web", "--type=merge", "-p", `{"spec":{"spreadPolicy":{"spreadConstraints":`+constraints+`}}}`)
	}
	spread(`[{"topologyKey":"zone","topologyKeyType":"Label","maxSkew":1}]`)
	f.refusesAdoption("placement,fleet", "Placement "+f.Namespace+"/web would lose "+f.Namespace+"-d")
	spread("null")
	f.adopt("placement,fleet").Succeeded(f)
	f.Must(harness.Equal("finalizers", harness.Find[clusterv1.ManagedCluster](f, "$ID-a").Finalizers, nil))
	f.Hub.Run(f, "--controllers=placement,fleet")
	f.awaitUpstreamPlacement()
}

func adoptionKeepsTheSite(f *fixture) {
	f.Hub.Disown(f, "k8gb.io", "externaldns.k8s.io")
	spec := "strategy: {type: roundRobin}, ingress: {rules: [" + harness.RuleYAML("shop.z.test", "web") + "]}"
	f.leftByK8gb("k8gb.io", "shop", "", spec, "192.0.2.1, 192.0.2.2")
	f.refusesAdoption("gslb", "Gslb "+f.Namespace+"/shop: it answers with the addresses of other sites")

	f.apply("%s", harness.OperatorYAML("k8gb", "k8gb", 0, `{name: EDGE_DNS_SERVERS, value: "192.0.2.53"}, {name: OPERATOR_NAME, value: k8gb}`))
	f.Must(
		harness.Equal("status", f.adopt("gslb").Status, 0),
		harness.Equal("the shared CRD's label", harness.Find[definition](f, "dnsendpoints.externaldns.k8s.io").Labels[api.AdoptedLabel],
			"shared"),
	)
	installed := harness.Find[appsv1.Deployment](newFixture(f.T, f.Hub, "berth-system"), "berth")
	wantEnv := []corev1.EnvVar{{Name: "EDGE_DNS_SERVERS", Value: "192.0.2.53"}, {Name: "CLUSTER_GEO_TAG", Value: "eu"}}
	f.Must(harness.Equal("variables", installed.Spec.Template.Spec.Containers[0].Env[1:], wantEnv))
}
