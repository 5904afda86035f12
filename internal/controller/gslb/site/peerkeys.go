package site

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/runtime/informer"
)

// watchPeerKeys follows the Secret that a member's agent keeps, and returns once that has been read.
// It has an informer of its own, so that a role which lacks the right costs the signatures, and not the answers.
func (s *Site) watchPeerKeys(ctx context.Context) error {
	clients, err := kubernetes.NewForConfigAndClient(s.cluster.GetConfig(), s.cluster.GetHTTPClient())
	if err != nil {
		return err
	}
	byName := fields.OneTermEqualSelector("metadata.name", api.PeerKeysSecret)
	source := toolscache.NewListWatchFromClient(clients.CoreV1().RESTClient(), "secrets", api.AgentNamespace, byName)
	secrets := toolscache.NewSharedIndexInformer(source, &corev1.Secret{}, 0, toolscache.Indexers{})
	handler, err := secrets.AddEventHandler(informer.OnChange(func(key client.ObjectKey) {
		var data map[string][]byte
		if secret, exists, _ := secrets.GetStore().GetByKey(key.String()); exists {
			data = secret.(*corev1.Secret).Data
		}
		if err := s.dns.keyring.Load(data); err != nil {
			log.FromContext(ctx).Error(err, "The keys of the peers cannot be read, and the last ones stay", "secret", key)
		}
		s.engine.PeerKeysChanged()
	}))
	if err != nil {
		return err
	}
	select {
	case <-handler.HasSyncedChecker().Done():
	case <-informer.Start(ctx, secrets, s.isRefusal(ctx)).Done():
	}
	return nil
}

// isRefusal picks a lack of the right. An API server that is starting forbids everything, so a watch that has once worked is retried.
func (s *Site) isRefusal(ctx context.Context) func(error) bool {
	return func(err error) bool {
		if !apierrors.IsForbidden(err) || s.Ready() {
			return false
		}
		log.FromContext(ctx).Error(err, "Answers to peers are not signed: take berth's roles from deploy/chart/rbac")
		return true
	}
}
