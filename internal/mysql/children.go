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
	"berth.dev/berth/internal/kube"
	"berth.dev/berth/internal/mysql/member"
	"berth.dev/berth/internal/mysql/objects"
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
	config, err := p.syncConfig(ctx, objects.MySQL, p.Spec.MySQL.Configuration)
	if err := errors.Join(err, p.keep(ctx, true, tuning)); err != nil {
		return err
	}
	p.ignored = append(p.ignored, kube.Ignored{Fields: member.Overridden(config), Why: "in my.cnf, this is up to berth"})
	in := objects.Inputs{InstanceImage: p.instanceImage, Tuning: tuning.Data[objects.ConfigKeys[objects.MySQL]], Config: config}
	var ignored []kube.Ignored
	if in.Monitoring, ignored, err = monitoringLogins(ctx, p.client, p.Cluster); err != nil {
		return err
	}
	p.ignored = append(p.ignored, ignored...)
	wanted := p.MemberSet(in, r.replicas(p.Cluster))
	if p.set != nil {
		if !slices.EqualFunc(wanted.Spec.VolumeClaimTemplates, p.set.Spec.VolumeClaimTemplates, func(a, b corev1.PersistentVolumeClaim) bool {
			if a.Name+"-" == objects.ClaimPrefix {
				// growVolumes sees to its size.
				a.Spec.Resources = b.Spec.Resources
			}
			return a.Name == b.Name && equality.Semantic.DeepDerivative(a.Spec, b.Spec)
		}) {
			p.ignored = append(p.ignored, kube.Ignored{Fields: []string{"spec.mysql.volumeSpec", "spec.mysql.sidecarPVCs"}, Why: "claims stay as they were made, so edit each claim itself"})
		}
		wanted.Spec.VolumeClaimTemplates = p.set.Spec.VolumeClaimTemplates
	}
	if p.refusal, err = p.checkImage(ctx, wanted, r.term); p.refusal.Reason != "" {
		objects.KeepPods(wanted, p.set)
	}
	return errors.Join(err, p.keepSet(ctx, wanted, p.set), p.syncBudget(ctx, true, objects.MySQL, p.Spec.MySQL.Pods))
}

// monitoringLogins returns what changes with the PMM sidecar's token and password, or nothing if it is not to run.
func monitoringLogins(ctx context.Context, reader client.Reader, c objects.Cluster) (logins string, ignored []kube.Ignored, _ error) {
	if c.Spec.PMM == nil || !c.Spec.PMM.Enabled {
		return "", nil, nil
	}
	given, err := kube.Find[corev1.Secret](ctx, reader, c.Namespace, c.PasswordsName())
	applied, appliedErr := kube.Find[corev1.Secret](ctx, reader, c.Namespace, c.AppliedPasswordsName())
	if given == nil || applied == nil || len(given.Data[objects.PMMTokenKey]) == 0 || c.Spec.PMM.ServerHost == "" {
		why := "no sidecar runs without pmm.serverHost, and the key " + objects.PMMTokenKey + " in Secret " + c.PasswordsName()
		return "", []kube.Ignored{{Fields: []string{"spec.pmm"}, Why: why}}, errors.Join(err, appliedErr)
	}
	return string(given.Data[objects.PMMTokenKey]) + "\x00" + string(applied.Data[objects.MonitorUser]), nil, nil
}

func (p *keeping) syncProxy(ctx context.Context) error {
	var pods perconav1.Pods
	enabled := p.Proxy() == objects.HAProxy
	if enabled {
		pods = p.Spec.Proxy.HAProxy.Pods
	}
	config, err := p.syncConfig(ctx, objects.HAProxy, pods.Configuration)
	if err != nil {
		return err
	}
	stored, err := kube.Find[appsv1.StatefulSet](ctx, p.client, p.Namespace, p.NameOf(objects.HAProxy))
	if err == nil && enabled {
		err = p.keepSet(ctx, p.ProxySet(objects.Inputs{InstanceImage: p.instanceImage, Config: config}), stored)
	} else if stored != nil {
		err = p.keep(ctx, false, stored)
	}
	return errors.Join(err, p.syncBudget(ctx, enabled, objects.HAProxy, pods))
}

func (p *keeping) syncConfig(ctx context.Context, part objects.Part, fromSpec string) (string, error) {
	if err := p.keep(ctx, fromSpec != "", p.Config(part, fromSpec)); err != nil {
		return "", err
	}
	return readConfig(ctx, p.client, p.Cluster, part, fromSpec)
}

// readConfig returns all of a part's settings: those of the spec or of the user's own ConfigMap, and those of their Secret.
func readConfig(ctx context.Context, reader client.Reader, c objects.Cluster, part objects.Part, fromSpec string) (string, error) {
	text, key := "", objects.ConfigKeys[part]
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

func (p *keeping) syncBudget(ctx context.Context, wanted bool, part objects.Part, pods perconav1.Pods) error {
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
		if p.Proxy() != objects.Router && stored.Labels[discoveryv1.LabelServiceName] == p.NameOf(objects.Router) {
			errs = append(errs, p.keep(ctx, false, stored))
		}
	}
	return errors.Join(errs...)
}
