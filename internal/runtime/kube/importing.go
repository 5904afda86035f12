package kube

import (
	"k8s.io/apimachinery/pkg/labels"

	"berth.dev/berth/api"
)

// NotImporting selects the objects that controllers may see. Its text is constant, and always parses.
var NotImporting, _ = labels.Parse("!" + api.ImportingLabel)
