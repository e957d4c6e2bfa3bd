// Package waitfor waits inside Reconcile without hot loops, lost wake-ups or
// blocked workers.
//
// Make one [Waiter] per controller with [New], and add it to the controller with
// WatchesRawSource. In Reconcile, describe each wait as a [Wait] and pass it to
// [Waiter.Until]. If the [Outcome] does not proceed, return its Result.
//
// A wait has a [Subject] to check, a [Mode] that says how to come back, and a
// [Policy] that says what a timeout means. Its state is a condition in the
// owner's status, or with [StoreAnnotation] an annotation, so deadlines and attempt
// counts survive restarts.
package waitfor
