package health

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/jsonpath"
	workv1 "open-cluster-management.io/api/work/v1"
)

const (
	feedbackCondition = "StatusFeedbackSynced"
	maxRawValue       = 1024
)

var wellKnownStatus = map[schema.GroupKind][]workv1.JsonPath{
	deploymentKind: {
		{Name: "ReadyReplicas", Path: ".status.readyReplicas"},
		{Name: "Replicas", Path: ".status.replicas"},
		{Name: "AvailableReplicas", Path: ".status.availableReplicas"},
	},
	daemonSetKind: {
		{Name: "NumberReady", Path: ".status.numberReady"},
		{Name: "DesiredNumberScheduled", Path: ".status.desiredNumberScheduled"},
		{Name: "NumberAvailable", Path: ".status.numberAvailable"},
	},
	jobKind: {
		{Name: "JobComplete", Path: `.status.conditions[?(@.type=="Complete")].status`},
		{Name: "JobSucceeded", Path: ".status.succeeded"},
	},
	podKind: {
		{Name: "PodReady", Path: `.status.conditions[?(@.type=="Ready")].status`},
		{Name: "PodPhase", Path: ".status.phase"},
	},
}

// Feedback returns the values that the object has, and the condition that says whether every rule worked.
func Feedback(object *unstructured.Unstructured, rules []workv1.FeedbackRule) ([]workv1.FeedbackValue, metav1.Condition) {
	var values []workv1.FeedbackValue
	var errs []error
	kind := object.GroupVersionKind()
	for _, rule := range rules {
		paths := rule.JsonPaths
		if rule.Type == workv1.WellKnownStatusType {
			paths = wellKnownStatus[kind.GroupKind()]
			if paths == nil {
				errs = append(errs, fmt.Errorf("a %s has no well-known status: use JSONPaths", kind.Kind))
			}
		}
		for _, path := range paths {
			value, err := valueAt(object, path.Path)
			switch {
			case path.Version != "" && path.Version != kind.Version:
				errs = append(errs, fmt.Errorf("%s is for the version %s, and the object has %s", path.Name, path.Version, kind.Version))
			case err != nil:
				errs = append(errs, fmt.Errorf("%s: %w", path.Name, err))
			case value.Type != "" && !slices.ContainsFunc(values, func(v workv1.FeedbackValue) bool { return v.Name == path.Name }):
				values = append(values, workv1.FeedbackValue{Name: path.Name, Value: value})
			}
		}
	}
	condition := metav1.Condition{Type: feedbackCondition, Status: metav1.ConditionTrue, Reason: feedbackCondition}
	if len(errs) > 0 {
		condition.Status = metav1.ConditionFalse
		condition.Reason = "StatusFeedbackSyncFailed"
		condition.Message = errors.Join(errs...).Error()
	} else if len(values) == 0 {
		condition.Reason = "NoStatusFeedbackSynced"
	}
	return values, condition
}

// valueAt returns the zero value if the object has none there.
func valueAt(object *unstructured.Unstructured, path string) (workv1.FieldValue, error) {
	finder := jsonpath.New("").AllowMissingKeys(true)
	if err := finder.Parse("{" + path + "}"); err != nil {
		return workv1.FieldValue{}, err
	}
	results, err := finder.FindResults(object.Object)
	if err != nil {
		return workv1.FieldValue{}, err
	}
	var found []any
	for _, result := range slices.Concat(results...) {
		if result.IsValid() && result.Interface() != nil {
			found = append(found, result.Interface())
		}
	}
	if len(found) == 0 {
		return workv1.FieldValue{}, nil
	}
	var whole any = found
	if len(found) == 1 {
		whole = found[0]
	}
	switch value := whole.(type) {
	case int64:
		return workv1.FieldValue{Type: workv1.Integer, Integer: &value}, nil
	case string:
		return workv1.FieldValue{Type: workv1.String, String: &value}, nil
	case bool:
		return workv1.FieldValue{Type: workv1.Boolean, Boolean: &value}, nil
	}
	raw, err := json.Marshal(whole)
	if len(raw) > maxRawValue {
		return workv1.FieldValue{}, fmt.Errorf("its JSON is over %d characters: pick a smaller part", maxRawValue)
	}
	return workv1.FieldValue{Type: workv1.JsonRaw, JsonRaw: new(string(raw))}, err
}
