// Package pages forwards to the package decisions, for test/soak.
package pages

import "berth.dev/berth/internal/controller/placement/decisions"

// The functions that test/soak calls.
var (
	Read     = decisions.Read
	Clusters = decisions.Clusters
)
