// Package dependent orders an owner's resources into a workflow. You declare
// each resource and what it needs first; the workflow applies it, waits until it
// is ready, reports on the owner's status, and deletes it in reverse order.
//
// [Object] and [Objects] declare steps for Kubernetes objects, [External] for any
// other resource, and [Wait] for something that another party manages. [Do] and
// [OnDelete] declare actions. Join the steps with [Step.After], build them once with
// [NewWorkflow], and call [Workflow.Reconcile] from your reconciler, also while the
// owner is being deleted.
//
// Every step is a [waitfor.Wait], with a status condition, a mode, a deadline
// and a timeout policy of its own. The workflow watches what it applies, so the
// controller needs no Owns line.
package dependent
