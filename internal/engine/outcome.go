package engine

import (
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/status"
)

// Outcome is where one or more waits stand. The zero value does not proceed.
type Outcome struct {
	proceed, met, timedOut, checked bool
	// outdated is set when the owner has changed since it was read. Whatever was
	// decided is void, and the only thing to do is to come back.
	outdated bool
	requeue  time.Duration
	// The two kinds of error stay apart: one terminal error in a chain would stop
	// the controller from retrying the others.
	ordinary, terminal []error
	results            []status.Result
}

// Proceed is documented in package waitfor.
func (o Outcome) Proceed() bool { return o.proceed }

// Met is documented in package waitfor.
func (o Outcome) Met() bool { return o.met }

// TimedOut is documented in package waitfor.
func (o Outcome) TimedOut() bool { return o.timedOut && !o.outdated }

// Checked is documented in package waitfor.
func (o Outcome) Checked() bool { return o.checked }

// Condition is documented in package waitfor.
func (o Outcome) Condition(name string) (metav1.Condition, bool) {
	// Under StoreAnnotation a wait and a condition may share a name. The later one counts.
	for _, result := range slices.Backward(o.results) {
		if result.Condition.Type == name {
			return result.Condition, true
		}
	}
	return metav1.Condition{}, false
}

// Verdict is documented in package waitfor.
func (o Outcome) Verdict(name string) (condition.Verdict, bool) {
	for i := range o.results {
		if result := &o.results[i]; result.Condition.Type == name && result.HasVerdict {
			return result.Verdict, true
		}
	}
	return condition.Verdict{}, false
}

// Result is documented in package waitfor.
func (o Outcome) Result() (reconcile.Result, error) {
	switch {
	case o.outdated:
	case len(o.ordinary) > 0:
		return reconcile.Result{}, errors.Join(o.ordinary...)
	case len(o.terminal) > 0:
		return reconcile.Result{}, errors.Join(o.terminal...)
	}
	return reconcile.Result{RequeueAfter: o.requeue}, nil
}

// outdated is the outcome for an owner that has changed since it was read: a short requeue with no error.
func outdated() Outcome { return Outcome{outdated: true, requeue: status.ShortRequeue} }

// failure is the outcome of an error, which may be ordinary or terminal.
func failure(err error) Outcome {
	if isTerminal(err) {
		return Outcome{terminal: []error{err}}
	}
	return Outcome{ordinary: []error{err}}
}

// outcomeOf is the outcome of one wait.
func outcomeOf(result *decide.Result) Outcome {
	var out Outcome
	if result.Err != nil {
		out = failure(result.Err)
	}
	out.proceed, out.met, out.timedOut, out.requeue = result.Proceed, result.Met, result.TimedOut, result.Requeue
	return out
}

func (o *Outcome) hasError() bool { return len(o.ordinary)+len(o.terminal) > 0 }

// misuse is the outcome of a mistake in the operator's code. Its error is terminal, since no retry can help.
func misuse(err error) Outcome { return failure(reconcile.TerminalError(err)) }

func isTerminal(err error) bool { return errors.Is(err, reconcile.TerminalError(nil)) }

// merge combines other into o, which then proceeds only if both did. It leaves o's results as they are.
func (o *Outcome) merge(other *Outcome) {
	o.proceed = o.proceed && other.proceed
	o.met = o.met && other.met
	o.timedOut = o.timedOut || other.timedOut
	o.checked = o.checked || other.checked
	o.outdated = o.outdated || other.outdated
	o.requeue = decide.Sooner(o.requeue, other.requeue)
	o.ordinary = append(o.ordinary, other.ordinary...)
	o.terminal = append(o.terminal, other.terminal...)
}

// snapshot returns a copy that later merges into o leave alone.
func (o *Outcome) snapshot() Outcome {
	c := *o
	c.ordinary, c.terminal = slices.Clip(c.ordinary), slices.Clip(c.terminal)
	return c
}
