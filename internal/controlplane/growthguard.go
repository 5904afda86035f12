package controlplane

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/kubernetes/pkg/kubeapiserver/admission/exclusion"
)

// A small edit, such as that of berth drain, passes however little room there is.
const smallObject, smallGrowth = 64 << 10, 1 << 10

// agentPrefix begins the name of every member's agent, berth's or Open Cluster Management's.
const agentPrefix = "system:open-cluster-management:"

// growthGuard refuses new and larger objects while the store is short of room.
type growthGuard struct {
	*admission.Handler

	quota *diskQuota
}

func newGrowthGuard(quota *diskQuota) growthGuard {
	return growthGuard{admission.NewHandler(admission.Create, admission.Update, admission.Delete), quota}
}

func (g growthGuard) Validate(_ context.Context, request admission.Attributes, _ admission.ObjectInterfaces) error {
	// This is asked before every write, because it also gives up the reserve in time.
	shortage := g.quota.shortage()
	if shortage == nil || isEssential(request) || isSmallEdit(request) {
		return nil
	}
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusInsufficientStorage, Reason: "InsufficientStorage", Message: shortage.Error(),
	}}
}

func isEssential(request admission.Attributes) bool {
	resource := request.GetResource().GroupResource()
	switch who := request.GetUserInfo().GetName(); {
	case who == loopbackUser || who == user.APIServerUser:
		// A controller that could delete but not create would take work from one cluster and give it to no other.
		return true
	case request.GetOperation() == admission.Delete:
		return true
	case resource.Group == coordinationv1.GroupName || strings.HasPrefix(who, agentPrefix):
		// Leaders keep their terms, and members stay alive, certified and heard.
		return true
	}
	// Tokens and reviews are not stored.
	return request.GetSubresource() == "token" || slices.Contains(exclusion.Excluded(), resource)
}

func isSmallEdit(request admission.Attributes) bool {
	if request.GetOperation() != admission.Update {
		return false
	}
	if object, isObject := request.GetOldObject().(metav1.Object); isObject && object.GetDeletionTimestamp() != nil {
		return true
	}
	if equality.Semantic.DeepEqual(request.GetOldObject(), request.GetObject()) {
		return true
	}
	before, _ := json.Marshal(request.GetOldObject())
	after, err := json.Marshal(request.GetObject())
	return err == nil && len(after) <= min(len(before)+smallGrowth, smallObject)
}
