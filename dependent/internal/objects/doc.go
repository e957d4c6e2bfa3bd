// Package objects decides and writes the Kubernetes objects of one workflow step. It knows no graph.
//
// A [Set] holds every input. A pass calls [Set.Desire] with what desired returned, then [Set.Ensure],
// and later [Set.Remove] with what package removal has decided. A Set with DryRun does the same
// with dry runs, and reports the same changes.
//
// Nothing is changed or deleted without proof that the workflow wrote it (see ownership.go), and
// every write has the version that was judged as its precondition.
package objects
