package controlplane

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/quota/v1/generic"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/controller-manager/pkg/informerfactory"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/controller"
	"k8s.io/kubernetes/pkg/controller/certificates/cleaner"
	"k8s.io/kubernetes/pkg/controller/certificates/signer"
	"k8s.io/kubernetes/pkg/controller/clusterroleaggregation"
	"k8s.io/kubernetes/pkg/controller/endpointslicemirroring"
	"k8s.io/kubernetes/pkg/controller/garbagecollector"
	"k8s.io/kubernetes/pkg/controller/namespace"
	"k8s.io/kubernetes/pkg/controller/resourcequota"
	"k8s.io/kubernetes/pkg/controller/serviceaccount"
	quotainstall "k8s.io/kubernetes/pkg/quota/v1/install"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"berth.dev/berth/internal/controlplane/pki"
)

const (
	builtinWorkers = 8
	// discoveryPeriod is how soon the kinds that users add are collected and counted.
	discoveryPeriod = 30 * time.Second
	recheckPeriod   = 5 * time.Minute
	maxEndpoints    = 1000
)

// builtins are the controllers of kube-controller-manager that a hub without nodes needs.
type builtins struct {
	client    *kubernetes.Clientset
	metadata  metadata.Interface
	typed     informers.SharedInformerFactory
	informers informerfactory.InformerFactory
	started   chan struct{}
}

// startBuiltins returns once they work. They learn the served kinds now, so ours must be served already.
func startBuiltins(ctx context.Context, config *rest.Config, certs *certificates) (err error) {
	b := &builtins{started: make(chan struct{})}
	b.client, err = kubernetes.NewForConfig(withProtobuf(config))
	if err != nil {
		return err
	}
	b.metadata, err = metadata.NewForConfig(config)
	if err != nil {
		return err
	}
	trim := cache.TransformStripManagedFields()
	b.typed = informers.NewSharedInformerFactoryWithOptions(b.client, 0, informers.WithTransform(trim))
	b.informers = informerfactory.NewInformerFactory(b.typed,
		metadatainformer.NewSharedInformerFactoryWithOptions(b.metadata, 0, metadatainformer.WithTransform(trim)))

	collector, err := b.startCollector(ctx)
	if err != nil {
		return err
	}
	if err := b.startQuota(ctx); err != nil {
		return err
	}
	if err := b.startHousekeeping(ctx); err != nil {
		return err
	}
	if err := b.startSigner(ctx, certs); err != nil {
		return err
	}
	b.informers.Start(ctx.Done())
	close(b.started)
	return pollUntil(ctx, func() bool { return collector.IsSynced(klog.FromContext(ctx)) })
}

func (b *builtins) startCollector(ctx context.Context) (*garbagecollector.GarbageCollector, error) {
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(b.client.Discovery()))
	collector, err := garbagecollector.NewGarbageCollector(ctx, b.client, b.metadata, mapper,
		garbagecollector.DefaultIgnoredResources(), b.informers, b.started)
	if err != nil {
		return nil, err
	}
	go collector.Run(ctx, builtinWorkers, discoveryPeriod)
	go collector.Sync(ctx, b.client.Discovery(), discoveryPeriod)
	return collector, nil
}

func (b *builtins) startQuota(ctx context.Context) error {
	configuration, err := quotainstall.NewQuotaConfigurationForControllers(generic.ListerFuncForResourceFunc(b.typed.ForResource), b.typed)
	if err != nil {
		return err
	}
	discover := b.client.Discovery().ServerPreferredNamespacedResources
	quota, err := resourcequota.NewController(ctx, &resourcequota.ControllerOptions{
		QuotaClient:               b.client.CoreV1(),
		ResourceQuotaInformer:     b.typed.Core().V1().ResourceQuotas(),
		ResyncPeriod:              controller.StaticResyncPeriodFunc(recheckPeriod),
		ReplenishmentResyncPeriod: controller.NoResyncPeriodFunc,
		InformerFactory:           b.informers,
		InformersStarted:          b.started,
		DiscoveryFunc:             discover,
		IgnoredResourcesFunc:      configuration.IgnoredResources,
		Registry:                  generic.NewRegistry(configuration.Evaluators()),
		UpdateFilter:              quotainstall.DefaultUpdateFilter(),
	})
	if err != nil {
		return err
	}
	go quota.Run(ctx, builtinWorkers)
	go quota.Sync(ctx, discover, discoveryPeriod)
	return nil
}

// startSigner issues the client certificates of members and users, once their requests are approved.
func (b *builtins) startSigner(ctx context.Context, certs *certificates) error {
	requests := b.typed.Certificates().V1().CertificateSigningRequests()
	signing, err := signer.NewKubeAPIServerClientCSRSigningController(ctx, b.client, requests,
		certs.keys().Path(pki.AuthorityCertFile), certs.keys().Path(pki.AuthorityKeyFile), certs.lifetime)
	if err != nil {
		return err
	}
	go signing.Run(ctx, 2)
	go cleaner.NewCSRCleanerController(b.client.CertificatesV1().CertificateSigningRequests(), requests).Run(ctx, 1)
	return nil
}

func (b *builtins) startHousekeeping(ctx context.Context) error {
	core := b.typed.Core().V1()
	accounts, err := serviceaccount.NewServiceAccountsController(klog.FromContext(ctx), core.ServiceAccounts(), core.Namespaces(),
		b.client, serviceaccount.DefaultServiceAccountsControllerOptions())
	if err != nil {
		return err
	}
	go accounts.Run(ctx, 1)
	go namespace.NewNamespaceController(ctx, b.client, b.metadata, b.client.Discovery().ServerPreferredNamespacedResources,
		core.Namespaces(), recheckPeriod, corev1.FinalizerKubernetes).Run(ctx, builtinWorkers)
	go clusterroleaggregation.NewClusterRoleAggregation(b.typed.Rbac().V1().ClusterRoles(), b.client.RbacV1()).Run(ctx, 1)
	// Gslb health is read from EndpointSlices, and older manifests have Endpoints.
	go endpointslicemirroring.NewController(ctx, core.Endpoints(), b.typed.Discovery().V1().EndpointSlices(), core.Services(),
		maxEndpoints, b.client, 0).Run(ctx, 1)
	return nil
}
