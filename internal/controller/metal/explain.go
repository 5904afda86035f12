package metal

import (
	"context"
	"fmt"
	"io"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/assign"
	"berth.dev/berth/internal/controller/metal/pool"
	"berth.dev/berth/internal/runtime/report"
)

// Explanation says why a claim has its server, or has none.
type Explanation struct {
	report.Subject

	Servers []assign.Verdict `json:"servers"`
}

// Explain goes through the servers for one claim.
func Explain(ctx context.Context, reader client.Reader, key client.ObjectKey) (report.Printer, error) {
	claim := &metalv1.ServerClaim{}
	if err := reader.Get(ctx, key, claim); err != nil {
		return nil, err
	}
	state, err := pool.Read(ctx, reader)
	if apierrors.IsForbidden(err) {
		return &Explanation{Subject: report.SubjectOf("ServerClaim", claim, storedOutcome(claim)), Servers: []assign.Verdict{}}, nil
	}
	if err != nil {
		return nil, err
	}
	outcome := claimOutcome(claim, state.ServerOf(claim), waitReasons(state)[claim.UID], time.Now())
	return &Explanation{
		Subject: report.SubjectOf("ServerClaim", claim, outcome),
		Servers: assign.Explain(state.TaintedServers(), claim),
	}, nil
}

// Print writes a line for each server.
func (e *Explanation) Print(w io.Writer) {
	e.Subject.Print(w)
	lines := [][]string{{"server", "why"}}
	for _, verdict := range e.Servers {
		lines = append(lines, []string{verdict.Server, verdict.Why})
	}
	if len(e.Servers) > 0 {
		fmt.Fprintln(w)
		report.Columns(w, lines)
	}
}
