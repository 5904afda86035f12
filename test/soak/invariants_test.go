package soak

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/runtime/status"
	"berth.dev/berth/test/harness"
)

// The invariants of delivery.
var (
	errCopyLost    = errors.New("a copy is lost")
	errHaltIgnored = errors.New("a halted template has spread")
	errKeptDeleted = errors.New("a kept object is deleted")
	errUnsettled   = errors.New("the fleet does not settle")
)

// event is something that a run must have seen, or else a check had nothing to check.
type event string

const (
	copyReplaced        event = "a ready copy was replaced"
	lastCopyKept        event = "a mistake left a set with copies and no cluster"
	lastCopyLetGo       event = "a last copy was removed on request"
	canaryDeselected    event = "a halted rollout lost its canary"
	siteMissed          event = "the hub missed a site"
	removedBesideOrphan event = "a removal was slow beside an orphan"
	removedBesideShared event = "a removal was slow beside a shared object"
)

var events = []event{copyReplaced, lastCopyKept, lastCopyLetGo, canaryDeselected, siteMissed, removedBesideOrphan, removedBesideShared}

const (
	namespacesKey = "/registry/namespaces/"
	configMapsKey = "/registry/configmaps/"
	reasonHalted  = "RolloutHalted"
)

// checkStores goes through every revision since its last call. The hub comes last, so that it has the causes of what the members did.
func (f *fleet) checkStores() {
	f.Helper()
	check := func(name string, s *store, note func(change) error) {
		f.Helper()
		changes, err := s.changes(f.Context())
		harness.Must(f, err)
		for _, c := range changes {
			if err := note(c); err != nil {
				f.Errorf("at revision %d of %s, %v", c.revision, name, err)
			}
		}
	}
	for _, s := range f.sites {
		check(s.name, s.store, func(c change) error { return f.noteOnSite(s, c) })
	}
	check("the hub", f.hubStore, f.noteOnHub)
	// The stores share no order. But only runCopies starts a copy, so none has started while they were read.
	for _, a := range f.apps {
		hasCopies := slices.ContainsFunc(slices.Collect(maps.Values(a.copies)), (*workload).isServing)
		if a.hadCopies && !hasCopies && !a.isLetGo {
			f.Errorf("%v: %s serves on no site", errCopyLost, a.name)
		}
		a.hadCopies = hasCopies
	}
}

func (f *fleet) noteOnSite(s *site, c change) error {
	if !strings.HasPrefix(c.key, namespacesKey) && !strings.HasPrefix(c.key, configMapsKey) {
		return nil
	}
	stored, _, err := scheme.Codecs.UniversalDeserializer().Decode(c.value, nil, nil)
	if err != nil {
		return fmt.Errorf("%s: %w", c.key, err)
	}
	switch object := stored.(type) {
	case *corev1.Namespace:
		s.hasNamespace[object.Name] = !c.isGone
		if a := f.app(object.Name); a != nil && a.retention != noRetention && object.DeletionTimestamp != nil {
			return fmt.Errorf("%w: the namespace %s", errKeptDeleted, a.name)
		}
	case *corev1.ConfigMap:
		object.ResourceVersion = strconv.FormatInt(c.revision, 10)
		return f.noteConfigMap(s, object, c.isGone)
	}
	return nil
}

func (f *fleet) noteConfigMap(s *site, configMap *corev1.ConfigMap, isGone bool) error {
	delayed := &workload{configMap, time.Now().Add(between(f.delays, 0, 1500*time.Millisecond))}
	if a := f.app(configMap.Name); a != nil {
		a.copies[s.name] = delayed
		if isGone {
			delete(a.copies, s.name)
		}
		return nil
	}
	switch a := f.app(configMap.Namespace); {
	case a == nil:
	case isGone && a.retains(configMap.Name):
		return fmt.Errorf("%w: the ConfigMap %s/%s", errKeptDeleted, a.name, configMap.Name)
	case configMap.DeletionTimestamp == nil:
	case !isGone:
		s.stopping[a.name] = delayed
	default:
		delete(s.stopping, a.name)
		switch a.retention {
		case orphaningRule:
			f.seen[removedBesideOrphan]++
		case sharingWork:
			f.seen[removedBesideShared]++
		}
	}
	return nil
}

