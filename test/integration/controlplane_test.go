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
	anonymous, err := rest.HTTPClientFor(rest.AnonymousClientConfig(f.hub.Config))
	f.must(err)
	for path, want := range map[string]int{
		"/healthz": http.StatusOK, "/livez": http.StatusOK, "/readyz": http.StatusOK,
		"/version": http.StatusUnauthorized, "/apis": http.StatusUnauthorized, "/metrics": http.StatusUnauthorized,
		"/api/v1/secrets": http.StatusUnauthorized, "/openapi/v3": http.StatusUnauthorized,
	} {
		response, err := anonymous.Get(f.hub.Config.Host + path)
		f.must(err)
		f.must(response.Body.Close(), equal(path, response.StatusCode, want))
	}
}

func TestRBACLimitsAServiceAccount(t *testing.T) {
	f := setUp(t, fullHub)
	account := await(f, "default", func(*corev1.ServiceAccount) error { return nil })
	token := &authenticationv1.TokenRequest{}
	f.must(f.hub.Client.SubResource("token").Create(f.Context(), account, token))
	config := rest.AnonymousClientConfig(f.hub.Config)
	config.BearerToken = token.Status.Token
	limited, err := kube.NewClient(config)
	f.must(err)
	list := func(objects client.ObjectList) error {
		return limited.List(f.Context(), objects, client.InNamespace(f.id))
	}

	f.must(equal("listing is forbidden", apierrors.IsForbidden(list(&corev1.ConfigMapList{})), true))
	f.kubectl("create", "rolebinding", "view", "--clusterrole=view", "--serviceaccount="+f.id+":default")
	f.eventually(func() error { return list(&corev1.ConfigMapList{}) })
	f.must(equal("Secrets are forbidden", apierrors.IsForbidden(list(&corev1.SecretList{})), true))
}

func TestDataDirectoryIsPrivate(t *testing.T) {
	f := setUp(t, fullHub)
	f.must(filepath.WalkDir(f.hub.Dir, func(path string, entry fs.DirEntry, err error) error {
		// What is inside etcd's folder is shielded by that folder's mode.
		if err != nil || strings.HasPrefix(path, filepath.Join(f.hub.Dir, "etcd")+"/") {
			return err
		}
		info, err := entry.Info()
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			err = fmt.Errorf("%s has mode %s", path, info.Mode())
		}
		return err
	}))
	format, err := os.ReadFile(filepath.Join(f.hub.Dir, "format"))
	f.must(err, equal("format", string(format), "1\n"))
}

func TestEtcdHasNoTCPPort(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("this reads /proc")
	}
	f := setUp(t, ownHub(t))
	process := fmt.Sprintf("/proc/%d", f.hub.Cmd.Process.Pid)
	descriptors, err := filepath.Glob(process + "/fd/*")
	f.must(err)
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
				f.must(err, contains(f.hub.Stdout.String(), fmt.Sprintf("127.0.0.1:%d", port)))
				listening++
			}
		}
	}
	f.must(equal("ports, all on loopback and announced", listening, 1+len(harness.FreePorts)))
}

func TestBuiltInControllersKnowOurKindsAtOnce(t *testing.T) {
	t.Parallel()
	f := setUp(t, firstStart(t))
	f.apply(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: claims}, spec: {hard: {count/serverclaims.metal.ironcore.dev: "1"}}}`)
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: f.id, Name: "owner"}}
	f.create(owner)
	await(f, "claims", func(quota *corev1.ResourceQuota) error { return equal("kinds counted", len(quota.Status.Used), 1) })
	f.claim("first", "")
	f.must(contains(fmt.Sprint(f.try(claimYAML("second", ""))), "exceeded quota"))

	edit(f, "first", func(claim *metalv1.ServerClaim) {
		claim.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: owner.Name, UID: owner.UID}}
	})
	remove[corev1.ConfigMap](f, "owner")
	awaitGone[metalv1.ServerClaim](f, "first")

	f.server("a", "")
	f.eventually(func() error { return f.try(claimYAML("second", "")) })
	f.awaitBound("second", "a")
	remove[corev1.Namespace](f, f.id)
	awaitGone[corev1.Namespace](f, f.id)
	f.awaitServer("a", metalv1.ServerAvailable)

	// The waits above would also pass if the kinds were found 30 s late, so the order is read from the log.
	log, err := os.ReadFile(filepath.Join(f.hub.Dir, "logs", "berth.log"))
	f.must(err)
	for _, start := range []string{"Starting resource quota controller", "controller=garbagecollector"} {
		before, _, found := strings.Cut(string(log), start)
		f.must(equal("the log has "+start, found, true), contains(before, "Adding GroupVersion metal.ironcore.dev"))
	}
}

func TestKubectlWorks(t *testing.T) {
	f := setUp(t, fullHub)
	var built version.Info
	f.must(json.Unmarshal([]byte(f.berth("version", "-o", "json").succeeded(t)), &built))
	f.must(equal("a real version", regexp.MustCompile(`^v1\.\d+\.\d+$`).MatchString(built.Kubernetes), true))
	// This kubectl was built without the flags that give it a version of its own, so only the server's is looked at.
	f.must(contains(f.command(harness.Kubectl(), "", "version").stdout, "Server Version: "+built.Kubernetes+"\n"))

	f.must(contains(f.kubectl("explain", "serverclaim.spec.serverSelector"), "The labels that the server must have"))
	f.server("a", "")
	f.kubectl("apply", "--server-side", "-f", writeFile(t, "claim.yaml", claimYAML("web", "")))
	f.kubectl("wait", "--for=condition=Ready", "--timeout=90s", "scl/web")
	f.must(contains(squeeze(f.kubectl("get", "scl")), "web "+f.id+"-a Bound"))
	f.kubectl("delete", "scl", "web")
}
