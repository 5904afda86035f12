package controlplane

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/filters"
	"k8s.io/apiserver/pkg/endpoints/request"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
)

const (
	// watchCheckPeriod catches credentials that run out. A right that is taken away has the watches checked at once.
	watchCheckPeriod = 30 * time.Second
	// watchCheckDelay lets a member see the edit that revokes it, and gathers a burst of changes into one check.
	watchCheckDelay = 500 * time.Millisecond
)

// openWatches ends a watch once its client could no longer open it. Kubernetes checks only when a request begins.
type openWatches struct {
	server *genericserver.Config
	due    chan struct{}
	// open has a *openWatch as each key.
	open sync.Map
}

type openWatch struct {
	// credentials is a request with nothing else.
	credentials *http.Request
	attributes  authorizer.Attributes
	end         context.CancelFunc
}

type authorizationKey struct{}

// trackWatches adds the tracking to the server's handlers.
func trackWatches(server *genericserver.Config, cached informers.SharedInformerFactory) (*openWatches, error) {
	w := &openWatches{server: server, due: make(chan struct{}, 1)}
	buildChain := server.BuildHandlerChainFunc
	server.BuildHandlerChainFunc = func(api http.Handler, config *genericserver.Config) http.Handler {
		return keepAuthorization(buildChain(w.track(api), config))
	}
	rbac := cached.Rbac().V1()
	for _, informer := range []cache.SharedIndexInformer{
		rbac.Roles().Informer(), rbac.RoleBindings().Informer(), rbac.ClusterRoles().Informer(), rbac.ClusterRoleBindings().Informer(),
	} {
		onLoss := cache.ResourceEventHandlerFuncs{UpdateFunc: func(_, _ any) { w.checkSoon() }, DeleteFunc: func(any) { w.checkSoon() }}
		if _, err := informer.AddEventHandlerWithResyncPeriod(onLoss, 0); err != nil {
			return nil, err
		}
	}
	return w, nil
}

// keepAuthorization saves the headers that say who a client is, which the API server deletes once it has checked them.
func keepAuthorization(next http.Handler) http.Handler {
	return http.HandlerFunc(func(response http.ResponseWriter, r *http.Request) {
		header := http.Header{}
		// A browser sends its token as a protocol of its WebSocket.
		names := []string{"Authorization", "Connection", "Upgrade", "Sec-Websocket-Protocol", authenticationv1.ImpersonateUserHeader}
		for _, name := range names {
			if values := r.Header[name]; values != nil {
				header[name] = values
			}
		}
		next.ServeHTTP(response, r.WithContext(context.WithValue(r.Context(), authorizationKey{}, header)))
	})
}

func (w *openWatches) track(next http.Handler) http.Handler {
	return http.HandlerFunc(func(response http.ResponseWriter, r *http.Request) {
		info, _ := request.RequestInfoFrom(r.Context())
		header := r.Context().Value(authorizationKey{}).(http.Header)
		if info.Verb != "watch" || isOwnRequest(r, header) {
			next.ServeHTTP(response, r)
			return
		}
		attributes, err := filters.GetAuthorizerAttributes(r.Context())
		if err != nil {
			http.Error(response, err.Error(), http.StatusInternalServerError)
			return
		}
		ctx, end := context.WithCancel(r.Context())
		defer end()
		credentials := &http.Request{URL: r.URL, TLS: r.TLS, Header: header}
		watch := &openWatch{credentials: credentials, attributes: attributes, end: end}
		w.open.Store(watch, nil)
		defer w.open.Delete(watch)
		// The right may have gone while the request waited in a queue.
		if !w.isAllowed(ctx, watch) {
			end()
		}
		next.ServeHTTP(response, r.WithContext(ctx))
	})
}

// isOwnRequest goes by more than the name, which an administrator could impersonate, or put into a certificate.
func isOwnRequest(r *http.Request, header http.Header) bool {
	who, _ := request.UserFrom(r.Context())
	return slices.Contains(ownUsers, who.GetName()) && !hasUsedCertificate(who) && header.Get(authenticationv1.ImpersonateUserHeader) == ""
}

// checkSoon never blocks.
func (w *openWatches) checkSoon() {
	select {
	case w.due <- struct{}{}:
	default:
	}
}

func (w *openWatches) run(ctx context.Context) {
	for ticks := time.Tick(watchCheckPeriod); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		case <-w.due:
			time.Sleep(watchCheckDelay)
		}
		began := time.Now()
		for key := range w.open.Range {
			if watch := key.(*openWatch); !w.isAllowed(ctx, watch) {
				watch.end()
			}
		}
		// This keeps the checks to a third of a core while many members join.
		time.Sleep(2 * time.Since(began))
	}
}

func (w *openWatches) isAllowed(ctx context.Context, watch *openWatch) bool {
	if _, isKnown, _ := w.server.Authentication.Authenticator.AuthenticateRequest(watch.credentials.Clone(ctx)); !isKnown {
		return false
	}
	decision, _, _ := w.server.Authorization.Authorizer.Authorize(ctx, watch.attributes)
	return decision == authorizer.DecisionAllow
}
