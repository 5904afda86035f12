package applyplan

import (
	"bytes"
	"encoding/base64"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// filledFields has, by kind and then by the name of their parent, the fields that Kubernetes fills when they are empty.
var filledFields = map[string]map[string][]string{
	"Service":               {"spec": {"clusterIP", "clusterIPs", "ipFamilies", "healthCheckNodePort"}, "ports": {"nodePort"}},
	"ServiceAccount":        {"": {"secrets", "imagePullSecrets"}},
	"PersistentVolumeClaim": {"spec": {"volumeName"}},
	"PersistentVolume":      {"spec": {"claimRef"}, "claimRef": {"uid", "resourceVersion"}},
	"Pod":                   {"spec": {"nodeName"}},
	"Endpoints":             {"": {"subsets"}},
}

// injectionAnnotations ask cert-manager or OpenShift to fill in an object's caBundle.
var injectionAnnotations = []string{
	"cert-manager.io/inject-ca-from", "cert-manager.io/inject-ca-from-secret", "cert-manager.io/inject-apiserver-ca",
	"service.beta.openshift.io/inject-cabundle",
}

// injectedKeys has the key that OpenShift adds to a ConfigMap with such a label or annotation.
var injectedKeys = map[string]string{
	"config.openshift.io/inject-trusted-cabundle": "ca-bundle.crt",
	"service.beta.openshift.io/inject-cabundle":   "service-ca.crt",
}

var dataFields = []string{"data", "binaryData"}

// IsConfigMapOrSecret reports whether the object is a ConfigMap or a Secret. What is sent for those depends on the version that was read.
func IsConfigMapOrSecret(object *unstructured.Unstructured) bool {
	return kindOf(object) == "ConfigMap" || kindOf(object) == "Secret"
}

// DropPlaceholders removes from a manifest the fields that are another controller's to fill. The stored object may be nil.
func DropPlaceholders(wanted, stored *unstructured.Unstructured, own Managers) {
	kind := kindOf(wanted)
	if kind == "ClusterRole.rbac.authorization.k8s.io" && wanted.Object["aggregationRule"] != nil {
		delete(wanted.Object, "rules")
	}
	if IsConfigMapOrSecret(wanted) {
		dropFilledKeys(wanted, stored, own)
		return
	}
	walk(wanted, stored, func(n node) {
		for _, field := range filledFields[kind][n.name] {
			if isEmpty(n.wanted[field]) {
				delete(n.wanted, field)
			}
		}
		// Templates write this for a workload that has an autoscaler.
		if n.name == "spec" && n.wanted["replicas"] == nil {
			delete(n.wanted, "replicas")
		}
		if _, found := n.wanted["caBundle"]; found {
			dropBundle(n, wanted, stored, own)
		}
	})
}

// dropFilledKeys keeps an empty key until somebody fills it, since some types of Secret cannot be created without their keys.
func dropFilledKeys(wanted, stored *unstructured.Unstructured, own Managers) {
	if stored == nil {
		return
	}
	held, others := own.split(stored.GetManagedFields())
	// While the work holds a key too, the value is its own, and an edit may empty it.
	filled := others.Difference(held)
	for _, field := range dataFields {
		keys, _ := wanted.Object[field].(fields)
		maps.DeleteFunc(keys, func(key string, value any) bool {
			return isEmpty(value) && filled.Has(fieldpath.MakePathOrDie(field, key))
		})
	}
}

func dropBundle(n node, wanted, stored *unstructured.Unstructured, own Managers) {
	annotations := wanted.GetAnnotations()
	isInjected := slices.ContainsFunc(injectionAnnotations, func(key string) bool {
		return annotations[key] != "" && annotations[key] != "false"
	})
	bundle := n.wanted["caBundle"]
	switch {
	case isEmpty(bundle):
		delete(n.wanted, "caBundle")
	case hasCertificate(n.stored["caBundle"]) && len(own.others(stored, n.pathTo("caBundle"))) == 0:
		// No injector has come yet. To drop the work's own certificate for a dummy would cut the API server off from the webhook.
		if !hasCertificate(bundle) {
			n.wanted["caBundle"] = n.stored["caBundle"]
		}
	case !hasCertificate(bundle), isInjected && hasCertificate(n.stored["caBundle"]):
		delete(n.wanted, "caBundle")
	}
}

func hasCertificate(bundle any) bool {
	text, _ := bundle.(string)
	content, err := base64.StdEncoding.DecodeString(text)
	return err == nil && bytes.Contains(content, []byte("-----BEGIN CERTIFICATE-----"))
}

// DropExtraKeys removes from a stored ConfigMap the keys that its manifest lacks, since each is a further file or variable in the pods.
// A manifest that gives no values leaves the keys to others.
func DropExtraKeys(manifest, stored *unstructured.Unstructured) {
	if kindOf(manifest) != "ConfigMap" {
		return
	}
	var injected []string
	for name, key := range injectedKeys {
		if manifest.GetLabels()[name] == "true" || manifest.GetAnnotations()[name] == "true" {
			injected = append(injected, key)
		}
	}
	for _, field := range dataFields {
		wanted, _ := manifest.Object[field].(fields)
		if !slices.ContainsFunc(slices.Collect(maps.Values(wanted)), func(value any) bool { return !isEmpty(value) }) {
			continue
		}
		keys, _ := stored.Object[field].(fields)
		maps.DeleteFunc(keys, func(key string, _ any) bool {
			_, isWanted := wanted[key]
			return !isWanted && !slices.Contains(injected, key)
		})
	}
}
