package harness

import (
	_ "embed"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/manifest"
)

// FormerBroker is the RabbitmqCluster mq with its children, for LeaveBehind.
//
//go:embed formerbroker.yaml
var FormerBroker string

// FormerWorkload is the Deployment app, into which the reference runtime has projected the ServiceBinding db.
//
//go:embed formerworkload.yaml
var FormerWorkload string

// LeaveBehind creates objects and their status as an operator does that has no server-side apply.
// In the documents, $NAMESPACE is the namespace, and $UID(KIND/NAME) is that of an earlier one.
func (h *Hub) LeaveBehind(t testing.TB, namespace, text string) {
	t.Helper()
	const operator = client.FieldOwner("manager")
	known := []string{"$NAMESPACE", namespace}
	for part := range strings.SplitSeq(text, "\n---\n") {
		documents, err := manifest.Parse("test", []byte(strings.NewReplacer(known...).Replace(part)))
		Must(t, err)
		object := documents[0].Unstructured
		object.SetNamespace(namespace)
		body, err := object.MarshalJSON()
		hasStatus := object.Object["status"] != nil
		Must(t, err, h.Client.Create(t.Context(), object, operator, client.FieldValidation("Strict")))
		known = append(known, "$UID("+object.GetKind()+"/"+object.GetName()+")", string(object.GetUID()))
		if hasStatus {
			Must(t, h.Client.Status().Patch(t.Context(), object, client.RawPatch(types.MergePatchType, body), operator))
		}
	}
}
