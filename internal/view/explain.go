package view

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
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

// Explainer serves one request, and reads each table once.
type Explainer struct {
	Client client.Client
	// Config is for asking database pods through the API server. Without one they are asked directly.
	Config *rest.Config

	rows map[tableScope]map[report.Ref]report.Row
}

// tableScope is what one call of an area's Report covers.
type tableScope struct{ area, namespace string }

// detailFunc explains an object of a kind that has more to say than its state.
type detailFunc func(context.Context, client.Reader, client.ObjectKey) (report.Printer, error)

// detailOf returns nil for a kind that has no detail.
func (x *Explainer) detailOf(kind schema.GroupKind) detailFunc {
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
	case source.CurrentGslb.Kind:
		return gslb.Explainer(kind)
	}
	return nil
}

// KindsNamed returns the kinds of that name that berth serves, the newest group first.
func KindsNamed(name string) []schema.GroupVersionKind {
	var kinds []schema.GroupVersionKind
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
	object, err := findAny(ctx, x.Client, kinds, key)
	if err != nil {
		return nil, err
	}
	if object == nil {
		return nil, apierrors.NewNotFound(schema.GroupResource{}, key.Name)
	}
	kind := object.GroupVersionKind().GroupKind()
	e := &Explanation{WaitsFor: []report.Subject{}}
	if detail := x.detailOf(kind); detail != nil {
		e.Detail, err = detail(ctx, x.Client, client.ObjectKeyFromObject(object))
		if err != nil {
			return nil, err
		}
	}
	// Reading the area's tables would decide on all of its objects again, and a Ready object waits for none of them.
	decided, hasOutcome := e.Detail.(interface{ CurrentOutcome() status.Outcome })
	if hasOutcome && decided.CurrentOutcome().State == status.StateReady {
		e.Subject = report.SubjectOf(kind.Kind, object, decided.CurrentOutcome())
		return e, nil
	}
	ref := report.RefTo(kind.Kind, object)
	row, _, err := x.findRow(ctx, ref)
	if err != nil {
		return nil, err
	}
	e.Subject = report.SubjectOf(kind.Kind, object, row.Outcome)
	e.WaitsFor, err = x.waitChain(ctx, ref, row)
	if err != nil {
		return nil, err
	}
	return e, nil
}

// waitChain goes from an object to the first of its causes that is not ready, and on from there until there is none.
func (x *Explainer) waitChain(ctx context.Context, ref report.Ref, row report.Row) ([]report.Subject, error) {
	chain := []report.Subject{}
	visited := sets.New(ref)
	for row.State != status.StateReady {
		causes, err := x.causesOf(ctx, ref, row)
		if err != nil {
			return nil, err
		}
		causes = slices.DeleteFunc(causes, visited.Has)
		ref, row, err = x.firstNotReady(ctx, causes)
		if err != nil {
			return nil, err
		}
		if ref == (report.Ref{}) {
			break
		}
		visited.Insert(ref)
		chain = append(chain, report.Subject{Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name, Outcome: row.Outcome})
	}
	return chain, nil
}

func (x *Explainer) causesOf(ctx context.Context, ref report.Ref, row report.Row) ([]report.Ref, error) {
	causes := slices.Clone(row.Causes)
	if ref.Kind != "ManifestWorkReplicaSet" {
		return causes, nil
	}
	works, err := fleet.WorksOf(ctx, x.Client, ref)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	return append(causes, works...), nil
}

// firstNotReady returns an empty reference if each object is ready, is missing, or may not be read by the user.
func (x *Explainer) firstNotReady(ctx context.Context, refs []report.Ref) (report.Ref, report.Row, error) {
	for _, ref := range refs {
		row, exists, err := x.findRow(ctx, ref)
		if err != nil && !apierrors.IsForbidden(err) {
			return report.Ref{}, report.Row{}, err
		}
		if exists && row.State != status.StateReady {
			return ref, row, nil
		}
	}
	return report.Ref{}, report.Row{}, nil
}

// findRow takes the row from an area's tables, so that explain and status agree.
func (x *Explainer) findRow(ctx context.Context, ref report.Ref) (row report.Row, exists bool, err error) {
	switch ref.Kind {
	case "Pod":
		return podRow(ctx, x.Client, ref)
	case "PersistentVolumeClaim":
		return volumeClaimRow(ctx, x.Client, ref)
	}
	kinds := KindsNamed(ref.Kind)
	for _, area := range controller.Areas {
		if len(kinds) == 0 || !slices.Contains(area.Groups, kinds[0].Group) {
			continue
		}
		rows, err := x.rowsOf(ctx, area, ref.Namespace)
		if err != nil {
			return report.Row{}, false, err
		}
		if row, found := rows[ref]; found {
			return row, true, nil
		}
	}
	return unlistedRow(ctx, x.Client, kinds, ref)
}

func (x *Explainer) rowsOf(ctx context.Context, area controller.Area, namespace string) (map[report.Ref]report.Row, error) {
	scope := tableScope{area: area.Name, namespace: namespace}
	if rows, isRead := x.rows[scope]; isRead {
		return rows, nil
	}
	tables, err := area.Report(ctx, x.Client, namespace)
	// A user may have the right to get an object, and not to list all kinds of its area.
	if err != nil && !meta.IsNoMatchError(err) && !apierrors.IsForbidden(err) {
		return nil, err
	}
	if x.rows == nil {
		x.rows = map[tableScope]map[report.Ref]report.Row{}
	}
	x.rows[scope] = report.Report(tables).Rows()
	return x.rows[scope], nil
}
