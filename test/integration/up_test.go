package integration

import (
	"bytes"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/test/harness"
)

var spaces = regexp.MustCompile(` +`)

func squeeze(table string) string { return spaces.ReplaceAllString(table, " ") }

func quickstart() string { return filepath.Join(harness.Root(), "examples", "quickstart") }

func TestQuickstartSettlesAndRepeats(t *testing.T) {
	t.Parallel()
	// The path is too long for a socket, and needs quoting in a shell.
	dir := filepath.Join(t.TempDir(), "a data directory", strings.Repeat("deep", 30))
	var tables []string
	for range 2 {
		output := squeeze(harness.RunBerth(t, harness.UpArgs(dir, "-f", quickstart(), "--once")...).Succeeded(t))
		harness.Must(t, harness.Contains(output,
			"shop/web Bound rack-a1 Ready",
			"shop/database Bound rack-a2 Ready",
			"Unbound - Waiting 1 match: 1 reserved",
			"shop/web frankfurt, paris Ready",
			"shop.cloud.example.com 198.51.100.10, 198.51.100.11 Ready",
			"shop/orders orders-default-user Waiting",
			"shop/catalogue async 1 Waiting",
			"export KUBECONFIG='"+dir+"/kubeconfig'",
		))
		tables = append(tables, output[strings.Index(output, "\nServers\n"):strings.Index(output, "\nThe state is kept")])
	}
	harness.Must(t, harness.Equal("the tables after a restart", tables[1], tables[0]))
}

func TestQuickstartEndsWithADigLineThatAnswers(t *testing.T) {
	t.Parallel()
	hub := harness.MustUp(t, harness.DataDir(t), "-f", quickstart())
	harness.Must(t, hub.AwaitOutput("+short"))
	line := regexp.MustCompile(`dig @(\S+) -p (\d+) \+short (\S+)\n$`).FindStringSubmatch(hub.Stdout.String())
	if line == nil {
		t.Fatal(&hub.Stdout)
	}
	harness.Must(t, harness.Equal("answer", harness.Lookup(line[1]+":"+line[2], line[3], dns.TypeA), "198.51.100.10 198.51.100.11"))
}

func TestOnceFailsForAnObjectThatNeedsAnEdit(t *testing.T) {
	t.Parallel()
	path := harness.WriteFile(t, "placement.yaml", placementYAML("tolerations: [{key: a, operator: Exists, value: b}]"))
	dir := harness.DataDir(t)
	result := harness.RunBerth(t, harness.UpArgs(dir, "-f", path, "--once")...)
	harness.Must(t,
		harness.Equal("status", result.Status, 1),
		harness.Contains(result.Stdout, "Failed", "takes no value"),
		harness.Contains(result.Stderr, "1 Failed"),
	)
}

func TestOnceCountsAControllerThatIsOffAsAStatedWait(t *testing.T) {
	t.Parallel()
	output := harness.RunBerth(t, harness.UpArgs(harness.DataDir(t),
		"-f", quickstart(), "--once", "--controllers=metal,binding")...).Succeeded(t)
	harness.Must(t, harness.Contains(squeeze(output), "controllers metal, binding",
		"shop/web Bound rack-a1 Ready", "shop/web - Waiting --controllers leaves out placement"))
}

func TestStateSurvivesAKill(t *testing.T) {
	f := setUp(t, firstStart(t))
	const password = "an-unmistakable-password"
	f.create(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: "s"},
		StringData: map[string]string{"password": password},
	})
	f.create(&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: "c"},
		Data:       map[string]string{"text": "unmistakable-plain-text"},
	})
	f.server("a", "")
	f.claim("web", "")
	f.awaitBound("web", "a")
	f.Hub.Stop(syscall.SIGKILL)

	stored := readTree(t, f.Hub.Dir)
	f.Must(harness.Equal("plain text is found on disk", bytes.Contains(stored, []byte("unmistakable-plain-text")), true),
		harness.Equal("the password is found on disk", bytes.Contains(stored, []byte(password)), false))

	f.Hub = harness.MustUp(t, f.Hub.Dir)
	f.Must(harness.Equal("password", string(harness.Find[corev1.Secret](f, "s").Data["password"]), password))
	f.awaitBound("web", "a")

	// A watch that stays open must not hold up the stop, which would end in status 1.
	watch, err := f.Hub.Client.Watch(f.Context(), &metalv1.ServerList{})
	f.Must(err)
	defer watch.Stop()
	f.Must(harness.Equal("status after Ctrl-C", f.Hub.Stop(syscall.SIGINT), 0), harness.Equal("standard error", f.Hub.Stderr.String(), ""))
	f.Berth("status", "--data-dir", f.Hub.Dir).Refused(t, "berth up is not running")
}

