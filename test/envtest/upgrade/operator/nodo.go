//go:build nodo

package main

// oneTimeSteps is empty for the first release, which has no Do.
func oneTimeSteps(_, _ node) []node { return nil }
