package integration

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/version"
	"berth.dev/berth/test/harness"
)

func TestAnonymousGetsOnlyHealthChecks(t *testing.T) {
	f := setUp(t, fullHub)
	anonymous, err := rest.HTTPClientFor(rest.AnonymousClientConfig(f.Hub.Config))
	f.Must(err)
	for path, want := range map[string]int{
		"/healthz": http.StatusOK, "/livez": http.StatusOK, "/readyz": http.StatusOK,
		"/version": http.StatusUnauthorized, "/apis": http.StatusUnauthorized, "/metrics": http.StatusUnauthorized,
		"/api/v1/secrets": http.StatusUnauthorized, "/openapi/v3": http.StatusUnauthorized,
	} {
		response, err := anonymous.Get(f.Hub.Config.Host + path)
		f.Must(err)
		f.Must(response.Body.Close(), harness.Equal(path, response.StatusCode, want))
	}
}

func TestRBACLimitsAServiceAccount(t *testing.T) {
	f := setUp(t, fullHub)
	account := harness.Await(f, "default", func(*corev1.ServiceAccount) error { return nil })
	token := &authenticationv1.TokenRequest{}
	f.Must(f.Hub.Client.SubResource("token").Create(f.Context(), account, token))
	config := rest.AnonymousClientConfig(f.Hub.Config)
	config.BearerToken = token.Status.Token
	limited, err := kube.NewClient(config)
	f.Must(err)
	list := func(objects client.ObjectList) error {
		return limited.List(f.Context(), objects, client.InNamespace(f.Namespace))
	}

	f.Must(harness.Equal("listing is forbidden", apierrors.IsForbidden(list(&corev1.ConfigMapList{})), true))
	f.Kubectl("create", "rolebinding", "view", "--clusterrole=view", "--serviceaccount="+f.Namespace+":default")
	f.Eventually(func() error { return list(&corev1.ConfigMapList{}) })
	f.Must(harness.Equal("Secrets are forbidden", apierrors.IsForbidden(list(&corev1.SecretList{})), true))
}

func TestDataDirectoryIsPrivate(t *testing.T) {
	f := setUp(t, fullHub)
	f.Must(filepath.WalkDir(f.Hub.Dir, func(path string, entry fs.DirEntry, err error) error {
		// What is inside etcd's folder is shielded by that folder's mode.
		if err != nil || strings.HasPrefix(path, filepath.Join(f.Hub.Dir, "etcd")+"/") {
			return err
		}
		info, err := entry.Info()
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			err = fmt.Errorf("%s has mode %s", path, info.Mode())
		}
		return err
	}))
	format, err := os.ReadFile(filepath.Join(f.Hub.Dir, "format"))
	f.Must(err, harness.Equal("format", string(format), "2\n"))
}

func TestEtcdHasNoTCPPort(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("this reads /proc")
	}
	f := setUp(t, ownHub(t))
	process := fmt.Sprintf("/proc/%d", f.Hub.Cmd.Process.Pid)
	descriptors, err := filepath.Glob(process + "/fd/*")
	f.Must(err)
	owned := map[string]bool{}
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor)
		owned[target] = true
	}
	listening := 0
	for _, table := range []string{"/net/tcp", "/net/tcp6"} {
		content, _ := os.ReadFile(process + table)
		for line := range strings.Lines(string(content)) {
			if fields := strings.Fields(line); fields[3] == "0A" && owned["socket:["+fields[9]+"]"] {
				var port int
				_, err := fmt.Sscanf(fields[1], "0100007F:%X", &port)
				f.Must(err, harness.Contains(f.Hub.Stdout.String(), fmt.Sprintf("127.0.0.1:%d", port)))
				listening++
			}
		}
	}
	f.Must(harness.Equal("ports, all on loopback and announced", listening, 1+len(harness.FreePorts)))
}

func TestBuiltInControllersKnowOurKindsAtOnce(t *testing.T) {
	t.Parallel()
	f := setUp(t, firstStart(t))
	f.apply(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: claims}, spec: {hard: {count/serverclaims.metal.ironcore.dev: "1"}}}`)
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: "owner"}}
	f.create(owner)
	harness.Await(f, "claims", func(quota *corev1.ResourceQuota) error {
		return harness.Equal("kinds counted", len(quota.Status.Used), 1)
	})
	f.claim("first", "")
	f.Must(harness.Contains(fmt.Sprint(f.tryApply(claimYAML("second", ""))), "exceeded quota"))

	harness.Edit(f, "first", func(claim *metalv1.ServerClaim) {
		claim.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: owner.Name, UID: owner.UID}}
	})
	harness.Remove[corev1.ConfigMap](f, "owner")
	harness.AwaitGone[metalv1.ServerClaim](f, "first")

	f.server("a", "")
	f.Eventually(func() error { return f.tryApply(claimYAML("second", "")) })
	f.awaitBound("second", "a")
	harness.Remove[corev1.Namespace](f, f.Namespace)
	harness.AwaitGone[corev1.Namespace](f, f.Namespace)
	f.awaitServer("a", metalv1.ServerAvailable)

	// The waits above would also pass if the kinds were found 30 s late, so the order is read from the log.
	log, err := os.ReadFile(filepath.Join(f.Hub.Dir, "logs", "berth.log"))
	f.Must(err)
	for _, start := range []string{"Starting resource quota controller", "controller=garbagecollector"} {
		before, _, found := strings.Cut(string(log), start)
		f.Must(harness.Equal("the log has "+start, found, true), harness.Contains(before, "Adding GroupVersion metal.ironcore.dev"))
	}
}

func TestKubectlWorks(t *testing.T) {
	f := setUp(t, fullHub)
	var built version.Info
	f.Must(json.Unmarshal([]byte(f.Berth("version", "-o", "json").Succeeded(t)), &built))
	f.Must(harness.Equal("a real version", regexp.MustCompile(`^v1\.\d+\.\d+$`).MatchString(built.Kubernetes), true))
	// This kubectl was built without the flags that give it a version of its own, so only the server's is looked at.
	f.Must(harness.Contains(f.Command(harness.Kubectl(), "", "version").Stdout, "Server Version: "+built.Kubernetes+"\n"))

	f.Must(harness.Contains(f.Kubectl("explain", "serverclaim.spec.serverSelector"), "The labels that the server must have"))
	f.server("a", "")
	f.Kubectl("apply", "--server-side", "-f", harness.WriteFile(t, "claim.yaml", claimYAML("web", "")))
	f.Kubectl("wait", "--for=condition=Ready", "--timeout=90s", "scl/web")
	f.Must(harness.Contains(squeeze(f.Kubectl("get", "scl")), "web "+f.Namespace+"-a Bound"))
	f.Kubectl("delete", "scl", "web")
}
