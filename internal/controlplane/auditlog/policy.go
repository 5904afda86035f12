// Package auditlog keeps the audit log of the embedded API server, in Kubernetes' own format, and reads an object's history from it.
package auditlog

import (
	"slices"
	"strings"

	auditinternal "k8s.io/apiserver/pkg/apis/audit"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controlplane/hubapi"
)

var (
	writeVerbs = []string{"create", "update", "patch", "delete", "deletecollection"}
	// questionGroups have kinds that are created to ask something, and are not stored.
	questionGroups  = []string{"authentication.k8s.io", "authorization.k8s.io"}
	secretResources = []string{"secrets", "bmcsecrets"}
	// heartbeatResources are written all the time, and would push everything else out of the log.
	heartbeatResources = []string{"leases", "events", "sitereports"}
)

// Policy says which requests are recorded. It never records their bodies.
type Policy struct {
	// OwnUsers are those of the hub's own process.
	OwnUsers []string
}

// EvaluatePolicyRule implements audit.PolicyRuleEvaluator.
func (p Policy) EvaluatePolicyRule(request authorizer.Attributes) audit.RequestAuditConfig {
	if !p.records(request) {
		return audit.RequestAuditConfig{Level: auditinternal.LevelNone}
	}
	// A watch is recorded when it begins as well, since a kill of the hub would otherwise leave no trace of it.
	omitted := []auditinternal.Stage{auditinternal.StageRequestReceived}
	if request.GetVerb() != "watch" {
		omitted = append(omitted, auditinternal.StageResponseStarted)
	}
	return audit.RequestAuditConfig{Level: auditinternal.LevelMetadata, OmitStages: omitted}
}

func (p Policy) records(request authorizer.Attributes) bool {
	// Strangers could otherwise flush the log without any credentials.
	if request.GetUser() == nil {
		return false
	}
	user := request.GetUser().GetName()
	isOwn := slices.Contains(p.OwnUsers, user)
	isRoutine := isOwn || strings.HasPrefix(user, api.AgentUserPrefix)
	switch {
	case !request.IsResourceRequest():
		return request.GetPath() == hubapi.SnapshotRoute || request.GetVerb() != "get"
	case !slices.Contains(writeVerbs, request.GetVerb()):
		return !isOwn && slices.Contains(secretResources, request.GetResource())
	case request.GetSubresource() == "status":
		return !isRoutine
	}
	return !slices.Contains(questionGroups, request.GetAPIGroup()) && !slices.Contains(heartbeatResources, request.GetResource())
}
