// Package faults breaks an operator in many ways on a real API server, and checks
// that its waits and workflows keep their guarantees. See docs/reliability.md.
package faults
