package controlplane

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/cacher"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
)

// calmCaches gives the watch caches a clock of their own. There are over a hundred, and each would wake the process once a second.
type calmCaches struct{ generic.RESTOptionsGetter }

func (c calmCaches) GetRESTOptions(resource schema.GroupResource, example runtime.Object) (generic.RESTOptions, error) {
	options, err := c.RESTOptionsGetter.GetRESTOptions(resource, example)
	// Kubernetes keeps no cache of Events.
	if isEvents := resource.Resource == "events" && (resource.Group == "" || resource.Group == "events.k8s.io"); !isEvents {
		options.Decorator = cachedStorage
	}
	return options, err
}

func cachedStorage(config *storagebackend.ConfigForResource, prefix string, keyOf func(runtime.Object) (string, error),
	newObject, newList func() runtime.Object, attributesOf storage.AttrFunc, triggers storage.IndexerFuncs, indexers *cache.Indexers,
) (storage.Interface, factory.DestroyFunc, error) {
	stored, disconnect, err := generic.NewRawStorage(config, newObject, newList, prefix)
	if err != nil {
		return nil, nil, err
	}
	cached, err := cacher.NewCacherFromConfig(cacher.Config{
		Clock: wholeSeconds{}, Storage: stored, Versioner: storage.APIObjectVersioner{}, ResourcePrefix: prefix,
		GroupResource: config.GroupResource, Codec: config.Codec, EventsHistoryWindow: config.EventsHistoryWindow,
		NewFunc: newObject, NewListFunc: newList, KeyFunc: keyOf, GetAttrsFunc: attributesOf, IndexerFuncs: triggers, Indexers: indexers,
	})
	if err != nil {
		disconnect()
		return nil, nil, err
	}
	both := cacher.NewCacheDelegator(cached, stored)
	return both, sync.OnceFunc(func() {
		both.Stop()
		cached.Stop()
		disconnect()
	}), nil
}

// wholeSeconds lets timers of a second or more run on to the next whole second, so that they end together. No request waits for those.
type wholeSeconds struct{ clock.RealClock }

func (c wholeSeconds) NewTimer(d time.Duration) clock.Timer {
	return wholeSecondsTimer{c.RealClock.NewTimer(toWholeSecond(time.Now(), d))}
}

type wholeSecondsTimer struct{ clock.Timer }

func (t wholeSecondsTimer) Reset(d time.Duration) bool {
	return t.Timer.Reset(toWholeSecond(time.Now(), d))
}

func toWholeSecond(now time.Time, d time.Duration) time.Duration {
	if d < time.Second {
		return d
	}
	return d + time.Second - time.Duration(now.Add(d).Nanosecond())
}
