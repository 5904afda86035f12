package kube

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// ReasonNotOwned is the reason of an object that waits because of ErrNotOwned.
const ReasonNotOwned = "NotOwned"

// ErrNotOwned means that an object has the wanted name and belongs to something else.
var ErrNotOwned = errors.New("it exists and belongs to something else")

// EnsureOwned creates or updates the named object, with edit setting what it
// should hold. One that the owner does not control is left alone.
func EnsureOwned(ctx context.Context, c client.Client, owner, object client.Object, edit func()) error {
	_, err := controllerutil.CreateOrUpdate(ctx, c, object, func() error {
		if object.GetResourceVersion() != "" && !metav1.IsControlledBy(object, owner) {
			return ErrNotOwned
		}
		edit()
		return controllerutil.SetControllerReference(owner, object, c.Scheme())
	})
	return err
}
