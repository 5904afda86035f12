package controlplane

import (
	"context"

	"gopkg.in/go-jose/go-jose.v2/jwt"
	"k8s.io/kubernetes/pkg/serviceaccount"
)

const tokenIssuer = "https://kubernetes.default.svc"

// tokenKeys signs and checks the tokens of service accounts with whichever key the hub has now. The API server would read a file only once.
type tokenKeys struct {
	certs *certificates
	// listeners are added while the API server is set up.
	listeners []serviceaccount.Listener
}

func (t *tokenKeys) GenerateToken(ctx context.Context, claims *jwt.Claims, privateClaims any) (string, error) {
	generator, err := serviceaccount.JWTTokenGenerator(tokenIssuer, t.certs.keys().TokenKey)
	if err != nil {
		return "", err
	}
	return generator.GenerateToken(ctx, claims, privateClaims)
}

func (t *tokenKeys) GetPublicKeys(ctx context.Context, keyIDHint string) []serviceaccount.PublicKey {
	getter, err := serviceaccount.StaticPublicKeysGetter([]any{t.certs.keys().TokenKey.Public()})
	if err != nil {
		return nil
	}
	return getter.GetPublicKeys(ctx, keyIDHint)
}

func (t *tokenKeys) GetCacheAgeMaxSeconds() int { return 60 }

func (t *tokenKeys) AddListener(listener serviceaccount.Listener) {
	t.listeners = append(t.listeners, listener)
}

// announce has the API server publish the present key.
func (t *tokenKeys) announce() {
	for _, listener := range t.listeners {
		listener.Enqueue()
	}
}
