// Package reschedule decides when to try again.
//
// A [Backoff] spaces the attempts of a wait. [Progress] is the attempt state
// that a wait keeps in its status condition, so that it survives a restart.
// [Limit] bounds how often a failing Reconciler is retried.
package reschedule
