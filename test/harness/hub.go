package harness

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	watchtools "k8s.io/client-go/tools/watch"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"berth.dev/berth/internal/manifest"
	"berth.dev/berth/internal/runtime/kube"
)

func init() {
	quiet := logr.FromSlogHandler(slog.NewTextHandler(io.Discard, nil))
	ctrllog.SetLogger(quiet)
	klog.SetLogger(quiet)
}

// FreePorts makes berth up and berth run take any free ports for what they serve beside the API.
var FreePorts = []string{"--web-listen=127.0.0.1:0", "--dns-listen=127.0.0.1:0"}

// Hub is a running berth up, or with no process another API server.
type Hub struct {
	*Process

	// Controllers is the process that runs them, which is the hub's own unless a test starts another.
	Controllers *Process
	Dir         string
	Config      *rest.Config
	Client      client.WithWatch
}

// UpArgs is the command line of a berth up on free ports. The arguments come last, and win.
func UpArgs(dir string, args ...string) []string {
	return slices.Concat([]string{"up", "--data-dir", dir, "--listen=127.0.0.1:0"}, FreePorts, args)
}

// Up starts berth in the data directory, and returns when it is ready.
func Up(dir string, args ...string) (*Hub, error) { return upThrough(nil, dir, args) }

// starting has a turn for each processor. A start takes all of one, and more at once would only make each of them late.
var starting = make(chan struct{}, runtime.GOMAXPROCS(0))

func upThrough(wrapper []string, dir string, args []string) (*Hub, error) {
	starting <- struct{}{}
	defer func() { <-starting }()
	line := slices.Concat(wrapper, []string{Berth()}, UpArgs(dir, args...))
	process, err := Start(Command(dir, line[0], line[1:]...))
	if err != nil {
		return nil, err
	}
	h := &Hub{Process: process, Controllers: process, Dir: dir}
	err = h.AwaitOutput("berth is up")
	if err == nil {
		err = h.connect()
	}
	if err != nil {
		h.Stop(syscall.SIGKILL)
		return nil, err
	}
	return h, nil
}

func (h *Hub) connect() (err error) {
	h.Config, err = clientcmd.BuildConfigFromFlags("", h.Kubeconfig())
	if err != nil {
		return err
	}
	h.Config.Proxy = kube.NoProxy
	h.Client, err = client.NewWithWatch(kube.Configure(h.Config), client.Options{Scheme: kube.Scheme, FieldOwner: "test"})
	return err
}

// Connect returns the API server of a folder's kubeconfig.
func Connect(dir string) (*Hub, error) {
	h := &Hub{Dir: dir}
	return h, h.connect()
}

// Kubeconfig is the path of the kubeconfig in the folder, which for a data directory is the administrator's.
func (h *Hub) Kubeconfig() string { return filepath.Join(h.Dir, "kubeconfig") }

// MustUp is Up for one test, which ends the process when it is over.
func MustUp(t testing.TB, dir string, args ...string) *Hub {
	t.Helper()
	return MustUpThrough(t, nil, dir, args...)
}

// MustUpThrough starts berth through a program that turns into it, such as env or nsenter.
func MustUpThrough(t testing.TB, wrapper []string, dir string, args ...string) *Hub {
	t.Helper()
	h, err := upThrough(wrapper, dir, args)
	Must(t, err)
	t.Cleanup(func() { h.Stop(syscall.SIGKILL) })
	return h
}

// MustStart runs a program until the test is over.
func MustStart(t testing.TB, program string, args ...string) *Process {
	t.Helper()
	p, err := Start(Command(t.TempDir(), program, args...))
	Must(t, err)
	t.Cleanup(func() { p.Stop(syscall.SIGKILL) })
	return p
}

// Run starts berth run against the hub, until the test is over.
func (h *Hub) Run(t testing.TB, args ...string) *Process {
	t.Helper()
	return MustStart(t, Berth(), slices.Concat([]string{"run", "--kubeconfig", h.Kubeconfig()}, FreePorts, args)...)
}

// AsInstalled returns a kubeconfig with just the permissions that berth install gives those controllers.
func (h *Hub) AsInstalled(controllers string) (kubeconfig string, _ error) {
	install, err := Start(Command(h.Dir, Berth(), "install", "--kubeconfig", h.Kubeconfig(), "--controllers", controllers, "--timeout=0"))
	if err != nil {
		return "", err
	} else if install.Wait() != 0 {
		return "", errors.New(install.Stderr.String())
	}
	config, err := clientcmd.LoadFromFile(h.Kubeconfig())
	if err != nil {
		return "", err
	}
	for _, user := range config.AuthInfos {
		user.Impersonate = "system:serviceaccount:berth-system:berth"
	}
	kubeconfig = filepath.Join(h.Dir, "installed.kubeconfig")
	return kubeconfig, clientcmd.WriteToFile(*config, kubeconfig)
}

// Apply applies YAML, and the status in it. It returns the objects that it wrote, also when it fails.
func (h *Hub) Apply(ctx context.Context, namespace, text string, options ...client.PatchOption) (applied []client.Object, _ error) {
	documents, err := manifest.Parse("test", []byte(text))
	if err != nil {
		return nil, err
	}
	for _, document := range documents {
		object := document.Unstructured
		if namespaced, _ := h.Client.IsObjectNamespaced(object); namespaced && object.GetNamespace() == "" {
			object.SetNamespace(namespace)
		}
		body, err := object.MarshalJSON()
		if err != nil {
			return applied, err
		}
		patch, hasStatus := client.RawPatch(types.ApplyPatchType, body), object.Object["status"] != nil
		if err := h.Client.Patch(ctx, object, patch, append(options, client.ForceOwnership, client.FieldValidation("Strict"))...); err != nil {
			return applied, err
		}
		applied = append(applied, object.DeepCopy())
		if hasStatus {
			if err := h.Client.Status().Patch(ctx, object, patch, client.ForceOwnership); err != nil {
				return applied, err
			}
		}
	}
	return applied, nil
}

// MustApply is Apply in the namespace default.
func (h *Hub) MustApply(t testing.TB, documents ...string) {
	t.Helper()
	_, err := h.Apply(t.Context(), metav1.NamespaceDefault, strings.Join(documents, "\n---\n"))
	Must(t, err)
}

// Watch streams every change since the list was read, and resumes if the server drops a slow watcher.
func (h *Hub) Watch(t testing.TB, list client.ObjectList, options ...client.ListOption) watch.Interface {
	t.Helper()
	stream, err := watchtools.NewRetryWatcherWithContext(t.Context(), list.GetResourceVersion(), &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, raw metav1.ListOptions) (watch.Interface, error) {
			return h.Client.Watch(ctx, list, append(options, &client.ListOptions{Raw: &raw})...)
		},
	})
	Must(t, err)
	return stream
}

// Must ends the test if any of the errors is set.
func Must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// Eventually fails the test with check's last error, unless it returns nil within Timeout.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	EventuallyWithin(t, Timeout, check)
}

// EventuallyWithin is for what takes long on any machine, such as rolling out pods.
func EventuallyWithin(t testing.TB, timeout time.Duration, check func() error) {
	t.Helper()
	deadline := time.Now().Add(timeout)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, timeout/300) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(pause)
	}
}
