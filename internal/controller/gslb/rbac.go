package gslb

// What the controller may do. make generate turns these into deploy/chart/rbac/gslb.yaml.
//
// +kubebuilder:rbac:groups=k8gb.io,resources=gslbs,verbs=get;list;watch;create;update;patch
// +kubebuilder:rbac:groups=k8gb.io,resources=zonedelegations,verbs=get;list;watch;create;patch
// +kubebuilder:rbac:groups=k8gb.io,resources=zonedelegations/status,verbs=update
// +kubebuilder:rbac:groups=k8gb.absa.oss,resources=gslbs,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=ohmyglb.absa.oss,resources=gslbs,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=k8gb.io;k8gb.absa.oss;ohmyglb.absa.oss,resources=gslbs/status;gslbs/finalizers,verbs=update
// +kubebuilder:rbac:groups=externaldns.k8s.io,resources=dnsendpoints,verbs=get;list;watch;create;update;patch;delete
// +kubebuilder:rbac:groups=networking.k8s.io,resources=ingresses,verbs=get;list;watch;create;update;patch;delete
// +kubebuilder:rbac:groups=networking.k8s.io,resources=ingresses/finalizers,verbs=update
// +kubebuilder:rbac:groups="",resources=services,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=secrets,resourceNames=berth-peer-keys,verbs=list;watch
// +kubebuilder:rbac:groups=discovery.k8s.io,resources=endpointslices,verbs=get;list;watch
// +kubebuilder:rbac:groups=gateway.networking.k8s.io,resources=gateways;httproutes;grpcroutes;tlsroutes;tcproutes;udproutes,verbs=list;watch
// +kubebuilder:rbac:groups=gateway.networking.k8s.io,resources=referencegrants,verbs=list;watch
// +kubebuilder:rbac:groups=networking.istio.io,resources=gateways;virtualservices,verbs=list;watch
// +kubebuilder:rbac:groups=berth.dev,resources=hubrestores,verbs=get
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch
