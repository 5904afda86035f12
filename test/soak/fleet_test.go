package soak

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/test/harness"
)

var siteNames = []string{"oslo", "paris", "rome"}

// fleet is a hub, three members with their agents, and the applications that it delivers to them.
type fleet struct {
	*processes

	hub      *harness.Hub
	hubStore *store
	sites    []*site
	apps     []*app
	// random decides the scripts. The delays are drawn in the order of events, and so have a source of their own.
	random, delays *rand.Rand
	began          time.Time
	seen           map[event]int
}

// site is a member, as its own store and the hub's last showed it.
type site struct {
	name   string
	server *harness.Hub
	store  *store
	link   *harness.Link

	cluster *clusterv1.ManagedCluster
	// neighbours are its works that no set has made.
	neighbours   map[string]*workv1.ManifestWork
	hasNamespace map[string]bool
	// stopping has, by namespace, the slow object while it is being deleted.
	stopping map[string]*workload
	// isForced lasts from a forced drain until the fleet has settled.
	isForced bool
}

func (s *site) agent() string { return agent + " of " + s.name }

// workload is a ConfigMap that stands in for pods on one site.
type workload struct {
	*corev1.ConfigMap

	// due is when it starts or, if it is being deleted, when it has stopped.
	due time.Time
}

// isServing stays true during an update, also a bad one, as the old pods of a Deployment go on serving.
func (c *workload) isServing() bool {
	return c.DeletionTimestamp == nil && c.Annotations[startedAnnotation] != ""
}

func newFleet(t *testing.T) *fleet {
	t.Helper()
	f := &fleet{
		processes: newProcesses(t), began: time.Now(), seen: map[event]int{},
		random: rand.New(rand.NewPCG(chosenSeed(), 1)), delays: rand.New(rand.NewPCG(chosenSeed(), 2)),
	}
	address := harness.FreeDNSAddress(t)
	f.lines[hub] = append([]string{harness.Berth()}, harness.UpArgs(f.hubDir, "--listen", address)...)
	f.start(hub)
	f.awaitStart(hub)
	f.startSites(address)
	f.note("the hub and the sites are up")
	var err error
	f.hub, err = harness.Connect(f.hubDir)
	harness.Must(f, err)
	f.hubStore = followStore(t, f.hubDir)
	for _, s := range f.sites {
		harness.RunBerth(f, "join", "--kubeconfig", s.server.Kubeconfig(), "--hub", f.hub.Kubeconfig(), "--hub-url", "https://"+s.link.Address,
			"--name", s.name, "--label", "site="+s.name, "--lease=1s").Succeeded(f)
		f.lines[s.agent()] = []string{harness.Berth(), "agent", "--kubeconfig", s.server.Kubeconfig()}
		f.start(s.agent())
	}
	for _, s := range f.sites {
		harness.RunBerth(f, "accept", s.name, "--kubeconfig", f.hub.Kubeconfig(), "--timeout=1m").Succeeded(f)
	}
	return f
}

func (f *fleet) startSites(hubAddress string) {
	f.Helper()
	var starts sync.WaitGroup
	errs := make([]error, len(siteNames))
	for i, name := range siteNames {
		s := &site{
			name: name, link: harness.NewLink(f, hubAddress),
			hasNamespace: map[string]bool{}, neighbours: map[string]*workv1.ManifestWork{}, stopping: map[string]*workload{},
		}
		f.sites = append(f.sites, s)
		dir := f.TempDir()
		f.Cleanup(func() {
			if s.server != nil {
				s.server.Stop(syscall.SIGKILL)
			}
		})
		starts.Go(func() { s.server, errs[i] = harness.Up(dir, "--controllers=none") })
	}
	starts.Wait()
	harness.Must(f, errs...)
	for _, s := range f.sites {
		s.store = followStore(f, s.server.Dir)
	}
}

// populate puts each application on every site, and then the other works that use their namespaces.
func (f *fleet) populate() {
	f.Helper()
	f.note("the sites have joined")
	for i := range retentions {
		a := newApp(i)
		f.apps = append(f.apps, a)
		f.hub.MustApply(f, a.namespaceYAML(), a.bindingYAML(), a.placementYAML(), a.setYAML())
	}
	f.settle()
	for _, a := range f.apps {
		for _, s := range f.sites {
			if a.retention == sharingWork || a.retention == guestWork {
				f.hub.MustApply(f, a.neighbourYAML(s.name))
			}
		}
	}
	f.settle()
}

func (f *fleet) note(format string, args ...any) {
	f.Helper()
	f.Logf("%5.1fs %s", time.Since(f.began).Seconds(), fmt.Sprintf(format, args...))
}

// site and app return nil for any other name.
func (f *fleet) site(name string) *site {
	if at := slices.Index(siteNames, name); at >= 0 {
		return f.sites[at]
	}
	return nil
}

func (f *fleet) app(name string) *app {
	if at := slices.IndexFunc(f.apps, func(a *app) bool { return a.name == name }); at >= 0 {
		return f.apps[at]
	}
	return nil
}

// command runs berth against the hub.
func (f *fleet) command(args ...string) error {
	f.Helper()
	f.note("berth %s", strings.Join(args, " "))
	p := harness.MustStart(f, harness.Berth(), append(args, "--kubeconfig", f.hub.Kubeconfig())...)
	if p.Wait() != 0 {
		return fmt.Errorf("berth %s: %s%s", strings.Join(args, " "), &p.Stdout, &p.Stderr)
	}
	return nil
}

// runCopies stands in for the members' kubelets: a good version starts after a while, and a deleted object is slow to go.
func (f *fleet) runCopies() {
	f.Helper()
	for _, s := range f.sites {
		for _, a := range f.apps {
			if c := a.copies[s.name]; c != nil && time.Now().After(c.due) {
				if version := c.Data["version"]; !isBad(version) && c.Annotations[startedAnnotation] != version {
					f.patch(s, c.ConfigMap, func(next *corev1.ConfigMap) { next.Annotations[startedAnnotation] = version })
				}
			}
			if c := s.stopping[a.name]; c != nil && time.Now().After(c.due) {
				f.patch(s, c.ConfigMap, func(next *corev1.ConfigMap) { next.Finalizers = nil })
			}
		}
	}
}

// patch does nothing if the ConfigMap has changed, which the store is then about to show.
func (f *fleet) patch(s *site, configMap *corev1.ConfigMap, edit func(*corev1.ConfigMap)) {
	f.Helper()
	next := configMap.DeepCopy()
	edit(next)
	err := s.server.Client.Patch(f.Context(), next, client.MergeFromWithOptions(configMap, client.MergeFromWithOptimisticLock{}))
	if !apierrors.IsConflict(err) {
		harness.Must(f, client.IgnoreNotFound(err))
	}
}
