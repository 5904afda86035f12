package specs

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"berth.dev/berth/api"
	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/runtime/digest"
	"berth.dev/berth/internal/runtime/statefulset"
)

// digestSize, in bytes, is part of the stored format of a statefulset.Record.
const digestSize = 6

// Record describes the pods that StatefulSet builds.
func (b Broker) Record(userConfSecret string) (statefulset.Record, error) {
	set, err := b.StatefulSet(userConfSecret, nil, time.Time{})
	if err != nil {
		return statefulset.Record{}, err
	}
	record := statefulset.Record{
		Generation: b.Generation,
		Spec:       digest.Of(b.podFields(), digestSize),
		Request:    b.Annotations[api.UpdateAnnotation],
		Pods:       digest.Of(set.Spec.Template, digestSize),
		Image:      ImageOf(set.Spec.Template.Spec),
		Version:    b.Version,
	}
	for _, key := range []string{legacyProbeAnnotation, noTopologyAnnotation} {
		if value, found := b.Annotations[key]; found {
			record.Options = append(record.Options, key+"="+value)
		}
	}
	if userConfSecret != b.SecretName() {
		record.Options = append(record.Options, UserConfKey+"="+userConfSecret)
	}
	return record, nil
}

// podFields is the spec without what can change while the pods run.
func (b Broker) podFields() rabbitmqv1.RabbitmqClusterSpec {
	spec := b.Spec
	spec.Replicas = nil
	spec.Service = rabbitmqv1.ClientService{}
	spec.SkipPostDeploySteps = false
	spec.AutoEnableAllFeatureFlags = false
	spec.Persistence = rabbitmqv1.Persistence{EmptyDir: spec.Persistence.EmptyDir}
	spec.Rabbitmq.AdditionalConfig = b.userConfig()
	// A plugin changes the pods only if it opens a port.
	spec.Rabbitmq.AdditionalPlugins = nil
	for _, p := range b.clientPorts() {
		spec.Rabbitmq.AdditionalPlugins = append(spec.Rabbitmq.AdditionalPlugins, p.name)
	}
	spec.Override = rabbitmqv1.Override{}
	if set := b.Spec.Override.StatefulSet; set != nil && set.Spec != nil && set.Spec.Template != nil {
		set = set.DeepCopy()
		set.Metadata = nil
		set.Spec = &rabbitmqv1.StatefulSetSpec{Template: set.Spec.Template}
		spec.Override.StatefulSet = set
	}
	return spec
}

// ImageOf returns the image of the broker's container.
func ImageOf(pod corev1.PodSpec) string {
	if i := slices.IndexFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == Container }); i >= 0 {
		return pod.Containers[i].Image
	}
	return ""
}

// MadeByBerth tells by its annotations whether a pod or a template is berth's, or that of RabbitMQ's own operator.
func MadeByBerth(annotations map[string]string) bool { return annotations[configAnnotation] != "" }