func (f *fleet) noteOnHub(c change) error {
	const work = "/registry/work.open-cluster-management.io/"
	switch {
	case strings.HasPrefix(c.key, work+"manifestworks/"):
		return decoded(c, f.noteWork)
	case strings.HasPrefix(c.key, work+"manifestworkreplicasets/"):
		return decoded(c, f.noteSet)
	case strings.HasPrefix(c.key, "/registry/cluster.open-cluster-management.io/managedclusters/"):
		return decoded(c, func(cluster *clusterv1.ManagedCluster, _ bool) error {
			f.site(cluster.Name).cluster = cluster
			return nil
		})
	}
	return nil
}

func versionOf(spec *workv1.ManifestWorkSpec) string {
	for _, manifest := range spec.Workload.Manifests {
		var configMap corev1.ConfigMap
		if json.Unmarshal(manifest.Raw, &configMap) == nil && configMap.Data["version"] != "" {
			return configMap.Data["version"]
		}
	}
	return ""
}

// haltOf returns nil unless the set says that its present template is halted.
func haltOf(set *workv1alpha1.ManifestWorkReplicaSet) *metav1.Condition {
	stalled := status.ConditionsOf(set, &set.Status.Conditions).Current(api.ConditionStalled)
	if stalled == nil || stalled.Reason != reasonHalted {
		return nil
	}
	return stalled
}

// noteSet follows only the halts of bad versions, since no cluster recovers from those.
func (f *fleet) noteSet(set *workv1alpha1.ManifestWorkReplicaSet, isGone bool) error {
	a := f.app(set.Name)
	before := a.set
	a.set = set
	if isGone {
		a.set = nil
		return nil
	}
	switch version := versionOf(&set.Spec.ManifestWorkTemplate); {
	case before != nil && before.Annotations[api.ResumeAnnotation] != set.Annotations[api.ResumeAnnotation]:
		a.halted, a.isResuming = "", true
	case haltOf(set) == nil:
		a.isResuming = false
	case isBad(version) && !a.isResuming:
		a.halted = version
	}
	return nil
}

func (f *fleet) noteWork(work *workv1.ManifestWork, isGone bool) error {
	_, setName, _ := strings.Cut(work.Labels[workv1alpha1.ManifestWorkReplicaSetControllerNameLabelKey], ".")
	a, s := f.app(setName), f.site(work.Namespace)
	if a == nil {
		s.neighbours[work.Name] = work
		return nil
	}
	before := a.works[s.name]
	a.works[s.name] = work
	if isGone {
		delete(a.works, s.name)
	}
	if isGone || work.DeletionTimestamp != nil {
		if before == nil || before.DeletionTimestamp != nil {
			return nil
		}
		return f.checkRemoval(a, s)
	}
	if meta.IsStatusConditionFalse(work.Status.Conditions, workv1.WorkProgressing) {
		a.hadReady.Insert(s.name)
	}
	if version := versionOf(&work.Spec); version == a.halted && (before == nil || versionOf(&before.Spec) != version) {
		return fmt.Errorf("%w: %s has sent %s to %s", errHaltIgnored, a.name, version, s.name)
	}
	return nil
}

// checkRemoval is for the revision at which the hub deletes a work.
func (f *fleet) checkRemoval(a *app, s *site) error {
	f.note("%s is removed from %s", a.name, s.name)
	wasReady := a.hadReady.Has(s.name)
	a.hadReady.Delete(s.name)
	isLast := wasReady && len(a.hadReady) == 0
	switch {
	case isLast && (a.isAsked || s.isForced):
		a.isLetGo = true
		f.seen[lastCopyLetGo]++
	case isLast:
		return fmt.Errorf("%w: nobody asked to remove the last ready copy of %s, on %s", errCopyLost, a.name, s.name)
	case !a.isAsked && !a.mayLeave.Has(s.name):
		return fmt.Errorf("%w: no move or drain took %s away from %s", errCopyLost, a.name, s.name)
	case wasReady:
		f.seen[copyReplaced]++
	}
	return nil
}
