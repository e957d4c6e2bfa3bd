// Package tutorial tests the three stages of the operator in docs/tutorial.md: packages
// empty, onewait and workflow.
package tutorial
