package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
	clusterv1alpha1 "open-cluster-management.io/api/cluster/v1alpha1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
)

// Pace is a rollout strategy that has been checked.
type Pace struct {
	atOnce, perGroup         bool
	mandatory                []clusterv1alpha1.MandatoryDecisionGroup
	concurrency, maxFailures share
	soak, deadline           time.Duration
}

// share is a count, or a percentage that is rounded up.
type share intstr.IntOrString

func (s share) of(total int) int {
	count, _ := intstr.GetScaledValueFromIntOrPercent((*intstr.IntOrString)(&s), total, true)
	return count
}

func shareOf(field string, value intstr.IntOrString) (share, error) {
	if value.Type == intstr.String {
		value = intstr.Parse(value.StrVal)
	}
	if count, err := intstr.GetScaledValueFromIntOrPercent(&value, 100, true); err != nil || count < 0 {
		return share{}, fmt.Errorf("%s is %s: give a count, or a percentage such as 25%%", field, value.String())
	}
	return share(value), nil
}

// PaceOf takes the strategy with the grouping of the Placement that it is for, or nil if that Placement is missing.
func PaceOf(strategy clusterv1alpha1.RolloutStrategy, grouping *clusterv1beta1.GroupStrategy) (p Pace, err error) {
	var groupSize intstr.IntOrString
	if grouping != nil {
		groupSize = grouping.ClustersPerDecisionGroup
	}
	var config clusterv1alpha1.RolloutConfig
	var concurrency intstr.IntOrString
	if strategy.Progressive != nil && strategy.Type != clusterv1alpha1.Progressive || strategy.ProgressivePerGroup != nil && strategy.Type != clusterv1alpha1.ProgressivePerGroup {
		return p, fmt.Errorf("its type is %s, and it has the settings of another: give the type Progressive with progressive, or ProgressivePerGroup with progressivePerGroup", cmp.Or(strategy.Type, clusterv1alpha1.All))
	}
	switch strategy.Type {
	case clusterv1alpha1.Progressive:
		if s := strategy.Progressive; s != nil {
			config, p.mandatory, concurrency = s.RolloutConfig, s.MandatoryDecisionGroups.MandatoryDecisionGroups, s.MaxConcurrency
		}
	case clusterv1alpha1.ProgressivePerGroup:
		p.perGroup = true
		if strategy.ProgressivePerGroup != nil {
			config, p.mandatory = strategy.ProgressivePerGroup.RolloutConfig, strategy.ProgressivePerGroup.MandatoryDecisionGroups.MandatoryDecisionGroups
		}
	default:
		p.atOnce = true
		if strategy.All != nil {
			config.ProgressDeadline = strategy.All.ProgressDeadline
		}
	}
	p.concurrency, err = shareOf("maxConcurrency", cmp.Or(concurrency, groupSize, intstr.FromString("100%")))
	if err != nil {
		return p, err
	}
	p.maxFailures, err = shareOf("maxFailures", config.MaxFailures)
	if err != nil {
		return p, err
	}
	p.soak = config.MinSuccessTime.Duration
	if config.ProgressDeadline != "" && config.ProgressDeadline != "None" {
		p.deadline, err = time.ParseDuration(config.ProgressDeadline)
		if err != nil {
			return p, fmt.Errorf("progressDeadline is %q: give a time such as 10m, or None", config.ProgressDeadline)
		}
	}
	if grouping == nil {
		return p, nil
	}
	for _, wanted := range p.mandatory {
		// A misspelt canary group would send the template to everyone.
		if wanted.GroupName != "" && !slices.ContainsFunc(grouping.DecisionGroups, func(g clusterv1beta1.DecisionGroup) bool { return g.GroupName == wanted.GroupName }) {
			return p, fmt.Errorf("the Placement has no decision group %q: add it there, or mend mandatoryDecisionGroups", wanted.GroupName)
		}
	}
	return p, nil
}

func (p Pace) isMandatory(cluster Cluster) bool {
	return slices.ContainsFunc(p.mandatory, func(group clusterv1alpha1.MandatoryDecisionGroup) bool {
		if group.GroupName != "" {
			return group.GroupName == cluster.GroupName
		}
		return int(group.GroupIndex) == cluster.Group
	})
}
