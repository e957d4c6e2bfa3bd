// Package objects applies, takes over, replaces, prunes and deletes the Kubernetes
// objects of one workflow step. It knows no graph and no other step.
//
// A [Set] holds every input. A pass calls [Set.Plan] with what desired returned, then
// [Set.Ensure], and later [Set.Prune]. [Set.Remove] deletes the step's objects.
//
// Nothing is changed or deleted without proof that the workflow wrote it (see
// ownership.go), and every write has the version that was judged as its precondition.
package objects
