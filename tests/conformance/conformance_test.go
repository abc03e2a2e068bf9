// Package conformance runs the official Gateway API suite against the current kubeconfig.
//
// This module also pins the release whose CRDs the Rust tests read, from Go's module cache.
package conformance

import (
	"testing"

	"sigs.k8s.io/gateway-api/conformance"
)

func TestConformance(t *testing.T) {
	conformance.RunConformance(t)
}
