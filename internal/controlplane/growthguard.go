package controlplane

import (
	"context"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/kubernetes/pkg/kubeapiserver/admission/exclusion"

	"berth.dev/berth/internal/controlplane/quota"
)

// growthGuard refuses new and larger objects while the store is short of room.
type growthGuard struct {
	*admission.Handler

	disk *diskQuota
}

func newGrowthGuard(disk *diskQuota) growthGuard {
	return growthGuard{admission.NewHandler(admission.Create, admission.Update, admission.Delete), disk}
}

func (g growthGuard) Validate(_ context.Context, request admission.Attributes, _ admission.ObjectInterfaces) error {
	// This is asked before every write, because it also gives up the reserve in time.
	shortage := g.disk.shortage()
	if shortage == nil || writeOf(request).PassesWithNoRoom() {
		return nil
	}
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusInsufficientStorage, Reason: "InsufficientStorage", Message: shortage.Error(),
	}}
}

func writeOf(request admission.Attributes) quota.Write {
	who := request.GetUserInfo().GetName()
	resource := request.GetResource().GroupResource()
	return quota.Write{
		User:     who,
		IsOwn:    slices.Contains(ownUsers, who),
		Group:    resource.Group,
		IsStored: request.GetSubresource() != "token" && !slices.Contains(exclusion.Excluded(), resource),
		IsDelete: request.GetOperation() == admission.Delete,
		Before:   request.GetOldObject(),
		After:    request.GetObject(),
	}
}
