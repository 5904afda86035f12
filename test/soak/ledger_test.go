package soak

import (
	"errors"
	"fmt"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/test/harness"
)

// absent is the serial of an object that does not exist, or is being deleted.
const absent = 0

// ledger has what the hub has acknowledged. Each kind has its own part, so that each can have its own writer.
type ledger map[*kind]*kindLedger

type kindLedger struct {
	// serials are by index.
	serials map[int]int
	// unanswered is a write that got no answer, and may or may not have been stored.
	unanswered   *version
	acknowledged int
}

func newLedger() ledger {
	l := ledger{}
	for _, k := range kinds {
		l[k] = &kindLedger{serials: map[int]int{}}
	}
	return l
}

// live lists the objects of the kinds that should exist.
func (l ledger) live(kinds ...*kind) (versions []version) {
	for _, k := range kinds {
		for index, serial := range l[k].serials {
			if serial != absent {
				versions = append(versions, version{object{k, index}, serial})
			}
		}
	}
	return versions
}

func serialOf(stored metav1.Object) int {
	serial, _ := strconv.Atoi(stored.GetAnnotations()[serialAnnotation])
	if stored.GetDeletionTimestamp() != nil {
		return absent
	}
	return serial
}

// write applies a version, or deletes the object, and enters that in the ledger.
func (w *environment) write(v version) error {
	page := w.ledger[v.kind]
	serial, err := w.send(v)
	if err != nil {
		page.unanswered = &v
		return fmt.Errorf("write %s: %w", v, err)
	}
	page.serials[v.index] = serial
	page.acknowledged++
	return nil
}

// send returns the serial that the object then has.
func (w *environment) send(v version) (int, error) {
	if v.serial == absent {
		return absent, client.IgnoreNotFound(w.hub.Client.Delete(w.Context(), &metav1.PartialObjectMetadata{
			TypeMeta:   metav1.TypeMeta{APIVersion: v.apiVersion, Kind: v.name},
			ObjectMeta: metav1.ObjectMeta{Namespace: v.namespace, Name: v.String()},
		}))
	}
	applied, err := w.hub.Apply(w.Context(), v.namespace, v.manifest(w))
	if err != nil {
		return absent, err
	}
	return serialOf(applied[0]), nil
}

// stored has the hub's objects of a kind by name, also those that are being deleted.
func (w *environment) stored(k *kind) map[string]metav1.Object {
	w.Helper()
	found := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: k.apiVersion, Kind: k.name + "List"}}
	harness.Must(w, w.hub.Client.List(w.Context(), found, client.InNamespace(k.namespace)))
	objects := map[string]metav1.Object{}
	for _, item := range found.Items {
		if item.Annotations[serialAnnotation] != "" {
			objects[item.Name] = &item
		}
	}
	return objects
}

// checkLedger fails if an acknowledged write is gone. It also finds out whether the unanswered writes were stored.
func (w *environment) checkLedger() (err error) {
	w.Helper()
	for k, page := range w.ledger {
		stored := w.stored(k)
		serialAt := func(index int) int {
			if found := stored[object{k, index}.String()]; found != nil {
				return serialOf(found)
			}
			return absent
		}
		if unanswered := page.unanswered; unanswered != nil && serialAt(unanswered.index) == unanswered.serial {
			page.serials[unanswered.index] = unanswered.serial
		}
		page.unanswered = nil
		for index, serial := range page.serials {
			if found := serialAt(index); found != serial {
				err = errors.Join(err, fmt.Errorf("an acknowledged write is gone: %s has the serial %d, not %d", object{k, index}, found, serial))
			}
		}
	}
	return err
}
