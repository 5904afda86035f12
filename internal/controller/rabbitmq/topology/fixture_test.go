package topology

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/rabbitmq/topologystatus"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/status"
)

const brokerID = "broker-1"

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

type option func(Object)

// newObject takes the fields of its spec as YAML.
func newObject(t *testing.T, k *kind, name, spec string, options ...option) Object {
	t.Helper()
	object := k.empty.DeepCopyObject().(Object)
	if err := yaml.UnmarshalStrict([]byte("spec: {"+spec+"}"), object); err != nil {
		t.Fatal(err)
	}
	object.SetNamespace("shop")
	object.SetName(name)
	object.SetUID(types.UID(name))
	object.SetGeneration(1)
	object.SetCreationTimestamp(metav1.NewTime(start))
	for _, apply := range options {
		apply(object)
	}
	return object
}

func deleted(object Object) { object.SetDeletionTimestamp(new(metav1.NewTime(start))) }

func older(object Object) { object.SetCreationTimestamp(metav1.NewTime(start.Add(-time.Hour))) }

func declaredAt(broker, path string) option {
	return func(object Object) {
		statusOf(object).Declared = rabbitmqv1.Declared{Broker: broker, Path: path, Generation: object.GetGeneration()}
	}
}

func withOutcome(outcome status.Outcome) option {
	return func(object Object) {
		topology := statusOf(object)
		topology.ObservedGeneration = object.GetGeneration()
		topologystatus.Record(status.ConditionsOf(object, &topology.Conditions), outcome)
	}
}

// newItem is for the kinds whose entity follows from the spec, and for shovels.
func newItem(t *testing.T, k *kind, spec string, options ...option) *item {
	t.Helper()
	it := &item{kind: k, object: newObject(t, k, "mine", spec, options...)}
	if shovel, isShovel := it.object.(*rabbitmqv1.Shovel); isShovel {
		it.desired = shovelOf(shovel.Spec)
	} else {
		it.desired, it.desiredErr = entityFromSpec(it.object)
	}
	return it
}

func newSecret(entries map[string]string) *corev1.Secret {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "login"}, Data: map[string][]byte{}}
	for key, value := range entries {
		secret.Data[key] = []byte(value)
	}
	return secret
}

func reasonOf(err error) string { return reconcile.OutcomeOf(err).Reason }
