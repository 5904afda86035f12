package controlplane

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"

	"github.com/spf13/pflag"
	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/request/union"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-base/compatibility"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"

	"berth.dev/berth/internal/controlplane/snapshot"
	"berth.dev/berth/internal/version"
)

// The files that the API server reads, which are written anew at each start.
const (
	serverCertFile     = "server.crt"
	serverKeyFile      = "server.key"
	authenticationFile = "authentication.yaml"
	encryptionFile     = "encryption.yaml"
)

const authenticationConfig = `apiVersion: apiserver.config.k8s.io/v1
kind: AuthenticationConfiguration
anonymous:
  enabled: true
  conditions: [{path: /healthz}, {path: /livez}, {path: /readyz}]
`

const encryptionConfig = `apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
  - resources: [secrets, bmcsecrets.metal.ironcore.dev]
    providers:
      - secretbox:
          keys: [{name: key1, secret: %q}]
`

// newAPIServer returns the function that runs kube-apiserver until its context ends.
func (p *controlPlane) newAPIServer(ctx context.Context, listener net.Listener) (func(context.Context) error, error) {
	k := p.certs.keys
	err := writePrivate(k.folder, map[string][]byte{
		authenticationFile: []byte(authenticationConfig),
		encryptionFile:     fmt.Appendf(nil, encryptionConfig, base64.StdEncoding.EncodeToString(k.encryptionKey)),
	})
	if err != nil {
		return nil, err
	}
	completed, err := serverOptions(ctx, k, listener, p.store.endpoint.String())
	if err != nil {
		return nil, err
	}
	config, err := app.NewConfig(completed)
	if err != nil {
		return nil, err
	}
	// The aggregator is first in the chain, so it answers /version.
	generic := config.Aggregator.GenericConfig
	generic.EffectiveVersion = builtVersion{generic.EffectiveVersion}
	generic.LongRunningFunc = withSnapshotRoute(generic.LongRunningFunc)

	custom := &config.ApiExtensions.GenericConfig.Config
	custom.AdmissionControl = admission.NewChainHandler(custom.AdmissionControl, untrackedDecisions{admission.NewHandler(admission.Create)})

	if err := p.loopback.replaceLoopback(&generic.Config); err != nil {
		return nil, err
	}
	authentication := &generic.Authentication
	authentication.Authenticator = union.New(p.loopback.authenticator(authentication.APIAudiences), warnOfExpiry(authentication.Authenticator))
	for _, server := range []*genericserver.Config{&generic.Config, config.KubeAPIs.ControlPlane.Generic, custom} {
		server.AdmissionControl = admission.NewChainHandler(server.AdmissionControl, newGrowthGuard(p.quota))
		dropLoopbackCheck(server)
	}

	completedConfig, err := config.Complete()
	if err != nil {
		return nil, err
	}
	chain, err := app.CreateServerChain(completedConfig)
	if err != nil {
		return nil, err
	}
	chain.GenericAPIServer.Handler.NonGoRestfulMux.UnlistedHandle(snapshot.Route, snapshots{p.certs.dir, p.store})
	prepared, err := chain.PrepareRun()
	if err != nil {
		return nil, err
	}
	return prepared.Run, nil
}

// serverOptions goes through flags because they are the API server's stable interface.
func serverOptions(ctx context.Context, k *keys, listener net.Listener, etcd string) (options.CompletedOptions, error) {
	opts := options.NewServerRunOptions()
	flags := pflag.NewFlagSet("kube-apiserver", pflag.ContinueOnError)
	for _, set := range opts.Flags().FlagSets {
		flags.AddFlagSet(set)
	}
	err := flags.Parse([]string{
		"--etcd-servers=" + etcd,
		"--tls-cert-file=" + k.path(serverCertFile),
		"--tls-private-key-file=" + k.path(serverKeyFile),
		"--client-ca-file=" + k.path(caCertFile),
		"--authentication-config=" + k.path(authenticationFile),
		"--authorization-mode=RBAC",
		"--encryption-provider-config=" + k.path(encryptionFile),
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + k.path(tokenKeyFile),
		"--service-account-signing-key-file=" + k.path(tokenKeyFile),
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
	opts.SecureServing.Listener = listener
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
