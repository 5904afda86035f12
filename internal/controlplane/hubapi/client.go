package hubapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"k8s.io/client-go/rest"

	"berth.dev/berth/api"
)

// The errors that each command words in its own way.
var (
	ErrNotEmbedded  = errors.New("the API server is not that of this version of berth up")
	ErrForbidden    = errors.New("you may not do that")
	ErrUnauthorized = errors.New("the hub no longer takes this kubeconfig")
)

// Client calls the routes of one hub.
type Client struct{ Config *rest.Config }

// IsEmbedded reports whether the server is that of berth up. It needs no right.
func (c Client) IsEmbedded(ctx context.Context) bool {
	body, err := c.open(ctx, http.MethodGet, api.AuthorityRoute, nil)
	return err == nil && body.Close() == nil
}

// Snapshot returns the file's content, which the caller closes.
func (c Client) Snapshot(ctx context.Context) (io.ReadCloser, error) {
	return c.open(ctx, http.MethodGet, SnapshotRoute, nil)
}

// Kubeconfigs lists those that have not run out.
func (c Client) Kubeconfigs(ctx context.Context) ([]Kubeconfigs, error) {
	return call[[]Kubeconfigs](ctx, c, http.MethodGet, KubeconfigsRoute, nil)
}

// Revoke returns the user's kubeconfigs as they were before.
func (c Client) Revoke(ctx context.Context, user string) ([]Kubeconfigs, error) {
	return call[[]Kubeconfigs](ctx, c, http.MethodDelete, KubeconfigsRoute, url.Values{"user": {user}})
}

// Rotate replaces the keys. It does not wait for the members.
func (c Client) Rotate(ctx context.Context, keys Keys) (Rotation, error) {
	query := url.Values{"authority": {strconv.FormatBool(keys.Authority)}, "encryptionKey": {strconv.FormatBool(keys.EncryptionKey)}}
	return call[Rotation](ctx, c, http.MethodPost, RotationRoute, query)
}

// KeysOf reads the query of such a request.
func KeysOf(query url.Values) Keys {
	return Keys{Authority: query.Get("authority") == "true", EncryptionKey: query.Get("encryptionKey") == "true"}
}

// Rotation changes nothing.
func (c Client) Rotation(ctx context.Context) (Rotation, error) {
	return call[Rotation](ctx, c, http.MethodGet, RotationRoute, nil)
}

// EndRotation returns the members that it has shut out, as those that the rotation waited for.
func (c Client) EndRotation(ctx context.Context) (Rotation, error) {
	return call[Rotation](ctx, c, http.MethodDelete, RotationRoute, nil)
}

// History works for an object that has been deleted, too.
func (c Client) History(ctx context.Context, o Object) (History, error) {
	query := url.Values{"group": {o.Group}, "resource": {o.Resource}, "namespace": {o.Namespace}, "name": {o.Name}}
	return call[History](ctx, c, http.MethodGet, HistoryRoute, query)
}

// ObjectOf reads the query of a request for a history.
func ObjectOf(query url.Values) Object {
	return Object{Group: query.Get("group"), Resource: query.Get("resource"), Namespace: query.Get("namespace"), Name: query.Get("name")}
}

func call[T any](ctx context.Context, c Client, method, route string, query url.Values) (answer T, _ error) {
	body, err := c.open(ctx, method, route, query)
	if err != nil {
		return answer, err
	}
	defer body.Close()
	err = json.NewDecoder(body).Decode(&answer)
	return answer, err
}

func (c Client) open(ctx context.Context, method, route string, query url.Values) (io.ReadCloser, error) {
	httpClient, err := rest.HTTPClientFor(c.Config)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.Config.Host, "/")+route, nil)
	if err != nil {
		return nil, err
	}
	request.URL.RawQuery = query.Encode()
	response, err := httpClient.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusNotFound:
		return nil, ErrNotEmbedded
	case http.StatusForbidden:
		return nil, ErrForbidden
	case http.StatusUnauthorized:
		return nil, ErrUnauthorized
	}
	cause, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10))
	return nil, fmt.Errorf("the hub has failed: %s", strings.TrimSpace(string(cause)))
}
