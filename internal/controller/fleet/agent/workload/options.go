package workload

import (
	"cmp"
	"path"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"
)

// Executor returns the user with whose rights the work is applied. It is empty if that is the agent.
func Executor(work *workv1.ManifestWork) string {
	if work.Spec.Executor == nil {
		return ""
	}
	// An executor with no account must not get the agent's rights.
	account := workv1.ManifestWorkSubjectServiceAccount{}
	if given := work.Spec.Executor.Subject.ServiceAccount; given != nil {
		account = *given
	}
	return "system:serviceaccount:" + account.Namespace + ":" + account.Name
}

// IsOrphaned reports whether the work asks for the object to stay when the work is deleted or drops it.
func IsOrphaned(work *workv1.ManifestWork, id ID) bool {
	if strategyOf(configOf(work, id)) == workv1.UpdateStrategyTypeReadOnly {
		return true
	}
	option := work.Spec.DeleteOption
	if option == nil {
		return false
	}
	switch option.PropagationPolicy {
	case "", workv1.DeletePropagationPolicyTypeForeground:
		return false
	case workv1.DeletePropagationPolicyTypeSelectivelyOrphan:
		if option.SelectivelyOrphan == nil {
			return false
		}
		return slices.ContainsFunc(option.SelectivelyOrphan.OrphaningRules, func(rule workv1.OrphaningRule) bool {
			return matches(ID(rule), id)
		})
	}
	// Like Orphan, a policy that only a newer hub knows deletes nothing.
	return true
}

func configOf(work *workv1.ManifestWork, id ID) workv1.ManifestConfigOption {
	for _, config := range work.Spec.ManifestConfigs {
		if matches(config.ResourceIdentifier, id) {
			return config
		}
	}
	return workv1.ManifestConfigOption{}
}

func strategyOf(config workv1.ManifestConfigOption) workv1.UpdateStrategyType {
	if config.UpdateStrategy == nil {
		return workv1.UpdateStrategyTypeUpdate
	}
	return config.UpdateStrategy.Type
}

// matches takes a pattern whose name and namespace may have wildcards.
func matches(pattern, id ID) bool {
	if pattern.Group != id.Group || pattern.Resource != id.Resource || !matchesGlob(pattern.Name, id.Name) {
		return false
	}
	return id.Namespace == "" || matchesGlob(cmp.Or(pattern.Namespace, metav1.NamespaceDefault), id.Namespace)
}

// matchesGlob is false for a malformed pattern.
func matchesGlob(pattern, text string) bool {
	isMatch, _ := path.Match(pattern, text)
	return isMatch
}
