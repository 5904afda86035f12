package specs

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/rabbitmq/upgrade"
	"berth.dev/berth/internal/runtime/digest"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// digestSize, in bytes, is that of what earlier builds have stored.
const digestSize = 6

// Record describes the pods that StatefulSet gives.
func (b Broker) Record(userConfSecret string) (upgrade.Record, error) {
	set, err := b.StatefulSet(userConfSecret, nil, time.Time{})
	if err != nil {
		return upgrade.Record{}, err
	}
	record := upgrade.Record{
		Generation: b.Generation, Spec: digest.Of(b.podFields(), digestSize), Request: b.Annotations[kube.UpdateAnnotation],
		Pods: digest.Of(set.Spec.Template, digestSize), Image: ImageOf(set.Spec.Template.Spec), Version: b.Version,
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
	spec.Replicas, spec.Service, spec.SkipPostDeploySteps, spec.AutoEnableAllFeatureFlags = nil, rabbitmqv1.ClientService{}, false, false
	spec.Persistence = rabbitmqv1.Persistence{EmptyDir: spec.Persistence.EmptyDir}
	spec.Rabbitmq.AdditionalConfig, spec.Rabbitmq.AdditionalPlugins = b.userConfig(), nil
	for _, p := range b.ports() {
		spec.Rabbitmq.AdditionalPlugins = append(spec.Rabbitmq.AdditionalPlugins, p.name)
	}
	spec.Override = rabbitmqv1.Override{}
	if set := b.Spec.Override.StatefulSet; set != nil && set.Spec != nil && set.Spec.Template != nil {
		set = set.DeepCopy()
		set.Metadata, set.Spec = nil, &rabbitmqv1.StatefulSetSpec{Template: set.Spec.Template}
		spec.Override.StatefulSet = set
	}
	return spec
}

// ImageOf returns that of the broker's container.
func ImageOf(pod corev1.PodSpec) string {
	if i := slices.IndexFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == Container }); i >= 0 {
		return pod.Containers[i].Image
	}
	return ""
}

// MadeByBerth takes the annotations of a pod or a template, which may also be those of RabbitMQ's own operator.
func MadeByBerth(annotations map[string]string) bool { return annotations[configAnnotation] != "" }

var sizeHint = regexp.MustCompile(`(?m)^(` + regexp.QuoteMeta(sizeHintKey) + ` *= *)\d+`)

// Resized returns a stored ServerConfig's files, with only the number of nodes changed.
func Resized(stored map[string]string, nodes int32) map[string]string {
	return objectmeta.Merged(stored, map[string]string{defaultsFile: sizeHint.ReplaceAllString(stored[defaultsFile], fmt.Sprint("${1}", max(nodes, 1)))})
}
