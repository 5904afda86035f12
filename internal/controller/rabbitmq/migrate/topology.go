package migrate

import (
	"bytes"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"berth.dev/berth/api"
	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
)

// LastDeclared returns status.declared. It has only the generation for an object that the former operator declared, and berth has not yet.
func LastDeclared(topology *rabbitmqv1.TopologyStatus) rabbitmqv1.Declared {
	if topology.Declared == (rabbitmqv1.Declared{}) && meta.IsStatusConditionTrue(topology.Conditions, api.ConditionReady) {
		return rabbitmqv1.Declared{Generation: topology.ObservedGeneration}
	}
	return topology.Declared
}

// UsedCopy reports whether the former operator read a User's credentials from the named Secret, and berth has not declared the User yet.
// Older versions copied the imported Secret once, and from then on read the copy, so that is what applications may be using.
func UsedCopy(user *rabbitmqv1.User, copyName string) bool {
	used := user.Status.Credentials
	return user.Status.Declared.Path == "" && used != nil && used.Name == copyName
}

// CopyDiffers reports whether the copy has another value than the imported Secret for one of the keys.
func CopyDiffers(copied, imported *corev1.Secret, keys ...string) bool {
	for _, key := range keys {
		value, found := copied.Data[key]
		if found && !bytes.Equal(value, imported.Data[key]) {
			return true
		}
	}
	return false
}
