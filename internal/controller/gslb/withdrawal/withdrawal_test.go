package withdrawal

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

func clientWith(zone *k8gbv1.ZoneDelegation) client.Client {
	zone.Name = "z"
	return fake.NewClientBuilder().WithScheme(kube.Scheme).WithObjects(zone).Build()
}

func TestAPersonOutranksAnUninstall(t *testing.T) {
	for _, test := range []struct{ before, by, afterRequest, afterCancel string }{
		{"", ByUninstall, ByUninstall, ""},
		{ByPerson, ByUninstall, ByPerson, ByPerson},
		{ByUninstall, ByPerson, ByPerson, ""},
	} {
		zone := &k8gbv1.ZoneDelegation{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{k8gbv1.WithdrawAnnotation: test.before}}}
		c := clientWith(zone)
		expect := func(err error, want string) {
			t.Helper()
			zones, listErr := listZones(t.Context(), c)
			if err != nil || listErr != nil {
				t.Fatal(err, listErr)
			}
			if got := zones[0].Annotations[k8gbv1.WithdrawAnnotation]; got != want {
				t.Errorf("%+v: the annotation is %q, want %q", test, got, want)
			}
		}
		expect(Request(t.Context(), c, test.by), test.afterRequest)
		_, err := Cancel(t.Context(), c, test.by)
		expect(err, test.afterCancel)
	}
}

func TestProgress(t *testing.T) {
	for reason, want := range map[string]Progress{
		"Delegated":                {},
		"Withdrawing":              {},
		k8gbv1.ReasonWithdrawn:     {Done: true},
		k8gbv1.ReasonParentUnknown: {Done: true, Unchecked: true},
	} {
		zone := &k8gbv1.ZoneDelegation{}
		source.ZoneConditions(zone).Record(status.Waiting(reason, ""))
		if got := progressOf(zone); got.Done != want.Done || got.Unchecked != want.Unchecked {
			t.Errorf("%s: got %+v", reason, got)
		}
	}
}

func TestListLeavesOutAZoneThatNoControllerHasTakenUp(t *testing.T) {
	for want, finalizers := range [][]string{nil, {source.ZoneFinalizer}} {
		all, err := List(t.Context(), clientWith(&k8gbv1.ZoneDelegation{ObjectMeta: metav1.ObjectMeta{Finalizers: finalizers}}))
		if err != nil || len(all) != want {
			t.Errorf("with the finalizers %v: got %v and %v", finalizers, all, err)
		}
	}
}
