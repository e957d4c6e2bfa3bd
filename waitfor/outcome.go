package waitfor

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/engine"
)

// Outcome is where one or more waits stand. The zero value does not proceed.
type Outcome engine.Outcome

// Proceed reports whether every wait is met, or released by the Proceed policy.
func (o Outcome) Proceed() bool { return engine.Outcome(o).Proceed() }

// Met reports whether every wait is met.
func (o Outcome) Met() bool { return engine.Outcome(o).Met() }

// TimedOut reports whether some wait has reached its deadline or spent its attempts.
func (o Outcome) TimedOut() bool { return engine.Outcome(o).TimedOut() }

// Checked reports whether some subject was checked. None is when a reconcile
// comes before the next attempt is due, while a Probe is remembered, or after a wait
// with Once has been met.
func (o Outcome) Checked() bool { return engine.Outcome(o).Checked() }

// Condition returns the named condition as it was just decided. Its text can be
// newer than the stored one, which changes at most every 30 seconds.
func (o Outcome) Condition(name string) (metav1.Condition, bool) {
	return engine.Outcome(o).Condition(name)
}

// Verdict returns what the named wait's subject last said, with no text of the waiter's in it.
// A selection or a group has the Reason of the member that decides it.
// It is about the subject alone: it may be Pending after a timeout, or Met before StableFor
// has passed. After a failed check it is Unknown, with [ReasonCheckFailed] and the error's text.
//
// If the check was skipped, it is the last check's verdict, after a restart too. Its
// Message is then the stored one, which may be older or cut. It reports false for a wait
// that did not run, as for a paused or stale owner.
func (o Outcome) Verdict(name string) (condition.Verdict, bool) {
	return engine.Outcome(o).Verdict(name)
}

// Result is what Reconcile should return: the ordinary errors if there are any,
// else the terminal errors, else the shortest requeue. The waiter has put its
// timers on the queue too, so returning something else loses no deadline.
func (o Outcome) Result() (reconcile.Result, error) { return engine.Outcome(o).Result() }
