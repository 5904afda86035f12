package auditlog

import (
	"fmt"
	"net/http"
	"path/filepath"
	"time"

	"golang.org/x/time/rate"
	"gopkg.in/natefinch/lumberjack.v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	auditinternal "k8s.io/apiserver/pkg/apis/audit"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"k8s.io/apiserver/pkg/audit"
	logbackend "k8s.io/apiserver/plugin/pkg/audit/log"
	"k8s.io/utils/lru"
)

const (
	fileName = "audit.log"
	// filePattern also matches the older files, whose names have a time, and so sort before the newest.
	filePattern      = "audit*.log"
	megabytesPerFile = 10
	olderFiles       = 9
	// maxText limits what a client chooses, so that a few requests cannot fill the log.
	maxText      = 512
	maxSourceIPs = 4
	// A user's refused requests are recorded up to this rate, since anyone with credentials can make any number of them.
	refusalPeriod = 10 * time.Second
	refusalBurst  = 100
	// refusedUsers is how many users' rates are remembered.
	refusedUsers = 10000
)

// Log is the API server's audit backend.
type Log struct {
	audit.Backend

	folder string
	// refusals has a *rate.Limiter for each user.
	refusals *lru.Cache
}

// New keeps at most 100 MB in the folder.
func New(folder string) *Log {
	file := &lumberjack.Logger{Filename: filepath.Join(folder, fileName), MaxSize: megabytesPerFile, MaxBackups: olderFiles}
	backend := logbackend.NewBackend(file, logbackend.FormatJson, auditv1.SchemeGroupVersion)
	return &Log{Backend: backend, folder: folder, refusals: lru.New(refusedUsers)}
}

// ProcessEvents implements audit.Sink.
func (l *Log) ProcessEvents(events ...*auditinternal.Event) bool {
	isWritten := true
	for _, event := range events {
		if !hasNoEffect(event) && !l.isOneRefusalTooMany(event) {
			isWritten = l.Backend.ProcessEvents(trimmed(event)) && isWritten
		}
	}
	return isWritten
}

func (l *Log) isOneRefusalTooMany(event *auditinternal.Event) bool {
	if event.ResponseStatus == nil || event.ResponseStatus.Code < http.StatusBadRequest {
		return false
	}
	limiter, isKnown := l.refusals.Get(event.User.Username)
	if !isKnown {
		limiter = rate.NewLimiter(rate.Every(refusalPeriod), refusalBurst)
		l.refusals.Add(event.User.Username, limiter)
	}
	return !limiter.(*rate.Limiter).Allow()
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
	texts := []*string{&event.RequestURI, &event.Verb, (*string)(&event.AuditID)}
	if ref := event.ObjectRef; ref != nil {
		texts = append(texts, &ref.APIGroup, &ref.APIVersion, &ref.Resource, &ref.Subresource, &ref.Namespace, &ref.Name)
	}
	for _, text := range texts {
		*text = fmt.Sprintf("%.*s", maxText, *text)
	}
	for key, text := range event.Annotations {
		event.Annotations[key] = fmt.Sprintf("%.*s", 2*maxText, text)
	}
	// The last is the address of the connection. The others come from headers.
	event.SourceIPs = event.SourceIPs[max(len(event.SourceIPs)-maxSourceIPs, 0):]
	return event
}
