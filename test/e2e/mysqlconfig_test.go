//go:build e2e

package e2e

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/test/harness"
)

const confined = "securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}"

// refreshSecrets has the kubelet refresh a pod's Secrets now, and not within a minute or two.
func (s fixture) refreshSecrets(pod string) {
	s.Helper()
	s.kubectl("annotate", "--overwrite", "pod", pod, fmt.Sprint("poke=", nextNumber.Add(1)))
}

func TestMySQLConfigInPods(t *testing.T) {
	t.Parallel()
	d := database{newFixture(t), async}
	d.secret("db-secrets", map[string]string{"pmmservertoken": "first token"})
	d.declareLone(`resources: {limits: {memory: 1200Mi}}, expose: {enabled: true},
		sidecars: [{name: mine, image: "localhost/busybox:test", command: [sh, -c, "trap exit TERM; sleep inf & wait"],
  `+confined+`, volumeMounts: [{name: extra, mountPath: /extra}, {name: kept, mountPath: /kept}]}],
		sidecarVolumes: [{name: extra, emptyDir: {}}], sidecarPVCs: [{name: kept, spec: {resources: {requests: {storage: 1Mi}}}}]`, "")
	settings := func(d database, want string) {
		d.Helper()
		const settingsQuery = "SELECT CONCAT_WS(' ', @@innodb_buffer_pool_size DIV 1048576, @@max_connections, @@max_connect_errors)"
		d.awaitAnswer(d.bound("root"), settingsQuery, want)
	}
	step := d.steps(t)
	step("sidecars", func(d database) {
		d.awaitHealthy()
		d.kubectl("exec", "db-mysql-0", "-c", "mine", "--", "touch", "/extra/a", "/kept/a")
		d.Must(harness.Equal("claim", harness.Find[corev1.PersistentVolumeClaim](d.fixture, "kept-db-mysql-0").Status.Phase, corev1.ClaimBound))
	})
	step("service-per-pod", func(d database) {
		d.awaitAnswer(d.bound("root").at("db-mysql-0."+d.Namespace+".svc", 3306), "SELECT @@hostname", "db-mysql-0")
	})
	step("auto-config", func(d database) {
		settings(d, "512 100 100")
		d.change(`mysql: {resources: {limits: {memory: 1000Mi}}, configuration: "max_connections = 77"}`)
		settings(d, "256 77 100")
	})
	step("config", func(d database) {
		d.change(`mysql: {configuration: null}`)
		d.Eventually(func() error {
			return harness.Equal("berth's ConfigMap", harness.Find[corev1.ConfigMap](d.fixture, "db-mysql"), nil)
		})
		d.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: db-mysql}, data: {my.cnf: "max_connections = 78\nmax_connect_errors = 5"}}`)
		d.secret("db-mysql", map[string]string{"my.cnf": "max_connect_errors = 6"})
		settings(d, "256 78 6")
	})
	step("volume growth", func(d database) {
		size := func(want string) {
			d.Helper()
			d.Eventually(func() error {
				capacity := harness.Find[corev1.PersistentVolumeClaim](d.fixture, "datadir-db-mysql-0").Status.Capacity.Storage().String()
				return harness.Equal("capacity", capacity, want)
			})
		}
		d.awaitHealthy()
		before := d.containerIDs()
		d.change(`mysql: {volumeSpec: {persistentVolumeClaim: {resources: {requests: {storage: 2Gi}}}}}`)
		d.awaitCondition("Unsupported=True/FieldsHaveNoEffect", "enableVolumeScaling")
		size("1Gi")
		d.change(`storageScaling: {enableVolumeScaling: true}`)
		size("2Gi")
		// The volume is a folder of the machine's disk, which is always that full.
		d.change(`storageScaling: {autoscaling: {enabled: true, triggerThresholdPercent: 1, growthStep: 1Gi, maxSize: 3584Mi}}`)
		size("3584Mi")
		d.Eventually(func() error {
			growth := d.cluster().Status.StorageAutoscaling["datadir-db-mysql-0"]
			return errors.Join(harness.Equal("resizes", growth.ResizeCount, 2), harness.Contains(growth.LastError, "maxSize"))
		})
		d.Must(harness.Equal("pods", d.containerIDs(), before))
	})
	step("monitoring", func(d database) {
		d.change(`pmm: {enabled: true, image: "localhost/pmm-stand-in:test", serverHost: pmm.example.com, mysqlParams: "--tls $(x) *"}`)
		registered := func(token string) {
			d.Helper()
			d.Eventually(func() error {
				if pod := d.pod("db-mysql-0"); !kube.IsPodReady(pod) || len(pod.Spec.Containers) < 3 {
					return errors.New("the pod is not ready with its sidecar")
				}
				arguments := d.kubectl("logs", "db-mysql-0", "-c", "pmm-client")
				d.Must(harness.Equal("the password is an argument", strings.Contains(arguments, d.secretData("db-secrets")["monitor"]), false))
				return harness.Contains(arguments, "pmm.example.com "+token, "add mysql", "--username=monitor",
					"--service-name="+d.Namespace+"-db-mysql-0 --tls $(x) * --password=placeholder-", "--server-url=http://127.0.0.1:")
			})
		}
		registered("first token")
		d.kubectl("patch", "secret/db-secrets", "-p", `{"stringData": {"pmmservertoken": "second token"}}`)
		registered("second token")
		d.awaitHealthy()
		address := d.pod("db-mysql-0").Status.PodIP
		asMonitor := d.on("db-mysql-0").as("monitor", d.secretData("db-secrets")["monitor"]).port(33062)
		d.awaitAnswer(asMonitor, "SELECT COUNT(*) > 0 FROM performance_schema.global_status", "1")
		response, err := http.Get("http://" + address + ":6450/metrics")
		d.Must(err)
		defer response.Body.Close()
		metrics, err := io.ReadAll(response.Body)
		d.Must(err, harness.Contains(string(metrics), "berth_mysql_writable 1", "berth_mysql_volume_free_bytes "))
	})
	d.checkPermissions()
}

// issueCertificate stands in for cert-manager: it signs what the Certificate asks for, under a new authority.
func (d database) issueCertificate(subject string, needed ...string) {
	d.Helper()
	var names []string
	d.Eventually(func() error {
		const ourNames = `jsonpath={.items[?(@.spec.issuerRef.name=="ours")].spec.dnsNames[*]} `
		names = strings.Fields(d.kubectl("get", "certificates.cert-manager.io", "-o", ourNames))
		return harness.Contains(strings.Join(names, " "), append(needed, "db-mysql-primary."+d.Namespace+".svc")...)
	})
	authority, key := newAuthority(d.fixture)
	certificate := sign(d.fixture, &x509.Certificate{Subject: pkix.Name{CommonName: subject}, DNSNames: names}, authority, key)
	keyBytes, err := x509.MarshalPKCS8PrivateKey(key)
	d.Must(err)
	encode := func(kind string, content []byte) []byte {
		return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content})
	}
	d.apply(`{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {tls.crt: %q, tls.key: %q, ca.crt: %q}}`,
		d.kubectl("get", "certificates.cert-manager.io/db-ssl", "-o", "jsonpath={.spec.secretName}"),
		encode("CERTIFICATE", certificate.Raw), encode("PRIVATE KEY", keyBytes), encode("CERTIFICATE", authority.Raw))
}

func TestMySQLConfigWithCertManager(t *testing.T) {
	inCluster(t).apply(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: certificates.cert-manager.io},
  spec: {
		group: cert-manager.io, scope: Namespaced, names: {kind: Certificate, plural: certificates},
		versions: [{name: v1, served: true, storage: true,
		schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`)
	inCluster(t).kubectl("wait", "--for=condition=Established", "crd/certificates.cert-manager.io")
	inBothModes(t, func(_ *testing.T, d database) {
		d.declareLone("", "tls: {issuerConf: {name: ours, kind: ClusterIssuer}}")
		d.awaitCondition("Ready=False/CertificateMissing")
		d.issueCertificate("first")
		d.awaitHealthy()
		before, started := d.containerIDs(), d.processes("db-mysql-0")
		d.change("tls: {SANs: [shop.example.com]}")
		d.issueCertificate("renewed", "shop.example.com")
		d.Eventually(func() error {
			d.refreshSecrets("db-mysql-0")
			// The binding has the new authority alone, and so takes only the new certificate.
			l := d.bound("app")
			l.config.TLS.ServerName = "shop.example.com"
			_, err := l.query("SELECT 1")
			return err
		})
		d.Must(harness.Equal("pods", d.containerIDs(), before), harness.Equal("processes", d.processes("db-mysql-0"), started))
		d.checkPermissions()
	})
}

