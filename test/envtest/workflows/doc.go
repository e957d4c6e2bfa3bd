// Package workflows tests package dependent against a real control plane.
package workflows
