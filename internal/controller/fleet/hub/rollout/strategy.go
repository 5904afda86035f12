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

// Strategy is a rollout strategy that has been validated.
type Strategy struct {
	// allAtOnce is for the type All, and perGroup for ProgressivePerGroup. Progressive has neither.
	allAtOnce, perGroup bool

	mandatoryGroups  []clusterv1alpha1.MandatoryDecisionGroup
	maxConcurrency   countOrPercent
	maxFailures      countOrPercent
	minSuccessTime   time.Duration
	progressDeadline time.Duration
}

// ParseStrategy takes a strategy with the decision groups of its Placement, which are nil if that Placement is missing.
func ParseStrategy(spec clusterv1alpha1.RolloutStrategy, groups *clusterv1beta1.GroupStrategy) (Strategy, error) {
	if err := checkType(spec); err != nil {
		return Strategy{}, err
	}
	settings := settingsOf(spec)
	var groupSize intstr.IntOrString
	if groups != nil {
		groupSize = groups.ClustersPerDecisionGroup
	}
	maxConcurrency, err := parseCountOrPercent("maxConcurrency", cmp.Or(settings.MaxConcurrency, groupSize, intstr.FromString("100%")))
	if err != nil {
		return Strategy{}, err
	}
	maxFailures, err := parseCountOrPercent("maxFailures", settings.MaxFailures)
	if err != nil {
		return Strategy{}, err
	}
	progressDeadline, err := parseDeadline(settings.ProgressDeadline)
	if err != nil {
		return Strategy{}, err
	}
	mandatoryGroups := settings.MandatoryDecisionGroups.MandatoryDecisionGroups
	if err := checkGroupsExist(mandatoryGroups, groups); err != nil {
		return Strategy{}, err
	}
	return Strategy{
		allAtOnce:        spec.Type != clusterv1alpha1.Progressive && spec.Type != clusterv1alpha1.ProgressivePerGroup,
		perGroup:         spec.Type == clusterv1alpha1.ProgressivePerGroup,
		mandatoryGroups:  mandatoryGroups,
		maxConcurrency:   maxConcurrency,
		maxFailures:      maxFailures,
		minSuccessTime:   settings.MinSuccessTime.Duration,
		progressDeadline: progressDeadline,
	}, nil
}

func checkType(spec clusterv1alpha1.RolloutStrategy) error {
	strayProgressive := spec.Progressive != nil && spec.Type != clusterv1alpha1.Progressive
	strayPerGroup := spec.ProgressivePerGroup != nil && spec.Type != clusterv1alpha1.ProgressivePerGroup
	if strayProgressive || strayPerGroup {
		return fmt.Errorf("its type is %s, and it has the settings of another: "+
			"give the type Progressive with progressive, or ProgressivePerGroup with progressivePerGroup", cmp.Or(spec.Type, clusterv1alpha1.All))
	}
	return nil
}

// settingsOf returns the settings of any type of strategy in the form of Progressive, which has them all. It expects a checked type.
func settingsOf(spec clusterv1alpha1.RolloutStrategy) clusterv1alpha1.RolloutProgressive {
	var settings clusterv1alpha1.RolloutProgressive
	isAll := spec.Type != clusterv1alpha1.Progressive && spec.Type != clusterv1alpha1.ProgressivePerGroup
	switch {
	case spec.Progressive != nil:
		settings = *spec.Progressive
	case spec.ProgressivePerGroup != nil:
		settings.RolloutConfig = spec.ProgressivePerGroup.RolloutConfig
		settings.MandatoryDecisionGroups = spec.ProgressivePerGroup.MandatoryDecisionGroups
	case spec.All != nil && isAll:
		settings.ProgressDeadline = spec.All.ProgressDeadline
	}
	return settings
}

// parseDeadline returns zero for no deadline.
func parseDeadline(text string) (time.Duration, error) {
	if text == "" || text == "None" {
		return 0, nil
	}
	deadline, err := time.ParseDuration(text)
	if err != nil {
		return 0, fmt.Errorf("progressDeadline is %q: give a time such as 10m, or None", text)
	}
	return deadline, nil
}

// checkGroupsExist refuses a misspelt canary group, which would send the template to every cluster.
func checkGroupsExist(mandatory []clusterv1alpha1.MandatoryDecisionGroup, groups *clusterv1beta1.GroupStrategy) error {
	if groups == nil {
		return nil
	}
	for _, wanted := range mandatory {
		hasName := func(group clusterv1beta1.DecisionGroup) bool { return group.GroupName == wanted.GroupName }
		if wanted.GroupName != "" && !slices.ContainsFunc(groups.DecisionGroups, hasName) {
			return fmt.Errorf("the Placement has no decision group %q: add it there, or fix mandatoryDecisionGroups", wanted.GroupName)
		}
	}
	return nil
}

func (s Strategy) isMandatory(cluster Cluster) bool {
	return slices.ContainsFunc(s.mandatoryGroups, func(group clusterv1alpha1.MandatoryDecisionGroup) bool {
		if group.GroupName != "" {
			return group.GroupName == cluster.GroupName
		}
		return int(group.GroupIndex) == cluster.Group
	})
}

// countOrPercent is a count, or a percentage that is rounded up.
type countOrPercent struct{ value intstr.IntOrString }

func parseCountOrPercent(field string, value intstr.IntOrString) (countOrPercent, error) {
	if value.Type == intstr.String {
		// A count may be written in quotes.
		value = intstr.Parse(value.StrVal)
	}
	count, err := intstr.GetScaledValueFromIntOrPercent(&value, 100, true)
	if err != nil || count < 0 {
		return countOrPercent{}, fmt.Errorf("%s is %s: give a count, or a percentage such as 25%%", field, value.String())
	}
	return countOrPercent{value}, nil
}

func (c countOrPercent) of(total int) int {
	// parseCountOrPercent has checked the value.
	count, _ := intstr.GetScaledValueFromIntOrPercent(&c.value, total, true)
	return count
}
