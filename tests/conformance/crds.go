// Package conformance pins the Gateway API release that Chancery is held against.
//
// The Rust tests read the official CRDs from this dependency, in Go's module cache.
package conformance

import "sigs.k8s.io/gateway-api/pkg/consts"

// Version is the Gateway API release that go.mod requires.
const Version = consts.BundleVersion
