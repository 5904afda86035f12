package auditlog

import (
	"fmt"
	"net/http"
	"path/filepath"

	"gopkg.in/natefinch/lumberjack.v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	auditinternal "k8s.io/apiserver/pkg/apis/audit"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"k8s.io/apiserver/pkg/audit"
	logbackend "k8s.io/apiserver/plugin/pkg/audit/log"
)

const (
	fileName = "audit.log"
	// filePattern also matches the older files, whose names have a time, and so sort before the newest.
	filePattern      = "audit*.log"
	megabytesPerFile = 10
	olderFiles       = 9
	// maxText limits what a client chooses, so that a few requests cannot fill the log.
	maxText = 1024
)

// Log is the API server's audit backend.
type Log struct {
	audit.Backend

	folder string
}

// New keeps at most 100 MB in the folder.
func New(folder string) *Log {
	file := &lumberjack.Logger{Filename: filepath.Join(folder, fileName), MaxSize: megabytesPerFile, MaxBackups: olderFiles}
	return &Log{Backend: logbackend.NewBackend(file, logbackend.FormatJson, auditv1.SchemeGroupVersion), folder: folder}
}

// ProcessEvents implements audit.Sink.
func (l *Log) ProcessEvents(events ...*auditinternal.Event) bool {
	isWritten := true
	for _, event := range events {
		if !hasNoEffect(event) {
			isWritten = l.Backend.ProcessEvents(trimmed(event)) && isWritten
		}
	}
	return isWritten
}

// hasNoEffect picks dry runs, and writes that were allowed and left their object as it was, as most of a GitOps tool's do.
func hasNoEffect(event *auditinternal.Event) bool {
	if event.ObjectRef == nil || event.ResponseStatus == nil || event.ResponseStatus.Code >= http.StatusMultipleChoices {
		return false
	}
	isEdit := event.Verb == "update" || event.Verb == "patch"
	hasChanged := event.Annotations[fieldsAnnotation] != "" || event.Annotations[createdAnnotation] != ""
	return event.Annotations[dryRunAnnotation] != "" || isEdit && !hasChanged
}

// trimmed drops the text of a refusal, which may quote the Secret that was refused.
func trimmed(event *auditinternal.Event) *auditinternal.Event {
	event = event.DeepCopy()
	if status := event.ResponseStatus; status != nil {
		event.ResponseStatus = &metav1.Status{Code: status.Code, Reason: status.Reason}
	}
	event.RequestURI = fmt.Sprintf("%.*s", maxText, event.RequestURI)
	return event
}
