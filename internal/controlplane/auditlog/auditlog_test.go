package auditlog

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	auditinternal "k8s.io/apiserver/pkg/apis/audit"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"sigs.k8s.io/yaml"

	"berth.dev/berth/api"
)

func TestWhatIsRecorded(t *testing.T) {
	const agent = api.AgentUserPrefix + "paris:x"
	for request, want := range map[string]bool{
		"ana patch placements": true, "ana list placements": false, "ana get secrets": true, "own get secrets": false,
		"own delete manifestworks": true, "own update placements/status": false, "ana update placements/status": true,
		agent + " update manifestworks/status": false, agent + " update leases": false, agent + " patch manifestworks": true,
	} {
		fields := strings.Fields(request)
		attributes := authorizer.AttributesRecord{User: &user.DefaultInfo{Name: fields[0]}, Verb: fields[1], ResourceRequest: true}
		attributes.Resource, attributes.Subresource, _ = strings.Cut(fields[2], "/")
		if got := (Policy{OwnUsers: []string{"own"}}).records(attributes); got != want {
			t.Errorf("%s: got %t", request, got)
		}
	}
}

func TestChangedFieldsShowNoContent(t *testing.T) {
	var before, after map[string]any
	err := errors.Join(
		yaml.Unmarshal([]byte("{metadata: {generation: 1, labels: {a: x}}, data: {key: one}, spec: {a: {b: {c: 1}}, same: 1}}"), &before),
		yaml.Unmarshal([]byte("{metadata: {generation: 2}, data: {key: two}, spec: {a: {b: {c: 2}}, same: 1}}"), &after))
	if got := strings.Join(changedFields(nil, before, after), " "); err != nil || got != "data metadata.labels.a spec.a.b" {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestRefusalsCannotPushTheRestOut(t *testing.T) {
	folder, long := t.TempDir(), strings.Repeat("x", 100_000)
	log := New(folder)
	for range 10 * refusalBurst {
		log.ProcessEvents(&auditinternal.Event{
			RequestURI:     long,
			ObjectRef:      &auditinternal.ObjectReference{Resource: long, Name: long},
			SourceIPs:      strings.Split(long, ""),
			Annotations:    map[string]string{"reason": long},
			ResponseStatus: &metav1.Status{Code: http.StatusForbidden, Message: long},
		})
	}
	info, err := os.Stat(filepath.Join(folder, fileName))
	if err != nil || info.Size() == 0 || info.Size() > 1<<20 {
		t.Errorf("got %+v and %v", info, err)
	}
}

func TestTheLogIsBounded(t *testing.T) {
	folder := t.TempDir()
	log := New(folder)
	event := &auditinternal.Event{UserAgent: strings.Repeat("x", 1<<20)}
	for range megabytesPerFile * (olderFiles + 3) {
		if !log.ProcessEvents(event) {
			t.Fatal("an event was not written")
		}
	}
	// Old files are removed in the background.
	err := wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		files, err := filepath.Glob(filepath.Join(folder, "*"))
		return len(files) == olderFiles+1, err
	})
	if err != nil {
		t.Error(err)
	}
}
