package payload

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/reconcile"
)

func TestArgumentsStayText(t *testing.T) {
	for arguments, isText := range map[string]bool{
		`ds=nocloud;s=x a="b c" $x a#b a||b`: true,
		"":                                   true,
		"a ${uuid}":                          false,
		"a && shell":                         false,
		"a ||":                               false,
		"; shell":                            false,
		"a\nshell":                           false,
		"a #b":                               false,
		strings.Repeat("a", maxArguments+1):  false,
	} {
		if err := checkArguments(arguments); (err == nil) != isText {
			t.Errorf("%q gave %v", arguments, err)
		}
	}
}

func TestNeededLayers(t *testing.T) {
	for _, test := range []struct {
		method      metalv1.BootMethod
		hasUserData bool
		offered     string
		// want is [] for an image that cannot boot.
		want string
	}{
		{metalv1.BootPXE, false, "kernel initramfs squashfs uki", "[kernel initramfs squashfs]"},
		{metalv1.BootPXE, false, "kernel uki", "[uki]"},
		{metalv1.BootUEFIHTTP, false, "kernel initramfs", "[]"},
		{metalv1.BootVirtualMedia, false, "iso uki squashfs", "[iso]"},
		{metalv1.BootVirtualMedia, true, "iso uki", "[uki]"},
		{metalv1.BootVirtualMedia, true, "iso", "[]"},
	} {
		claim := &metalv1.ServerClaim{Spec: metalv1.ServerClaimSpec{Boot: &metalv1.BootSpec{Method: test.method}}}
		if test.hasUserData {
			claim.Spec.UserDataRef = &corev1.LocalObjectReference{Name: "data"}
		}
		resolved := &metalv1.ResolvedImage{}
		for layerType := range strings.FieldsSeq(test.offered) {
			resolved.Layers = append(resolved.Layers, metalv1.ImageLayer{Type: metalv1.LayerType(layerType)})
		}
		needed, err := NeededLayers(claim, resolved)
		if fmt.Sprint(needed) != test.want || (err != nil) != (test.want == "[]") {
			t.Errorf("%+v: got %v, %v", test, needed, err)
		}
	}
}

func TestIgnitionIsChecked(t *testing.T) {
	for content, want := range map[string]string{
		`{"ignition": {"version": "3.4.0"}}`:            "",
		"\ufeff" + `{"ignition": {"version": "3.4.0"}}`: "",
		`{"ignition": {}}`:                              "BadIgnition",
		"variant: fcos\nversion: 1.5.0":                 "ButaneNotTranslated",
	} {
		_, err := ignitionIn(&corev1.Secret{Data: map[string][]byte{ignitionKey: []byte(content)}})
		if got := reconcile.OutcomeOf(err).Reason; got != want {
			t.Errorf("%q: got %q, want %q", content, got, want)
		}
	}
}

func TestUserDataComesOnlyFromTheClaimsNamespaceAndASecretOfItsType(t *testing.T) {
	for _, test := range []struct {
		namespace  string
		secretType corev1.SecretType
		want       string
	}{
		{"shop", userDataType, ""},
		{"shop", corev1.SecretTypeOpaque, "BadUserData"},
		{"default", userDataType, "SecretNotFound"},
	} {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: test.namespace, Name: "data"}, Type: test.secretType}
		claim := &metalv1.ServerClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "shop"}}
		claim.Spec.UserDataRef = &corev1.LocalObjectReference{Name: "data"}
		loader := &Loader{Secrets: fake.NewClientBuilder().WithObjects(secret).Build()}
		if _, err := loader.UserData(t.Context(), claim); reconcile.OutcomeOf(err).Reason != test.want {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}

func TestIgnitionAloneIsASecret(t *testing.T) {
	claim := &metalv1.ServerClaim{Spec: metalv1.ServerClaimSpec{IgnitionSecretRef: &corev1.LocalObjectReference{Name: "ignition"}}}
	if !HasSecrets(claim) {
		t.Error("the claim counts as having none")
	}
}
