// Package testbed is what this repository's suites share: one control plane per
// test binary, a namespace and a manager per test, and a transport that records
// API requests and injects faults.
//
// A suite calls [Main] from its TestMain. KUBEWAIT_LEGACY_QUEUE=1 runs every
// manager on controller-runtime's legacy work queue.
package testbed
