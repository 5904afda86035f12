package adopt

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/runtime/kube"
)

// operator is how to know an upstream program, in whichever namespace and by whichever installer it came.
type operator struct {
	name string
	// controllers are those of berth that it would fight.
	controllers []string
	// names are those of its Deployments, or their last words, and the values of their name labels.
	names  []string
	images []string
	leases []string
	// webhooks names configurations whose rules are for other kinds than its own.
	webhooks []string
}

const k8gb = "k8gb"

var operators = []operator{
	{
		name:        "metal-operator",
		controllers: []string{"metal"},
		names:       []string{"metal-operator", "metal-operator-controller-manager"},
		images:      []string{"metal-operator", "metal-operator-controller-manager"},
		leases:      []string{"f26702e4.ironcore.dev"},
	},
	{
		// It would put back the other parts, and their CRDs.
		name:        "OCM's cluster manager",
		controllers: []string{"placement", "fleet"},
		names:       []string{"cluster-manager"},
		leases:      []string{"clustermanager-lock"},
	},
	{
		name:        "OCM's placement controller",
		controllers: []string{"placement"},
		names:       []string{"cluster-manager-placement-controller", "clustermanager-placement-controller"},
		leases:      []string{"placement-lock"},
	},
	{
		name:        "OCM's hub",
		controllers: []string{"fleet"},
		names: []string{
			"cluster-manager-registration-controller", "clustermanager-registration-controller", "cluster-manager-work-controller",
			"cluster-manager-registration-webhook", "cluster-manager-work-webhook",
		},
		leases: []string{"registration-controller-lock", "work-manager-lock"},
	},
	{
		name:        k8gb,
		controllers: []string{"gslb"},
		names:       []string{"k8gb", "ohmyglb"},
		images:      []string{"k8gb", "ohmyglb"},
		leases:      []string{"8020e9ff.absa.oss"},
	},
	{
		name:        "Percona's operator",
		controllers: []string{"mysql"},
		names:       []string{"percona-server-mysql-operator", "ps-operator"},
		leases:      []string{"08db2feb.percona.com"},
	},
	{
		name:        "RabbitMQ's cluster operator",
		controllers: []string{"rabbitmq"},
		names:       []string{"rabbitmq-cluster-operator"},
		images:      []string{"rabbitmqoperator/cluster-operator", "rabbitmq/cluster-operator", "rabbitmq-cluster-operator"},
		leases:      []string{"rabbitmq-cluster-operator-leader-election"},
	},
	{
		name:        "RabbitMQ's topology operator",
		controllers: []string{"rabbitmq"},
		names:       []string{"messaging-topology-operator"},
		images:      []string{"messaging-topology-operator", "rmq-messaging-topology-operator"},
		leases:      []string{"messaging-topology-operator-leader-election"},
	},
	{
		name:        "the service binding runtime",
		controllers: []string{"binding"},
		names:       []string{"servicebinding-controller-manager", "servicebinding-runtime-controller-manager"},
		leases:      []string{"a359ffaf.servicebinding.io"},
		webhooks:    []string{"servicebinding-admission-projector", "servicebinding-trigger"},
	},
}

// hasPod takes the labels and spec of a pod or a template.
func (o operator) hasPod(podLabels map[string]string, spec corev1.PodSpec) bool {
	// metal-operator's metadata service has its name, and only reads.
	if podLabels["app.kubernetes.io/component"] == "metaldata" {
		return false
	}
	for _, key := range []string{"app.kubernetes.io/name", "app", "name"} {
		if slices.Contains(o.names, podLabels[key]) {
			return true
		}
	}
	return slices.ContainsFunc(spec.Containers, func(container corev1.Container) bool { return o.hasImage(container.Image) })
}

