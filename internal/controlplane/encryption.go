package controlplane

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"slices"
	"sync/atomic"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage/value"
	"k8s.io/apiserver/pkg/storage/value/encrypt/secretbox"
	workv1 "open-cluster-management.io/api/work/v1"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controlplane/pki"
)

// encryptedPrefix is the one that the API server gives to secretbox with a key named key1. Every key here has that name.
const encryptedPrefix = "k8s:enc:secretbox:v1:key1:"

// encryptedResources hold Secrets, or manifests that may be Secrets.
var encryptedResources = []schema.GroupResource{
	{Resource: "secrets"},
	{Group: metalv1.GroupVersion.Group, Resource: "bmcsecrets"},
	{Group: workv1.GroupName, Resource: "manifestworks"},
	{Group: workv1.GroupName, Resource: "manifestworkreplicasets"},
	{Group: berthv1.GroupVersion.Group, Resource: "rolloutrecords"},
}

// encryption is the API server's transformer for those. Its own takes a minute to notice a new key, and does not say when it has.
type encryption struct {
	transformer atomic.Pointer[value.Transformer]
}

// use writes with the first key from now on.
func (e *encryption) use(keys []pki.EncryptionKey) {
	var each []value.PrefixTransformer
	for _, key := range keys {
		each = append(each, value.PrefixTransformer{Prefix: []byte(encryptedPrefix), Transformer: secretbox.NewSecretboxTransformer(key)})
	}
	e.transformer.Store(new(value.NewPrefixTransformers(nil, each...)))
}

func (e *encryption) TransformFromStorage(ctx context.Context, data []byte, about value.Context) ([]byte, bool, error) {
	return (*e.transformer.Load()).TransformFromStorage(ctx, data, about)
}

func (e *encryption) TransformToStorage(ctx context.Context, data []byte, about value.Context) ([]byte, error) {
	return (*e.transformer.Load()).TransformToStorage(ctx, data, about)
}

// encryptingOptions gives the transformer to the storage of the encrypted resources.
type encryptingOptions struct {
	generic.RESTOptionsGetter

	encryption *encryption
}

func (o encryptingOptions) GetRESTOptions(resource schema.GroupResource, example runtime.Object) (generic.RESTOptions, error) {
	options, err := o.RESTOptionsGetter.GetRESTOptions(resource, example)
	if err == nil && slices.Contains(encryptedResources, resource) {
		storage := *options.StorageConfig
		storage.Transformer = o.encryption
		options.StorageConfig = &storage
	}
	return options, err
}

// reencrypt puts every object under the present key, and returns how many were not. It goes to etcd itself, so no
// admission rule can refuse an old object. The API server may run meanwhile, and sees an edit that changes nothing.
func (e *encryption) reencrypt(ctx context.Context, s *store) (count int, _ error) {
	const page = 100
	for _, resource := range encryptedResources {
		prefix := path.Join(firstKey, resource.Group, resource.Resource) + "/"
		request := &pb.RangeRequest{Key: []byte(prefix), RangeEnd: []byte(clientv3.GetPrefixRangeEnd(prefix)), Limit: page}
		for hasMore := true; hasMore; {
			found, err := s.etcd.Server.Range(ctx, request)
			if err != nil {
				return count, err
			}
			rewritten, err := e.rewrite(ctx, s, found.Kvs)
			count += rewritten
			if err != nil {
				return count, err
			}
			hasMore = found.More
			if hasMore {
				request.Key = append(slices.Clone(found.Kvs[len(found.Kvs)-1].Key), 0)
			}
		}
	}
	return count, nil
}

func (e *encryption) rewrite(ctx context.Context, s *store, pairs []*mvccpb.KeyValue) (count int, _ error) {
	for _, pair := range pairs {
		content, isStale := pair.Value, true
		var err error
		if bytes.HasPrefix(content, []byte(encryptedPrefix)) {
			content, isStale, err = e.TransformFromStorage(ctx, content, value.DefaultContext(pair.Key))
		}
		if err != nil {
			return count, fmt.Errorf("no key in pki/ fits %s: %w; restore that folder from a copy", pair.Key, err)
		}
		if !isStale {
			continue
		}
		content, err = e.TransformToStorage(ctx, content, value.DefaultContext(pair.Key))
		if err != nil {
			return count, err
		}
		if err := s.replaceUnlessChanged(ctx, pair, content); err != nil {
			return count, fmt.Errorf("write %s: %w", pair.Key, err)
		}
		count++
	}
	// Without this, a store that is half full could not be rewritten.
	if size, _ := s.sizes(); count > 0 && size > s.limit/2 {
		return count, s.compactAll(ctx)
	}
	return count, nil
}
