package view

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller"
	"berth.dev/berth/internal/controller/fleet"
	"berth.dev/berth/internal/controller/fleet/hub/workreplicaset"
	"berth.dev/berth/internal/controller/gslb"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/controller/metal"
	"berth.dev/berth/internal/controller/mysql"
	"berth.dev/berth/internal/controller/placement"
	"berth.dev/berth/internal/controller/rabbitmq"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/runtime/status"
)

// Explanation says why an object is as it is.
type Explanation struct {
	report.Subject

	// Detail is nil unless the kind has more to say than its state. It prints the subject itself.
	Detail report.Printer
	// WaitsFor leads from the object to the root of its wait.
	WaitsFor []report.Subject
}

// Explainer serves one request, and reads each table once.
type Explainer struct {
	Client client.Client
	// Config is for asking database pods through the API server. Without one they are asked directly.
	Config *rest.Config

	rows map[[2]string]map[report.Ref]report.Row
}

func (x *Explainer) detailOf(kind schema.GroupKind) func(context.Context, client.Reader, client.ObjectKey) (report.Printer, error) {
	switch kind.Kind {
	case "PerconaServerMySQL":
		return mysql.Explainer(x.Config)
	case "Placement":
		return placement.Explain
	case "ManifestWorkReplicaSet":
		return func(ctx context.Context, reader client.Reader, key client.ObjectKey) (report.Printer, error) {
			return workreplicaset.Explain(ctx, reader, placement.Choose, key)
		}
	case "ServerClaim":
		return metal.Explain
	case "RabbitmqCluster":
		return rabbitmq.Explain
	case source.TodaysGslb.Kind:
		return gslb.Explainer(kind)
	}
	return nil
}

// KindsNamed returns those of that name that berth serves, the newest group first.
func KindsNamed(name string) (kinds []schema.GroupVersionKind) {
	for _, group := range slices.Compact(controller.All().Groups()) {
		for _, version := range kube.Scheme.PrioritizedVersionsForGroup(group) {
			if kind := version.WithKind(name); kube.Scheme.Recognizes(kind) && !slices.Contains(kinds, kind) {
				kinds = append(kinds, kind)
			}
		}
	}
	return kinds
}

// Explain tries the kinds in order, and fails with NotFound if none has the object.
func (x *Explainer) Explain(ctx context.Context, kinds []schema.GroupVersionKind, key client.ObjectKey) (*Explanation, error) {
	for _, kind := range kinds {
		object, err := readRaw(ctx, x.Client, kind, key)
		if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		return x.explain(ctx, kind, object)
	}
	return nil, apierrors.NewNotFound(schema.GroupResource{}, key.Name)
}

func (x *Explainer) explain(ctx context.Context, kind schema.GroupVersionKind, object client.Object) (e *Explanation, err error) {
	e = &Explanation{WaitsFor: []report.Subject{}}
	if detail := x.detailOf(kind.GroupKind()); detail != nil {
		e.Detail, err = detail(ctx, x.Client, client.ObjectKeyFromObject(object))
		if err != nil {
			return nil, err
		}
	}
	// The area's tables decide on all of its objects again, and add only what this one waits for.
	if decided, has := e.Detail.(interface{ CurrentOutcome() status.Outcome }); has && decided.CurrentOutcome().State == status.StateReady {
		e.Subject = report.SubjectOf(kind.Kind, object, decided.CurrentOutcome())
		return e, nil
	}
	ref := report.RefTo(kind.Kind, object)
	row, _, err := x.find(ctx, ref)
	if err != nil {
		return nil, err
	}
	e.Subject = report.SubjectOf(kind.Kind, object, row.Outcome)
	return e, x.follow(ctx, e, ref, row)
}

// follow goes on to the first cause that is not ready, until there is none.
func (x *Explainer) follow(ctx context.Context, e *Explanation, ref report.Ref, row report.Row) (err error) {
	seen := map[report.Ref]bool{ref: true}
	for isWaiting := row.State != status.StateReady; isWaiting; {
		causes := row.Causes
		if ref.Kind == "ManifestWorkReplicaSet" {
			works, err := fleet.WorksOf(ctx, x.Client, ref)
			causes = append(causes, works...)
			if err != nil && !apierrors.IsForbidden(err) {
				return err
			}
		}
		isWaiting = false
		for _, cause := range causes {
			next, exists, err := x.find(ctx, cause)
			// The chain ends where the user may not look.
			if err != nil && !apierrors.IsForbidden(err) {
				return err
			} else if exists && next.State != status.StateReady && !seen[cause] {
				ref, row, seen[cause], isWaiting = cause, next, true, true
				e.WaitsFor = append(e.WaitsFor, report.Subject{Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name, Outcome: row.Outcome})
				break
			}
		}
	}
	return nil
}

// find takes the row from an area's tables, so that explain and status agree.
func (x *Explainer) find(ctx context.Context, ref report.Ref) (_ report.Row, exists bool, _ error) {
	if ref.Kind == "Pod" || ref.Kind == "PersistentVolumeClaim" {
		return podOrClaim(ctx, x.Client, ref)
	}
	kinds := KindsNamed(ref.Kind)
	for _, a := range controller.Areas {
		if len(kinds) == 0 || !slices.Contains(a.Groups, kinds[0].Group) {
			continue
		}
		scope := [2]string{a.Name, ref.Namespace}
		if x.rows[scope] == nil {
			tables, err := a.Report(ctx, x.Client, ref.Namespace)
			if err != nil && !meta.IsNoMatchError(err) {
				return report.Row{}, false, err
			} else if x.rows == nil {
				x.rows = map[[2]string]map[report.Ref]report.Row{}
			}
			x.rows[scope] = report.Report(tables).Rows()
		}
		if row, found := x.rows[scope][ref]; found {
			return row, true, nil
		}
	}
	return unlisted(ctx, x.Client, kinds, ref)
}

// Print writes the object's own explanation, and then what it waits for.
func (e *Explanation) Print(w io.Writer) {
	if e.Detail != nil {
		e.Detail.Print(w)
	} else {
		e.Subject.Print(w)
	}
	for i, cause := range e.WaitsFor {
		if i == 0 {
			fmt.Fprintln(w, "\nIt waits for:")
		}
		fmt.Fprintf(w, "%*s", 2*i+2, "")
		cause.Print(w)
	}
}

// MarshalJSON adds waitsFor to the fields of the detail.
func (e *Explanation) MarshalJSON() ([]byte, error) {
	var first report.Printer = e.Subject
	if e.Detail != nil {
		first = e.Detail
	}
	own, err := json.Marshal(first)
	if err != nil {
		return nil, err
	}
	chain, err := json.Marshal(map[string][]report.Subject{"waitsFor": e.WaitsFor})
	if err != nil {
		return nil, err
	}
	return jsonpatch.MergePatch(own, chain)
}
