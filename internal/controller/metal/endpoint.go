package metal

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/yaml"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/internal/runtime/status"
)

// MACPrefix says what the devices are whose hardware address begins with it.
type MACPrefix struct {
	MACPrefix          string `json:"macPrefix"`
	Type               string `json:"type"`
	Protocol           string `json:"protocol"`
	Port               int32  `json:"port"`
	Scheme             string `json:"protocolScheme"`
	CABundle           string `json:"caBundle"`
	InsecureSkipVerify bool   `json:"insecureSkipVerify"`
	DefaultCredentials []struct {
		Username string `json:"username"`
		Password string `json:"password"`
	} `json:"defaultCredentials"`
}

// ReadMACPrefixes reads metal-operator's file. Fields that berth has no use for are passed over.
func ReadMACPrefixes(path string) ([]MACPrefix, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var file struct {
		MACPrefixes []MACPrefix `json:"macPrefixes"`
	}
	if err := yaml.Unmarshal(content, &file); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(file.MACPrefixes) == 0 {
		return nil, fmt.Errorf("%s has no macPrefixes", path)
	}
	for i, entry := range file.MACPrefixes {
		if entry.Type == "bmc" && (plainMAC(entry.MACPrefix) == "" || entry.Protocol == "" || entry.Port == 0 || len(entry.DefaultCredentials) == 0) {
			return nil, fmt.Errorf("%s: macPrefixes[%d] needs macPrefix, protocol, port and defaultCredentials", path, i)
		}
	}
	return file.MACPrefixes, nil
}

func plainMAC(address string) string {
	return strings.ToLower(strings.NewReplacer(":", "", "-", "", ".", "").Replace(address))
}

type endpointReconciler struct {
	client   client.Client
	prefixes []MACPrefix
}

func endpointConditions(endpoint *metalv1.Endpoint) status.Conditions {
	return status.ConditionsOf(endpoint, &endpoint.Status.Conditions)
}

// sync only ever creates: what it made may since have been given new credentials or settings.
func (r endpointReconciler) sync(ctx context.Context, endpoint *metalv1.Endpoint) (none status.Outcome, err error) {
	if metalv1.OperationOf(endpoint) == metalv1.OperationIgnore {
		return ignoredOutcome, nil
	}
	mac := plainMAC(endpoint.Spec.MACAddress)
	var namesakes metalv1.EndpointList
	if err := r.client.List(ctx, &namesakes, client.MatchingFields{macIndex: mac}); err != nil {
		return none, err
	}
	for _, other := range kube.Pointers(namesakes.Items) {
		if mac != "" && objectmeta.OlderFirst(other, endpoint) < 0 {
			return status.Stalled("DuplicateMACAddress", "Endpoint %s has the same macAddress: delete one of them", other.Name), nil
		}
	}
	i := slices.IndexFunc(r.prefixes, func(p MACPrefix) bool { return p.Type == "bmc" && strings.HasPrefix(mac, plainMAC(p.MACPrefix)) })
	if i < 0 {
		return status.Ready("NoBMCPrefix", "no entry of --mac-prefixes-file makes it a BMC"), nil
	}
	bmc, err := kube.Find[metalv1.BMC](ctx, r.client, "", endpoint.Name)
	if err == nil && bmc == nil {
		err = r.createBMC(ctx, endpoint, r.prefixes[i])
	}
	if bmc != nil && (bmc.Spec.EndpointRef == nil || bmc.Spec.EndpointRef.Name != endpoint.Name) {
		return status.Waiting("BMCNotOwned", "BMC %s is for another address: delete it, or rename the Endpoint", bmc.Name), nil
	}
	return status.Ready("BMC", "it is BMC %s", endpoint.Name), err
}

func (r endpointReconciler) createBMC(ctx context.Context, endpoint *metalv1.Endpoint, prefix MACPrefix) error {
	// The secret has no owner, so that a rotated password outlives an Endpoint that is made again.
	err := r.client.Create(ctx, &metalv1.BMCSecret{
		ObjectMeta: metav1.ObjectMeta{Name: endpoint.Name},
		Data:       map[string][]byte{"username": []byte(prefix.DefaultCredentials[0].Username), "password": []byte(prefix.DefaultCredentials[0].Password)},
	})
	if client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	name := corev1.LocalObjectReference{Name: endpoint.Name}
	bmc := &metalv1.BMC{ObjectMeta: metav1.ObjectMeta{Name: endpoint.Name, Labels: endpoint.Labels}, Spec: metalv1.BMCSpec{
		EndpointRef: &name, BMCSecretRef: name,
		Protocol: metalv1.Protocol{Name: prefix.Protocol, Port: prefix.Port, Scheme: prefix.Scheme, CABundle: prefix.CABundle, InsecureSkipVerify: prefix.InsecureSkipVerify},
	}}
	if err := controllerutil.SetControllerReference(endpoint, bmc, kube.Scheme); err != nil {
		return err
	}
	return r.client.Create(ctx, bmc)
}
