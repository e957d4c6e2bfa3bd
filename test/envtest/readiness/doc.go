// Package readiness tests package condition against real workload controllers
// and the real kubectl. It exports nothing.
package readiness
