// Package engine runs a pass over one owner: check, decide, save, report.
//
// Package waitfor is its public face, and documents the names that the two share.
// Workflows and rollout gates convert a waitfor.Waiter or waitfor.Pass to reach the rest.
package engine