// TestMySQLConfigOfObjects needs no pods, and runs under berth up.
func TestMySQLConfigOfObjects(t *testing.T) {
	t.Parallel()
	hub := harness.MustUp(t, t.TempDir())
	scenario := func(name, mode string, run func(database)) {
		t.Run(name, func(t *testing.T) {
			d := database{fixtureOn(t, hub, name), mode}
			d.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, name)
			run(d)
		})
	}
	applied := func(d database) *appsv1.StatefulSet {
		d.Helper()
		d.awaitCondition("Applied=False/PodsNotRun")
		return harness.Find[appsv1.StatefulSet](d.fixture, "db-mysql")
	}
	scenario("limits", async, func(d database) {
		d.declareLone("volumeSpec: {persistentVolumeClaim: {accessModes: [ReadWriteOnce]}}", "")
		d.awaitCondition("Ready=False/InvalidConfiguration", "needs a size")
		d.Must(harness.Equal("StatefulSet", harness.Find[appsv1.StatefulSet](d.fixture, "db-mysql"), nil))
		d.declareLone("", "")
		d.Must(harness.Equal("resources", applied(d).Spec.Template.Spec.Containers[0].Resources, corev1.ResourceRequirements{}))
		d.declareLone("resources: {requests: {cpu: 300m}}", "")
		wantResources := corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("300m")}}
		d.Must(harness.Equal("resources", applied(d).Spec.Template.Spec.Containers[0].Resources, wantResources))
	})
	scenario("service-per-pod", async, func(d database) {
		for _, kind := range []corev1.ServiceType{"ClusterIP", "LoadBalancer"} {
			d.declareLone(fmt.Sprintf("expose: {enabled: true, type: %s}", kind), "")
			applied(d)
			service := harness.Find[corev1.Service](d.fixture, "db-mysql-0").Spec
			d.Must(harness.Equal("type", service.Type, kind), harness.Equal("pod", service.Selector[appsv1.StatefulSetPodNameLabel], "db-mysql-0"))
		}
		d.declareLone("", "")
		applied(d)
		d.Must(harness.Equal("Service", harness.Find[corev1.Service](d.fixture, "db-mysql-0"), nil))
	})
	for mode, name := range map[string]string{async: "async-ignore-annotations", group: "gr-ignore-annotations"} {
		scenario(name, mode, func(d database) {
			const ignored = "ignoreAnnotations: [cloud/id], ignoreLabels: [cloud/zone]"
			d.declareLone("exposePrimary: {enabled: true, annotations: {old: x}}", ignored)
			applied(d)
			service := harness.Find[corev1.Service](d.fixture, "db-mysql-primary")
			d.Must(kube.Patch(d.Context(), d.Hub.Client, service, func() {
				service.Annotations["cloud/id"], service.Labels["cloud/zone"] = "7", "a"
			}))
			d.declareLone("exposePrimary: {enabled: true, annotations: {new: x}}", ignored)
			applied(d)
			service = harness.Find[corev1.Service](d.fixture, "db-mysql-primary")
			d.Must(
				harness.Equal("annotations", service.Annotations, map[string]string{"cloud/id": "7", "new": "x"}),
				harness.Equal("label", service.Labels["cloud/zone"], "a"),
			)
		})
	}
	scenario("config-router", group, func(d database) {
		d.declareLone("", `proxy: {router: {enabled: true, size: 2, image: i, configuration: "[logger]\nlevel = debug",
  ports: [{name: read-write, port: 7446}]}}`)
		d.awaitCondition("Unsupported=True/FieldsHaveNoEffect", "spec.proxy.router.configuration", "no Router pods run")
		d.Must(harness.Contains(fmt.Sprint(harness.Find[corev1.Service](d.fixture, "db-router").Spec.Ports), "7446"))
	})
	scenario("version-service", async, func(d database) {
		var calls atomic.Int32
		service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			calls.Add(1)
			versions := map[string]string{"recommended": "8.4.5-5", "latest": "8.4.6-6", "8.4.3-3": "8.4.3-3", "8.0-latest": "8.0.43-34"}
			version := versions[strings.TrimPrefix(r.URL.Path, "/versions/v1/ps-operator/1.3.0/")]
			if version == "" {
				http.NotFound(w, r)
				return
			}
			fmt.Fprintf(w, `{"versions": [{"product": "ps-operator", "operator": "1.3.0",
  "matrix": {"mysql": {%q: {"imagePath": "percona/percona-server:%[1]s", "status": "recommended"}}}}]}`, version)
		}))
		defer service.Close()
		ask := func(apply string) {
			d.declareLone("", fmt.Sprintf("crVersion: 1.3.0, upgradeOptions: {apply: %q, versionServiceEndpoint: %q}", apply, service.URL))
		}
		for _, off := range []string{"", "never", "Disabled"} {
			ask(off)
			d.Must(harness.Equal("image", applied(d).Spec.Template.Spec.Containers[0].Image, "localhost/mysql:test"))
		}
		d.Must(harness.Equal("calls", calls.Load(), 0))
		for apply, version := range map[string]string{"Recommended": "8.4.5-5", "latest": "8.4.6-6", "8.4.3-3": "8.4.3-3"} {
			ask(apply)
			d.awaitCondition("VersionChosen=True/VersionChosen", version)
			d.Must(harness.Equal("image", applied(d).Spec.Template.Spec.Containers[0].Image, "percona/percona-server:"+version))
		}
		for apply, why := range map[string]string{"8.0-latest": "berth runs 8.4", "typo": "no release"} {
			ask(apply)
			d.awaitCondition("VersionChosen=False/VersionServiceFailed", why)
			d.Must(harness.Equal("image", applied(d).Spec.Template.Spec.Containers[0].Image, "localhost/mysql:test"))
		}
	})
	scenario("no-cert-manager", async, func(d database) {
		d.declareLone("", "tls: {issuerConf: {name: ours}}")
		d.awaitCondition("Ready=False/CertManagerMissing")
	})
}
