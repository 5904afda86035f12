package controlplane

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	"k8s.io/apiserver/pkg/authorization/authorizer"
	pathauthorizer "k8s.io/apiserver/pkg/authorization/path"
	"k8s.io/apiserver/pkg/authorization/union"
	"k8s.io/apiserver/pkg/endpoints/request"
	genericserver "k8s.io/apiserver/pkg/server"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controlplane/hubapi"
)

// routePrefix begins the paths of hubapi.
const routePrefix = "/berth/"

// prepareForRoutes spares the routes the API server's limit of a minute, and opens two of them to every user.
func prepareForRoutes(server *genericserver.Config) error {
	isLong := server.LongRunningFunc
	server.LongRunningFunc = func(r *http.Request, info *request.RequestInfo) bool {
		isSlow := r.URL.Path == hubapi.SnapshotRoute || r.URL.Path == hubapi.RotationRoute
		return isSlow || isLong(r, info)
	}
	open, err := pathauthorizer.NewAuthorizer([]string{api.AuthorityRoute, hubapi.HistoryRoute})
	if err != nil {
		return err
	}
	server.Authorization.Authorizer, err = union.New(
		union.NamedAuthorizer{AuthorizerName: "berth", Authorizer: open},
		union.NamedAuthorizer{AuthorizerName: "kubernetes", Authorizer: server.Authorization.Authorizer})
	return err
}

// routes takes the context of the hub, in which a rotation goes on when its client has hung up.
func (p *controlPlane) routes(ctx context.Context, rights authorizer.UnconditionalAuthorizer) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+hubapi.SnapshotRoute, p.serveSnapshot)
	mux.HandleFunc("GET "+api.AuthorityRoute, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(p.certs.keys().AuthorityPEM) })
	mux.Handle("GET "+hubapi.HistoryRoute, asJSON(func(r *http.Request) (hubapi.History, error) { return p.history(r, rights) }))
	mux.Handle("GET "+hubapi.KubeconfigsRoute, asJSON(func(*http.Request) ([]hubapi.Kubeconfigs, error) {
		return p.certs.listKubeconfigs(), nil
	}))
	mux.Handle("DELETE "+hubapi.KubeconfigsRoute, asJSON(p.revokeKubeconfigs))
	mux.Handle("GET "+hubapi.RotationRoute, asJSON(func(*http.Request) (hubapi.Rotation, error) { return p.rotation(ctx) }))
	mux.Handle("POST "+hubapi.RotationRoute, asJSON(func(r *http.Request) (hubapi.Rotation, error) {
		return p.rotate(ctx, hubapi.KeysOf(r.URL.Query()))
	}))
	mux.Handle("DELETE "+hubapi.RotationRoute, asJSON(func(*http.Request) (hubapi.Rotation, error) { return p.endRotation(ctx) }))
	return mux
}

func asJSON[T any](answer func(*http.Request) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		result, err := answer(r)
		switch {
		case errors.Is(err, hubapi.ErrForbidden):
			http.Error(w, err.Error(), http.StatusForbidden)
		case err != nil:
			http.Error(w, err.Error(), http.StatusInternalServerError)
		default:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(result)
		}
	})
}

func (p *controlPlane) history(r *http.Request, rights authorizer.UnconditionalAuthorizer) (hubapi.History, error) {
	object := hubapi.ObjectOf(r.URL.Query())
	asker, _ := request.UserFrom(r.Context())
	read := authorizer.AttributesRecord{
		User: asker, Verb: "get", ResourceRequest: true,
		APIGroup: object.Group, Resource: object.Resource, Namespace: object.Namespace, Name: object.Name,
	}
	if object.Resource == "namespaces" {
		// A role in a namespace lets its holder get that one alone.
		read.Namespace = object.Name
	}
	if decision, _, _ := rights.Authorize(r.Context(), read); decision != authorizer.DecisionAllow || object.Name == "" {
		return hubapi.History{}, hubapi.ErrForbidden
	}
	return p.audit.History(object)
}

// revokeKubeconfigs returns the user's kubeconfigs as they were. The data directory gets a new one if its own is among them.
func (p *controlPlane) revokeKubeconfigs(r *http.Request) ([]hubapi.Kubeconfigs, error) {
	name := r.URL.Query().Get("user")
	before := slices.DeleteFunc(p.certs.listKubeconfigs(), func(held hubapi.Kubeconfigs) bool { return held.User != name })
	err := p.certs.issued.Revoke(name)
	p.watches.checkSoon()
	p.certs.exportKubeconfigExpiry()
	return before, errors.Join(err, p.certs.renew())
}
