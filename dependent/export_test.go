package dependent

import "sigs.k8s.io/controller-runtime/pkg/client"

// RememberedOwners returns the number of owners that w keeps memory for.
func RememberedOwners[O client.Object](w *Workflow[O]) int { return len(w.workflow.Owners()) }