// hasImage compares the last one or two parts of the repository, since the image may come from a mirror.
func (o operator) hasImage(image string) bool {
	reference, _, _ := strings.Cut(image, "@")
	folder, last := path.Split(reference)
	last, _, _ = strings.Cut(last, ":")
	return slices.Contains(o.images, last) || slices.Contains(o.images, path.Base(folder)+"/"+last)
}

func (o operator) has(deployment *appsv1.Deployment) bool {
	return o.hasPod(deployment.Spec.Template.Labels, deployment.Spec.Template.Spec) ||
		slices.ContainsFunc(o.names, func(name string) bool { return strings.HasSuffix("-"+deployment.Name, "-"+name) })
}

func (p *preflight) checkStopped(ctx context.Context) error {
	var deployments appsv1.DeploymentList
	var pods corev1.PodList
	var leases coordinationv1.LeaseList
	for _, list := range []client.ObjectList{&deployments, &pods, &leases} {
		if err := p.cluster.Client.List(ctx, list); err != nil {
			return err
		}
	}
	for _, o := range p.operators {
		before := len(p.refusals)
		for _, deployment := range kube.Pointers(deployments.Items) {
			if o.has(deployment) {
				p.deployments[o.name] = append(p.deployments[o.name], deployment)
				p.checkDeployment(o, deployment)
			}
		}
		// Pods and leases only repeat what a Deployment has said.
		if len(p.refusals) == before {
			p.checkPods(o, kube.Pointers(pods.Items))
		}
		if len(p.refusals) == before {
			p.checkLeases(o, kube.Pointers(leases.Items), time.Now())
		}
	}
	return nil
}

func (p *preflight) checkDeployment(o operator, deployment *appsv1.Deployment) {
	isOLM := func(owner metav1.OwnerReference) bool { return owner.Kind == "ClusterServiceVersion" }
	if i := slices.IndexFunc(deployment.OwnerReferences, isOLM); i >= 0 {
		p.refuse("%s is still running under OLM, which starts it again when it is stopped. "+
			"Delete its Subscription, and then, which leaves its CRDs: kubectl delete csv %s -n %s",
			o.name, deployment.OwnerReferences[i].Name, deployment.Namespace)
	} else if *deployment.Spec.Replicas > 0 && deployment.DeletionTimestamp == nil {
		p.refuse("%s is still running. Do not uninstall it yet, which may delete its CRDs and all their objects. "+
			"Stop it: kubectl scale deployment %s -n %s --replicas 0",
			o.name, deployment.Name, deployment.Namespace)
	}
}

func (p *preflight) checkPods(o operator, pods []*corev1.Pod) {
	for _, pod := range pods {
		isSelected := slices.ContainsFunc(p.deployments[o.name], func(deployment *appsv1.Deployment) bool {
			selector, err := metav1.LabelSelectorAsSelector(deployment.Spec.Selector)
			return err == nil && deployment.Namespace == pod.Namespace && selector.Matches(labels.Set(pod.Labels))
		})
		ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		if !ended && (isSelected || o.hasPod(pod.Labels, pod.Spec)) {
			p.refuse("%s is still running, in the pod %s. Wait until that has gone, or delete it", o.name, nameOf(pod))
		}
	}
}

// checkLeases finds an operator that runs under another name, or outside the cluster.
func (p *preflight) checkLeases(o operator, leases []*coordinationv1.Lease, now time.Time) {
	for _, lease := range leases {
		spec := lease.Spec
		holder := ptr.Deref(spec.HolderIdentity, "")
		if !slices.Contains(o.leases, lease.Name) || holder == "" || spec.RenewTime == nil || spec.LeaseDurationSeconds == nil {
			continue
		}
		expires := spec.RenewTime.Add(time.Duration(*spec.LeaseDurationSeconds) * time.Second)
		if left := expires.Sub(now); left > 0 {
			p.refuse("%s is still running, or has only just stopped: %s holds the Lease %s. Stop it, and try again in %s",
				o.name, holder, nameOf(lease), left.Truncate(time.Second)+time.Second)
		}
	}
}
