package kube

import "strings"

// WithoutRefusedValue cuts the value from the API server's error about a field of the wrong type. A password that lacks its quotes is one.
func WithoutRefusedValue(message string) string {
	before, _, _ := strings.Cut(message, ", got &value.")
	return before
}
