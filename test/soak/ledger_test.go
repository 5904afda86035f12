package soak

import (
	"errors"
	"fmt"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// absent is the stamp of an object that does not exist, or is being deleted.
const absent = 0

// ledger has what the hub has acknowledged. Each kind has its own page, so that each can have its own writer.
type ledger map[*kind]*page

type page struct {
	// stamps are by index.
	stamps map[int]int
	// doubt is a write that got no answer, and may or may not have been stored.
	doubt        *version
	acknowledged int
}

func newLedger() ledger {
	l := ledger{}
	for _, k := range kinds {
		l[k] = &page{stamps: map[int]int{}}
	}
	return l
}

// live lists the objects of the kinds that should exist.
func (l ledger) live(kinds ...*kind) (versions []version) {
	for _, k := range kinds {
		for index, stamp := range l[k].stamps {
			if stamp != absent {
				versions = append(versions, version{object{k, index}, stamp})
			}
		}
	}
	return versions
}

func stampOf(stored metav1.Object) int {
	stamp, _ := strconv.Atoi(stored.GetAnnotations()[stampAnnotation])
	if stored.GetDeletionTimestamp() != nil {
		return absent
	}
	return stamp
}

// write applies a version, or deletes the object, and enters that in the ledger.
func (w *world) write(v version) error {
	page := w.ledger[v.kind]
	stamp, err := w.send(v)
	if err != nil {
		page.doubt = &v
		return fmt.Errorf("write %s: %w", v, err)
	}
	page.stamps[v.index] = stamp
	page.acknowledged++
	return nil
}

// send returns the stamp that the object then has.
func (w *world) send(v version) (int, error) {
	if v.stamp == absent {
		return absent, client.IgnoreNotFound(w.hub.Client.Delete(w.Context(), &metav1.PartialObjectMetadata{
			TypeMeta: metav1.TypeMeta{APIVersion: v.apiVersion, Kind: v.name}, ObjectMeta: metav1.ObjectMeta{Namespace: v.namespace, Name: v.String()},
		}))
	}
	applied, err := w.hub.Apply(w.Context(), v.namespace, v.manifest(w))
	if err != nil {
		return absent, err
	}
	return stampOf(applied[0]), nil
}

// stored has the hub's objects of a kind by name, also those that are being deleted.
func (w *world) stored(k *kind) map[string]metav1.Object {
	w.Helper()
	found := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: k.apiVersion, Kind: k.name + "List"}}
	w.must(w.hub.Client.List(w.Context(), found, client.InNamespace(k.namespace)))
	objects := map[string]metav1.Object{}
	for _, item := range found.Items {
		if item.Annotations[stampAnnotation] != "" {
			objects[item.Name] = &item
		}
	}
	return objects
}

// checkLedger fails if an acknowledged write is gone. It also settles the doubts.
func (w *world) checkLedger() (err error) {
	w.Helper()
	for k, page := range w.ledger {
		stored := w.stored(k)
		stampAt := func(index int) int {
			if found := stored[object{k, index}.String()]; found != nil {
				return stampOf(found)
			}
			return absent
		}
		if doubt := page.doubt; doubt != nil && stampAt(doubt.index) == doubt.stamp {
			page.stamps[doubt.index] = doubt.stamp
		}
		page.doubt = nil
		for index, stamp := range page.stamps {
			if found := stampAt(index); found != stamp {
				err = errors.Join(err, fmt.Errorf("an acknowledged write is gone: %s has the stamp %d, not %d", object{k, index}, found, stamp))
			}
		}
	}
	return err
}
