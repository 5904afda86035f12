package adopt

import (
	"context"

	perconav1 "berth.dev/berth/api/percona/v1"
)

func (p *preflight) checkPercona(context.Context) error {
	p.warnAbout(p.objectsOf(perconav1.GroupVersion.WithKind("PerconaServerMySQL").GroupKind()),
		"its pods go on running, but berth cannot manage them, and nothing backs them up. "+
			"Make a new cluster that follows it, as docs/from-percona.md shows")
	return nil
}
