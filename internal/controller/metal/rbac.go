package metal

// What the controller may do. make generate turns these into deploy/chart/rbac/metal.yaml.
//
// +kubebuilder:rbac:groups=metal.ironcore.dev,resources=endpoints;serverreadinessrules,verbs=get;list;watch
// +kubebuilder:rbac:groups=metal.ironcore.dev,resources=bmcsecrets,verbs=get;list;watch;create
// +kubebuilder:rbac:groups=metal.ironcore.dev,resources=bmcs,verbs=get;list;watch;create;patch
// +kubebuilder:rbac:groups=metal.ironcore.dev,resources=servers,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=metal.ironcore.dev,resources=serverclaims,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=metal.ironcore.dev,resources=serverbootconfigurations,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups=metal.ironcore.dev,resources=endpoints/status;bmcs/status;servers/status;serverclaims/status,verbs=update
// +kubebuilder:rbac:groups=metal.ironcore.dev,resources=serverbootconfigurations/status;serverreadinessrules/status,verbs=update
// +kubebuilder:rbac:groups=metal.ironcore.dev,resources=endpoints/finalizers;serverclaims/finalizers,verbs=update
// +kubebuilder:rbac:groups=berth.dev,resources=hubrestores,verbs=get;list;watch
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch
