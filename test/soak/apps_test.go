package soak

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"

	"berth.dev/berth/api"
)

const (
	startedAnnotation = "soak.berth.dev/started"
	slowFinalizer     = "soak.berth.dev/slow"

	// The ConfigMaps in an application's namespace: one with a finalizer, one that may be kept, and one that only another work lists.
	slowName  = "slow"
	keptName  = "kept"
	guestName = "guest"
	// keptData is empty, since the API server drops an empty map, and two works that both give one still agree.
	keptData = ""
)

// retention is what keeps objects in an application's namespace when its work goes, or drops that.
type retention int

const (
	noRetention retention = iota
	orphaningRule
	// sharingWork lists one of the application's objects too, and guestWork has only one of its own there.
	sharingWork
	guestWork
)

// retentions has one for each application.
var retentions = []retention{noRetention, orphaningRule, sharingWork, guestWork, orphaningRule, sharingWork}

// choice is what a Placement asks for. It takes count of the sites, or all of them if that is nil.
type choice struct {
	sites []string
	count *int
}

func (c choice) String() string {
	if c.count == nil {
		return fmt.Sprint(c.sites)
	}
	return fmt.Sprint(*c.count, " of ", c.sites)
}

// app is a set with its Placement. Both have its name, and so have their namespace, its copies and the namespace that its works own.
type app struct {
	name      string
	retention retention

	// These are what was last written.
	choice        choice
	placementName string
	edits         int
	version       string

	// These last until the fleet has settled. isAsked says that all copies may go, and isLetGo that the last one rightly has.
	isAsked, isLetGo bool
	// mayLeave has the sites that a move or a drain may have deselected.
	mayLeave sets.Set[string]

	// These are what the stores last showed. The maps are by site.
	set       *workv1alpha1.ManifestWorkReplicaSet
	works     map[string]*workv1.ManifestWork
	copies    map[string]*workload
	hadReady  sets.Set[string]
	hadCopies bool
	// halted is the bad version that the set has halted. isResuming lasts from a resume until the set no longer says so.
	halted     string
	isResuming bool
}

func newApp(index int) *app {
	name := fmt.Sprint("app-", index)
	a := &app{
		name: name, retention: retentions[index], choice: choice{sites: siteNames}, placementName: name,
		mayLeave: sets.New[string](), hadReady: sets.New[string](), works: map[string]*workv1.ManifestWork{}, copies: map[string]*workload{},
	}
	a.nextVersion(good)
	return a
}

// noteChoice adds to mayLeave. A site that the Placement names, with no number to pick, must keep its copy through any absence.
func (a *app) noteChoice() {
	for _, name := range siteNames {
		if a.choice.count != nil || !slices.Contains(a.choice.sites, name) {
			a.mayLeave.Insert(name)
		}
	}
}

// describe is for the message of a failure.
func (a *app) describe() string {
	text := fmt.Sprint("it has works on ", slices.Sorted(maps.Keys(a.works)))
	if a.set == nil {
		return text
	}
	if ready := meta.FindStatusCondition(a.set.Status.Conditions, api.ConditionReady); ready != nil {
		text += fmt.Sprintf(", and says %s: %s", ready.Reason, ready.Message)
	}
	return text
}

// quality begins the name of a version.
type quality string

const (
	good quality = "good"
	// degraded is applied and then fails, and invalid has a manifest that the member refuses.
	degraded quality = "degraded"
	invalid  quality = "invalid"
)

func (a *app) nextVersion(q quality) {
	a.edits++
	a.version = fmt.Sprint(q, "-", a.edits)
}

func isBad(version string) bool { return !strings.HasPrefix(version, string(good)) }

func (a *app) namespaceYAML() string {
	return fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", a.name)
}

func (a *app) bindingYAML() string {
	return fmt.Sprintf(`{apiVersion: cluster.open-cluster-management.io/v1beta2, kind: ManagedClusterSetBinding,
  metadata: {name: global, namespace: %s}, spec: {clusterSet: global}}`, a.name)
}

func (a *app) placementYAML() string {
	count := ""
	if a.choice.count != nil {
		count = fmt.Sprint("numberOfClusters: ", *a.choice.count)
	}
	return fmt.Sprintf(`{apiVersion: cluster.open-cluster-management.io/v1beta1, kind: Placement, metadata: {name: %s, namespace: %[1]s},
  spec: {predicates: [{requiredClusterSelector: {labelSelector: {matchExpressions: [{key: site, operator: In, values: [%s]}]}}}], %s}}`,
		a.name, strings.Join(a.choice.sites, ", "), count)
}

func configMapYAML(namespace, name, data string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: %s}, data: {%s}}", name, namespace, data)
}

func (a *app) setYAML() string {
	manifests := []string{configMapYAML(defaultNamespace, a.name, "version: "+a.version)}
	// Every other version drops the namespace, which is then pruned. With nothing retained it would still be terminating for the next.
	if a.edits%2 == 1 || a.retention == noRetention {
		slow := fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: %s, finalizers: [%s]}}",
			slowName, a.name, slowFinalizer)
		manifests = append(manifests, a.namespaceYAML(), slow, configMapYAML(a.name, keptName, keptData))
	}
	if strings.HasPrefix(a.version, string(invalid)) {
		manifests = append(manifests, configMapYAML(defaultNamespace, a.name+"-refused", `"not a key": x`))
	}
	deleteOption := ""
	if a.retention == orphaningRule {
		deleteOption = fmt.Sprintf(`deleteOption: {propagationPolicy: SelectivelyOrphan,
  selectivelyOrphans: {orphaningRules: [{group: "", resource: configmaps, namespace: %s, name: %s}]}}`, a.name, keptName)
	}
	rules := fmt.Sprintf(`{resourceIdentifier: {resource: configmaps, namespace: %s, name: %s}, conditionRules: [
  {condition: Progressing, type: CEL,
    celExpressions: ["!('%s' in object.metadata.annotations) || object.metadata.annotations['%[3]s'] != object.data.version"]},
  {condition: Degraded, type: CEL, celExpressions: ["object.data.version.startsWith('%s')"]}]}`,
		defaultNamespace, a.name, startedAnnotation, degraded)
	return fmt.Sprintf(`{apiVersion: work.open-cluster-management.io/v1alpha1, kind: ManifestWorkReplicaSet,
  metadata: {name: %s, namespace: %[1]s},
  spec: {placementRefs: [{name: %s, rolloutStrategy: {type: Progressive, progressive: {maxConcurrency: 1}}}],
    manifestWorkTemplate: {workload: {manifests: [%s]}, manifestConfigs: [%s], %s}}}`,
		a.name, a.placementName, strings.Join(manifests, ", "), rules, deleteOption)
}

// neighbourYAML is the other work in the application's namespace.
func (a *app) neighbourYAML(site string) string {
	name := keptName
	if a.retention == guestWork {
		name = guestName
	}
	return fmt.Sprintf(`{apiVersion: work.open-cluster-management.io/v1, kind: ManifestWork, metadata: {name: beside-%s, namespace: %s},
  spec: {workload: {manifests: [%s]}}}`, a.name, site, configMapYAML(a.name, name, keptData))
}

// retains reports whether that ConfigMap in its namespace must never be deleted.
func (a *app) retains(name string) bool {
	return name == guestName || name == keptName && (a.retention == orphaningRule || a.retention == sharingWork)
}
