package schedule

import (
	"fmt"
	"strings"
	"time"

	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"

	"berth.dev/berth/api"
)

// maxTolerationSeconds, a century, keeps any tolerationSeconds from overflowing a Duration.
const maxTolerationSeconds = 100 * 365 * 24 * 60 * 60

type tolerations []clusterv1beta1.Toleration

func (ts tolerations) validate() error {
	for i, t := range ts {
		exists := t.Operator == clusterv1beta1.TolerationOpExists
		switch {
		case !exists && t.Operator != "" && t.Operator != clusterv1beta1.TolerationOpEqual:
			return fmt.Errorf("spec.tolerations[%d]: unknown operator %q; use Equal or Exists", i, t.Operator)
		case !exists && t.Key == "":
			return fmt.Errorf("spec.tolerations[%d]: give a key, or use the operator Exists to tolerate every taint", i)
		case exists && t.Value != "":
			return fmt.Errorf("spec.tolerations[%d]: the operator Exists takes no value; remove the value, or use Equal", i)
		}
	}
	return nil
}

// tolerate reports whether the taint is tolerated now, and until when. The zero time means for ever.
func (ts tolerations) tolerate(taint *clusterv1.Taint, now time.Time) (tolerated bool, until time.Time) {
	added := taint.TimeAdded.Time
	if added.IsZero() {
		added = now
	}
	for _, t := range ts {
		if !api.Tolerates(&t, taint) {
			continue
		}
		if t.TolerationSeconds == nil {
			return true, time.Time{}
		}
		seconds := max(min(*t.TolerationSeconds, maxTolerationSeconds), -maxTolerationSeconds)
		end := added.Add(time.Duration(seconds) * time.Second)
		if now.Before(end) && end.After(until) {
			tolerated, until = true, end
		}
	}
	return tolerated, until
}

// taintEffects is what a cluster's taints mean to one Placement.
type taintEffects struct {
	// blocking is a taint that drops the cluster.
	blocking *clusterv1.Taint
	// avoided counts the PreferNoSelect taints that are not tolerated.
	avoided int
	// expires is when the first toleration in use runs out.
	expires time.Time
}

func (ts tolerations) effects(c *cluster, selected bool, now time.Time) taintEffects {
	var e taintEffects
	for i := range c.taints {
		taint := &c.taints[i]
		tolerated, until := ts.tolerate(taint, now)
		switch {
		case tolerated:
			e.expires = earliest(e.expires, until)
		case taint.Effect == clusterv1.TaintEffectPreferNoSelect:
			e.avoided++
		case taint.Effect != clusterv1.TaintEffectNoSelectIfNew || !selected:
			return taintEffects{blocking: taint}
		}
	}
	return e
}

// alwaysReject reports whether taints keep a cluster from being newly selected, whatever the time is.
func (ts tolerations) alwaysReject(c *cluster) bool {
	return len(ts) == 0 && ts.effects(c, false, time.Time{}).blocking != nil
}

type printedTaint clusterv1.Taint

func (t *printedTaint) String() string {
	return strings.TrimSuffix(t.Key+"="+t.Value, "=") + ":" + string(t.Effect)
}

// earliest takes the zero time for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}