func readTree(t *testing.T, dir string) (all []byte) {
	t.Helper()
	harness.Must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		all = append(all, bytes.TrimRight(content, "\x00")...)
		return err
	}))
	return all
}

func TestKillsDuringTheFirstStartDoNoHarm(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	logHas := func(text string) func() bool {
		return func() bool {
			log, _ := os.ReadFile(filepath.Join(dir, "logs", "berth.log"))
			return bytes.Contains(log, []byte(text))
		}
	}
	// The write-ahead log exists for a moment before etcd has recorded its own membership in it.
	early := harness.MustStart(t, harness.Berth(), harness.UpArgs(dir)...)
	for _, err := os.Stat(dir + "/etcd/member/wal"); err != nil && !early.Ended(); {
		_, err = os.Stat(dir + "/etcd/member/wal")
	}
	early.Stop(syscall.SIGKILL)
	for _, moment := range []string{"Serving securely", "Adding GroupVersion cluster.open-cluster-management.io"} {
		p := harness.MustStart(t, harness.Berth(), harness.UpArgs(dir)...)
		harness.Must(t, p.Await("its log says "+moment, logHas(moment)))
		p.Stop(syscall.SIGKILL)
	}
	hub := harness.MustUp(t, dir)
	var definitions apiextensionsv1.CustomResourceDefinitionList
	harness.Must(t, hub.Client.List(t.Context(), &definitions), hub.Client.List(t.Context(), &metalv1.ServerList{}, client.Limit(1)))
	for _, definition := range definitions.Items {
		harness.Must(t, harness.Equal(definition.Name+" is established", apihelpers.IsCRDConditionTrue(&definition, apiextensionsv1.Established),
			true))
	}
}

func TestCtrlCDuringStartIsClean(t *testing.T) {
	dir := t.TempDir()
	p := harness.MustStart(t, harness.Berth(), harness.UpArgs(dir)...)
	harness.Must(t, p.Await("it serves", func() bool {
		log, _ := os.ReadFile(filepath.Join(dir, "logs", "berth.log"))
		return bytes.Contains(log, []byte("Serving securely"))
	}))
	harness.Must(t, harness.Equal("status", p.Stop(syscall.SIGINT), 0), harness.Equal("standard error", p.Stderr.String(), ""))
}

func TestUpRefusesInOneLine(t *testing.T) {
	f := setUp(t, fullHub)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	f.Must(err)
	defer taken.Close()
	withFile := func(name, content string) string { return filepath.Dir(harness.WriteFile(t, name, content)) }
	lostKeys := withFile("format", "1\n")
	f.Must(os.Mkdir(filepath.Join(lostKeys, "etcd"), 0o700))

	for name, c := range map[string]struct {
		dir  string
		args []string
		want []string
	}{
		"a directory in use": {f.Hub.Dir, nil, []string{f.Hub.Dir, "already running"}},
		"an unwritable directory": {
			filepath.Join(harness.WriteFile(t, "file", ""), "data"),
			nil,
			[]string{"cannot write to data directory", "--data-dir"},
		},
		"a newer format":            {withFile("format", "3\n"), nil, []string{"format 3", "newer berth"}},
		"someone else's kubeconfig": {withFile("kubeconfig", "mine"), nil, []string{"not a berth data directory"}},
		"a store without its keys":  {lostKeys, nil, []string{"cannot use the keys", "restore"}},
		"a taken port": {
			t.TempDir(),
			[]string{"--listen", taken.Addr().String()},
			[]string{taken.Addr().String(), "already in use", "--listen"},
		},
		"a taken DNS port":      {t.TempDir(), []string{"--dns-listen", taken.Addr().String()}, []string{"already in use", "--dns-listen"}},
		"a peer with no tag":    {t.TempDir(), []string{"--dns-peer", "127.0.0.1:1"}, []string{"--dns-peer", "TAG=ADDR"}},
		"a port alone":          {t.TempDir(), []string{"--listen", "7443"}, []string{"HOST:PORT"}},
		"an unknown controller": {t.TempDir(), []string{"--controllers", "metl"}, []string{`"metl"`, "metal"}},
		"a missing file":        {t.TempDir(), []string{"-f", "nowhere.yaml"}, []string{"nowhere.yaml", "no such file"}},
		"a path without -f":     {t.TempDir(), []string{"site.yaml"}, []string{"put -f"}},
	} {
		t.Run(name, func(t *testing.T) { harness.RunBerth(t, harness.UpArgs(c.dir, c.args...)...).Refused(t, c.want...) })
	}
	// The refused second start left the first one's kubeconfig alone.
	f.Berth("status").Succeeded(t)
}
