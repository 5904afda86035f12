// Command provisioner is the test cluster's default storage class. Each volume is a
// folder beneath the one that is named. Sizes are recorded, may grow, and are not enforced.
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/reference"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/runtime/kube"
)

const className = "local"

type provisioner struct {
	client.Client

	root string
}

func main() {
	ctx := context.Background()
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		log.Fatal(err)
	}
	p := provisioner{root: os.Args[1]}
	p.Client, err = kube.NewClient(kube.Configure(config))
	if err != nil {
		log.Fatal(err)
	}
	err = p.Create(ctx, &storagev1.StorageClass{
		ObjectMeta:  metav1.ObjectMeta{Name: className, Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}},
		Provisioner: "berth.dev/test", AllowVolumeExpansion: new(true),
	})
	if client.IgnoreAlreadyExists(err) != nil {
		log.Fatal(err)
	}
	for range time.Tick(500 * time.Millisecond) {
		if err := p.sync(ctx); err != nil {
			log.Print(err)
		}
	}
}

func (p provisioner) sync(ctx context.Context) error {
	var claims corev1.PersistentVolumeClaimList
	var volumes corev1.PersistentVolumeList
	if err := errors.Join(p.List(ctx, &claims), p.List(ctx, &volumes)); err != nil {
		return err
	}
	var errs []error
	for _, claim := range kube.Pointers(claims.Items) {
		switch {
		case ptr.Deref(claim.Spec.StorageClassName, "") != className:
		case claim.Spec.VolumeName == "":
			errs = append(errs, client.IgnoreAlreadyExists(p.provision(ctx, claim)))
		case claim.Status.Phase == corev1.ClaimBound:
			errs = append(errs, kube.UpdateStatus(ctx, p, claim, func() { claim.Status.Capacity = claim.Spec.Resources.Requests }))
		}
	}
	for _, volume := range kube.Pointers(volumes.Items) {
		if volume.Spec.StorageClassName == className && volume.Status.Phase == corev1.VolumeReleased {
			errs = append(errs, os.RemoveAll(filepath.Join(p.root, volume.Name)), p.Delete(ctx, volume))
		}
	}
	return errors.Join(errs...)
}

func (p provisioner) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	name := "pvc-" + string(claim.UID)
	path := filepath.Join(p.root, name)
	holder, err := reference.GetReference(kube.Scheme, claim)
	// The kubelet applies no fsGroup to a hostPath.
	if err := errors.Join(err, os.MkdirAll(path, 0o755), os.Chmod(path, 0o777)); err != nil {
		return err
	}
	return p.Create(ctx, &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{
		StorageClassName: className, ClaimRef: holder, Capacity: claim.Spec.Resources.Requests, AccessModes: claim.Spec.AccessModes,
		PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}},
	}})
}
