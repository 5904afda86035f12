package controlplane

import (
	"context"
	"errors"

	"github.com/spf13/pflag"
	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/request/union"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-base/compatibility"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"

	"berth.dev/berth/internal/controlplane/auditlog"
	"berth.dev/berth/internal/version"
)

// newAPIServer returns the function that runs kube-apiserver until its context ends.
func (p *controlPlane) newAPIServer(ctx context.Context) (func(context.Context) error, error) {
	completed, err := p.serverOptions(ctx)
	if err != nil {
		return nil, err
	}
	config, err := app.NewConfig(completed)
	if err != nil {
		return nil, err
	}
	if err := p.customize(config); err != nil {
		return nil, err
	}
	completedConfig, err := config.Complete()
	if err != nil {
		return nil, err
	}
	chain, err := app.CreateServerChain(completedConfig)
	if err != nil {
		return nil, err
	}
	chain.GenericAPIServer.Handler.NonGoRestfulMux.UnlistedHandlePrefix(routePrefix, p.routes(ctx, chain.GenericAPIServer.Authorizer))
	prepared, err := chain.PrepareRun()
	if err != nil {
		return nil, err
	}
	return prepared.Run, nil
}

// customize adds berth's parts to the three servers that make up kube-apiserver.
func (p *controlPlane) customize(config *app.Config) (err error) {
	// The aggregator is first in the chain, so it authenticates and audits every request, and answers /version.
	front := &config.Aggregator.GenericConfig.Config
	builtin := config.KubeAPIs.ControlPlane.Generic
	custom := &config.ApiExtensions.GenericConfig.Config

	front.EffectiveVersion = builtVersion{front.EffectiveVersion}
	front.AuditBackend, front.AuditPolicyRuleEvaluator = p.audit, auditlog.Policy{OwnUsers: ownUsers}
	if err := errors.Join(prepareForRoutes(front), p.loopback.replaceLoopback(front)); err != nil {
		return err
	}
	authentication := &front.Authentication
	loopback := p.loopback.authenticator(authentication.APIAudiences)
	authentication.Authenticator = union.New(loopback, p.clients.wrap(authentication.Authenticator))
	p.watches, err = trackWatches(front, config.KubeAPIs.ControlPlane.VersionedInformers)
	if err != nil {
		return err
	}

	builtin.RESTOptionsGetter = encryptingOptions{builtin.RESTOptionsGetter, &p.encryption}
	customOptions := &config.ApiExtensions.ExtraConfig.CRDRESTOptionsGetter
	*customOptions = encryptingOptions{*customOptions, &p.encryption}

	recorder := issueRecorder{Handler: admission.NewHandler(admission.Update), certs: p.certs, agents: p.clients.agents}
	builtin.AdmissionControl = admission.NewChainHandler(builtin.AdmissionControl, recorder)
	custom.AdmissionControl = admission.NewChainHandler(custom.AdmissionControl, untrackedDecisions{admission.NewHandler(admission.Create)})
	for _, server := range []*genericserver.Config{front, builtin, custom} {
		server.AdmissionControl = admission.NewChainHandler(server.AdmissionControl, newGrowthGuard(p.quota), auditlog.Annotator{})
		dropLoopbackCheck(server)
	}
	return nil
}

// serverOptions goes through flags because they are the API server's stable interface.
func (p *controlPlane) serverOptions(ctx context.Context) (options.CompletedOptions, error) {
	keys := p.certs.keys()
	opts := options.NewServerRunOptions()
	flags := pflag.NewFlagSet("kube-apiserver", pflag.ContinueOnError)
	for _, set := range opts.Flags().FlagSets {
		flags.AddFlagSet(set)
	}
	err := flags.Parse([]string{
		"--etcd-servers=" + p.store.endpoint.String(),
		"--tls-cert-file=" + keys.Path(serverCertFile),
		"--tls-private-key-file=" + keys.Path(serverKeyFile),
		"--client-ca-file=" + keys.Path(clientCAFile),
		"--authentication-config=" + p.options.AuthenticationConfig,
		"--authorization-mode=RBAC",
		"--service-account-issuer=" + tokenIssuer,
		"--service-cluster-ip-range=10.96.0.0/16",
		// No pod ever dials the API server, so it needs no routable address.
		"--advertise-address=127.0.0.1",
		"--endpoint-reconciler-type=none",
		// It adds finalizers that only the volume controllers, which do not run here, remove.
		"--disable-admission-plugins=StorageObjectInUseProtection",
		// A goroutine for each event costs more than it gains when there are no conversion webhooks.
		"--feature-gates=ConcurrentWatchObjectDecode=false",
		// Without these, one open watch holds up a stop for a minute.
		"--shutdown-send-retry-after=true",
		"--shutdown-watch-termination-grace-period=500ms",
	})
	if err != nil {
		return options.CompletedOptions{}, err
	}
	opts.SecureServing.Listener = p.options.Listener
	opts.ServiceAccountIssuer = p.tokens
	opts.Authentication.ServiceAccounts.ExternalPublicKeysGetter = p.tokens
	if err := opts.GenericServerRunOptions.ComponentGlobalsRegistry.Set(); err != nil {
		return options.CompletedOptions{}, err
	}
	completed, err := opts.Complete(ctx)
	if err != nil {
		return options.CompletedOptions{}, err
	}
	completed.InformerName, err = cache.NewInformerName("kube-apiserver")
	if err != nil {
		return options.CompletedOptions{}, err
	}
	return completed, errors.Join(completed.Validate()...)
}

// builtVersion replaces the placeholder that Kubernetes reports when built without its linker flags.
type builtVersion struct{ compatibility.EffectiveVersion }

func (v builtVersion) Info() *apiversion.Info {
	info := v.EffectiveVersion.Info()
	info.GitVersion, info.GitCommit = version.Get().Kubernetes, ""
	return info
}
