package workstatus

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/yaml"

	"berth.dev/berth/internal/controller/fleet/agent/workload"
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func newJob(t *testing.T, fields string) *unstructured.Unstructured {
	t.Helper()
	job := &unstructured.Unstructured{}
	content := "{apiVersion: batch/v1, kind: Job, metadata: {name: a, resourceVersion: '1'}, " + fields + "}"
	if err := yaml.Unmarshal([]byte(content), job); err != nil {
		t.Fatal(err)
	}
	return job
}

func newManifest(t *testing.T, spec string) *workload.Manifest {
	t.Helper()
	id := workload.ID{Group: "batch", Resource: "jobs", Name: "a"}
	return &workload.Manifest{Ref: workload.Ref{ResourceIdentifier: id}, Object: newJob(t, "spec: "+spec)}
}

func compute(generation int64, previous *workv1.ManifestWorkStatus, result *Result, passed time.Duration) *workv1.ManifestWorkStatus {
	return Compute(Snapshot{
		Work:     &workv1.ManifestWork{ObjectMeta: metav1.ObjectMeta{Generation: generation}},
		Previous: previous,
		Results:  []*Result{result},
		Now:      start.Add(passed),
	})
}

// trueConditions lists the types of the work's conditions that are True.
func trueConditions(status *workv1.ManifestWorkStatus) string {
	var types []string
	for _, condition := range status.Conditions {
		if condition.Status == metav1.ConditionTrue {
			types = append(types, condition.Type)
		}
	}
	return strings.Join(types, " ")
}

func TestWorkConditions(t *testing.T) {
	failure := errors.New("it fails")
	failed := metav1.Condition{Type: workv1.WorkDegraded, Status: metav1.ConditionTrue}
	doneByRule := metav1.Condition{Type: workv1.WorkProgressing, Status: metav1.ConditionFalse, Reason: workv1.ConditionRuleEvaluated}
	healthy := metav1.Condition{Type: "Healthy", Status: metav1.ConditionTrue, Reason: workv1.ConditionRuleEvaluated}
	existing := func(conditions ...metav1.Condition) Result {
		return Result{ResourceVersion: "1", Conditions: conditions}
	}
	for name, c := range map[string]struct {
		result Result
		lasted time.Duration
		want   string
	}{
		"ready":                          {existing(), 0, "Applied Available"},
		"missing":                        {Result{}, 0, "Applied Progressing"},
		"cleared away":                   {Result{Cleared: true}, 0, "Applied Available"},
		"failed":                         {existing(failed), 0, "Applied Available Progressing Degraded"},
		"failed, but done by a rule":     {existing(failed, doneByRule), 0, "Applied Available Degraded"},
		"a rule's own condition":         {existing(healthy), 0, "Applied Available Healthy"},
		"a long wait":                    {Result{Err: failure}, time.Hour, "Progressing"},
		"a transient failure":            {Result{Err: failure, Severity: SeverityTransient}, 10 * time.Second, "Progressing"},
		"a transient failure that lasts": {Result{Err: failure, Severity: SeverityTransient}, 11 * time.Second, "Progressing Degraded"},
		"a permanent failure":            {Result{Err: failure, Severity: SeverityPermanent}, 0, "Progressing Degraded"},
	} {
		c.result.Manifest = newManifest(t, "{}")
		first := compute(1, &workv1.ManifestWorkStatus{}, &c.result, 0)
		if got := trueConditions(compute(1, first, &c.result, c.lasted)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestNewGenerationIsATransition(t *testing.T) {
	result := &Result{Manifest: newManifest(t, "{}"), ResourceVersion: "1"}
	first := compute(1, &workv1.ManifestWorkStatus{}, result, 0)
	for generation, want := range map[int64]time.Duration{1: 0, 2: time.Minute} {
		applied := meta.FindStatusCondition(compute(generation, first, result, time.Minute).Conditions, workv1.WorkApplied)
		if got := applied.LastTransitionTime.Sub(start); got != want {
			t.Errorf("generation %d has its transition after %s", generation, got)
		}
	}
}

func TestWhichJobIsDone(t *testing.T) {
	ended := func(how string) string { return fmt.Sprintf("status: {conditions: [{type: %s, status: 'True'}]}", how) }
	for name, c := range map[string]struct {
		live      string
		isCurrent bool
		want      bool
	}{
		"running":                     {"spec: {}", true, false},
		"complete":                    {ended("Complete"), true, true},
		"complete with another spec":  {ended("Complete"), false, false},
		"failed, for a person to see": {ended("Failed"), true, false},
		"failed, and about to expire": {"spec: {ttlSecondsAfterFinished: 1}, " + ended("Failed"), true, true},
	} {
		manifest := newManifest(t, "{parallelism: 1}")
		status := &workv1.ManifestWorkStatus{}
		seen := &Result{Manifest: manifest}
		seen.Observe(t.Context(), status, newJob(t, c.live), c.isCurrent)
		status = compute(1, status, seen, 0)

		// A failed read must not change the answer.
		unread := &Result{Manifest: manifest, Unread: true}
		unread.Observe(t.Context(), status, nil, false)
		status = compute(1, status, unread, 0)
		if got := IsDone(status, manifest); got != c.want {
			t.Errorf("%s: done is %t", name, got)
		}
		if IsDone(status, newManifest(t, "{parallelism: 2}")) {
			t.Errorf("%s: an edited spec is done too", name)
		}
	}
}
