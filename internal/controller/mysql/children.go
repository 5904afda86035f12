package mysql

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

// keep applies a child if it is wanted, and otherwise removes it.
func (p *keeping) keep(ctx context.Context, wanted bool, child client.Object) (err error) {
	if !wanted {
		return p.applier.Remove(ctx, p.PerconaServerMySQL, child)
	}
	_, err = p.applier.Apply(ctx, p.PerconaServerMySQL, child)
	return err
}

func (p *keeping) syncMembers(ctx context.Context, r *record) error {
	tuning := p.Tuning()
	config, err := p.syncConfig(ctx, specs.MySQL, p.Spec.MySQL.Configuration)
	if err := errors.Join(err, p.keep(ctx, true, tuning)); err != nil {
		return err
	}
	p.ignored = append(p.ignored, status.Ignored{Fields: member.Overridden(config), Why: "in my.cnf, this is up to berth"})
	in := specs.Inputs{InstanceImage: p.instanceImage, Tuning: tuning.Data[specs.ConfigKeys[specs.MySQL]], Config: config}
	var ignored []status.Ignored
	in.Monitoring, ignored, err = monitoringLogins(ctx, p.client, p.Cluster)
	if err != nil {
		return err
	}
	p.ignored = append(p.ignored, ignored...)
	wanted := p.MemberSet(in, r.replicas(p.Cluster))
	if p.set != nil {
		if !slices.EqualFunc(wanted.Spec.VolumeClaimTemplates, p.set.Spec.VolumeClaimTemplates, func(a, b corev1.PersistentVolumeClaim) bool {
			if a.Name+"-" == specs.ClaimPrefix {
				// growVolumes sees to its size.
				a.Spec.Resources = b.Spec.Resources
			}
			return a.Name == b.Name && equality.Semantic.DeepDerivative(a.Spec, b.Spec)
		}) {
			p.ignored = append(p.ignored, status.Ignored{Fields: []string{"spec.mysql.volumeSpec", "spec.mysql.sidecarPVCs"}, Why: "claims stay as they were made, so edit each claim itself"})
		}
		wanted.Spec.VolumeClaimTemplates = p.set.Spec.VolumeClaimTemplates
	}
	p.refusal, err = p.checkImage(ctx, wanted, r.term)
	if p.refusal.Reason != "" {
		specs.KeepPods(wanted, p.set)
	}
	return errors.Join(err, p.keepSet(ctx, wanted, p.set), p.syncBudget(ctx, true, specs.MySQL, p.Spec.MySQL.Pods))
}

// monitoringLogins returns what changes with the PMM sidecar's token and password, or nothing if it is not to run.
func monitoringLogins(ctx context.Context, reader client.Reader, c specs.Cluster) (logins string, ignored []status.Ignored, _ error) {
	if c.Spec.PMM == nil || !c.Spec.PMM.Enabled {
		return "", nil, nil
	}
	given, err := kube.Find[corev1.Secret](ctx, reader, c.Namespace, c.PasswordsName())
	applied, appliedErr := kube.Find[corev1.Secret](ctx, reader, c.Namespace, c.AppliedPasswordsName())
	if given == nil || applied == nil || len(given.Data[specs.PMMTokenKey]) == 0 || c.Spec.PMM.ServerHost == "" {
		why := "no sidecar runs without pmm.serverHost, and the key " + specs.PMMTokenKey + " in Secret " + c.PasswordsName()
		return "", []status.Ignored{{Fields: []string{"spec.pmm"}, Why: why}}, errors.Join(err, appliedErr)
	}
	return string(given.Data[specs.PMMTokenKey]) + "\x00" + string(applied.Data[specs.MonitorUser]), nil, nil
}

func (p *keeping) syncProxy(ctx context.Context) error {
	var pods perconav1.Pods
	enabled := p.Proxy() == specs.HAProxy
	if enabled {
		pods = p.Spec.Proxy.HAProxy.Pods
	}
	config, err := p.syncConfig(ctx, specs.HAProxy, pods.Configuration)
	if err != nil {
		return err
	}
	stored, err := kube.Find[appsv1.StatefulSet](ctx, p.client, p.Namespace, p.NameOf(specs.HAProxy))
	if err == nil && enabled {
		err = p.keepSet(ctx, p.ProxySet(specs.Inputs{InstanceImage: p.instanceImage, Config: config}), stored)
	} else if stored != nil {
		err = p.keep(ctx, false, stored)
	}
	return errors.Join(err, p.syncBudget(ctx, enabled, specs.HAProxy, pods))
}

func (p *keeping) syncConfig(ctx context.Context, part specs.Part, fromSpec string) (string, error) {
	if err := p.keep(ctx, fromSpec != "", p.Config(part, fromSpec)); err != nil {
		return "", err
	}
	return readConfig(ctx, p.client, p.Cluster, part, fromSpec)
}

// readConfig returns all of a part's settings: those of the spec or of the user's own ConfigMap, and those of their Secret.
func readConfig(ctx context.Context, reader client.Reader, c specs.Cluster, part specs.Part, fromSpec string) (string, error) {
	text, key := "", specs.ConfigKeys[part]
	open, openErr := kube.Find[corev1.ConfigMap](ctx, reader, c.Namespace, c.NameOf(part))
	if fromSpec != "" {
		text = c.Config(part, fromSpec).Data[key] + "\n"
	} else if open != nil && !metav1.IsControlledBy(open, c) {
		text = open.Data[key] + "\n"
	}
	secret, secretErr := kube.Find[corev1.Secret](ctx, reader, c.Namespace, c.NameOf(part))
	if secret != nil {
		text += string(secret.Data[key])
	}
	return text, errors.Join(openErr, secretErr)
}

func (p *keeping) syncBudget(ctx context.Context, wanted bool, part specs.Part, pods perconav1.Pods) error {
	covered, err := kube.HasAnotherBudget(ctx, p.client, p, p.Meta("", part, pods.Metadata).Labels)
	if err != nil {
		return err
	}
	return p.keep(ctx, wanted && !covered, p.Budget(part, pods.PodDisruptionBudget))
}

func (p *keeping) syncServices(ctx context.Context, members int) error {
	wanted := p.Services(members)
	var services corev1.ServiceList
	var endpoints discoveryv1.EndpointSliceList
	ours := []client.ListOption{client.InNamespace(p.Namespace), client.MatchingLabels(p.Members())}
	errs := []error{p.client.List(ctx, &services, ours...), p.client.List(ctx, &endpoints, ours...)}
	for _, service := range wanted {
		errs = append(errs, p.keep(ctx, true, service))
	}
	for _, stored := range kube.Pointers(services.Items) {
		if !slices.ContainsFunc(wanted, func(service *corev1.Service) bool { return service.Name == stored.Name }) {
			errs = append(errs, p.keep(ctx, false, stored))
		}
	}
	for _, stored := range kube.Pointers(endpoints.Items) {
		if p.Proxy() != specs.Router && stored.Labels[discoveryv1.LabelServiceName] == p.NameOf(specs.Router) {
			errs = append(errs, p.keep(ctx, false, stored))
		}
	}
	return errors.Join(errs...)
}
