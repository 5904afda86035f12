package auditlog

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"strings"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"berth.dev/berth/internal/controlplane/hubapi"
)

// maxChanges is how many of an object's latest changes a history has.
const maxChanges = 1000

// History reads the whole log.
func (l *Log) History(object hubapi.Object) (hubapi.History, error) {
	history := hubapi.History{Changes: []hubapi.Change{}}
	folder := os.DirFS(l.folder)
	names, err := fs.Glob(folder, filePattern)
	if err != nil {
		return history, err
	}
	for _, name := range names {
		content, err := fs.ReadFile(folder, name)
		// The oldest file may have been dropped meanwhile.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return history, err
		}
		addChanges(&history, object, content)
	}
	history.Changes = history.Changes[max(len(history.Changes)-maxChanges, 0):]
	return history, nil
}

func addChanges(history *hubapi.History, object hubapi.Object, content []byte) {
	// A string always has a JSON form.
	name, _ := json.Marshal(object.Name)
	for line := range bytes.Lines(content) {
		mayMatter := history.Since.IsZero() || bytes.Contains(line, name) || bytes.Contains(line, []byte(`"deletecollection"`))
		var event auditv1.Event
		// A full disk can leave half of a line.
		if !mayMatter || json.Unmarshal(line, &event) != nil {
			continue
		}
		if history.Since.IsZero() {
			history.Since = event.StageTimestamp.Time
		}
		if action := actionOn(object, &event); action != "" {
			history.Changes = append(history.Changes, changeOf(&event, action))
		}
	}
}

// actionOn is empty unless the request has changed the object.
func actionOn(object hubapi.Object, event *auditv1.Event) string {
	target := event.ObjectRef
	if target == nil || event.ResponseStatus == nil || event.ResponseStatus.Code >= http.StatusMultipleChoices {
		return ""
	}
	// A request for a namespace counts as being in it.
	isInNamespace := target.Namespace == object.Namespace || object.Resource == "namespaces"
	if target.APIGroup != object.Group || target.Resource != object.Resource || !isInNamespace {
		return ""
	}
	switch {
	case event.Annotations[createdAnnotation] == object.Name:
		return "created"
	case event.Annotations[fieldsAnnotation] != "" && target.Name == object.Name:
		return "changed"
	case event.Verb == "delete" && target.Name == object.Name:
		return "deleted"
	case event.Verb == "deletecollection":
		return "deleted-collection"
	}
	return ""
}

func changeOf(event *auditv1.Event, action string) hubapi.Change {
	change := hubapi.Change{
		Time:        event.StageTimestamp.Time,
		User:        event.User.Username,
		Action:      action,
		Subresource: event.ObjectRef.Subresource,
		Fields:      strings.Fields(event.Annotations[fieldsAnnotation]),
	}
	change.Client, _, _ = strings.Cut(event.UserAgent, "/")
	if event.ImpersonatedUser != nil {
		change.As = event.ImpersonatedUser.Username
	}
	return change
}
