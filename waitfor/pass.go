package waitfor

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/engine"
)

// Pass gathers the waits and conditions of one reconcile into one status write.
// It is safe for concurrent use, and only [Pass.Commit] changes the owner.
type Pass engine.Pass

// Begin starts a pass over owner, as the reconcile has just read it. End it with
// [Pass.Commit], also when you return early.
func (w *Waiter) Begin(owner client.Object) *Pass { return (*Pass)((*engine.Waiter)(w).Begin(owner)) }

// Until runs the waits, and returns their outcome alone. A name may be waited on
// once per pass. Nothing is written, except before a [Poll] blocks.
//
// With no waits it proceeds if the pass can be used: the waiter is running, and
// the owner is neither paused nor older than the waiter's last write.
func (p *Pass) Until(ctx context.Context, waits ...Wait) Outcome {
	return Outcome((*engine.Pass)(p).Until(ctx, forEngine(make([]engine.Wait, 0, fewWaits), waits)...))
}

// Set adds a condition of your own to the pass's write. A zero ObservedGeneration
// becomes the owner's generation, LastTransitionTime moves only with Status, and a
// message that is too long is cut. Setting a wait's name ends that wait.
//
// Under [StoreAnnotation] it does not, and c is stored as far as the owner's conditions
// have room for it. If the owner has none, c is dropped.
func (p *Pass) Set(c metav1.Condition) { (*engine.Pass)(p).Set(c) }

// Remove adds the removal of a condition to the pass's write. Call it for a wait
// that no longer applies, or its condition stays as it was and counts as stuck.
func (p *Pass) Remove(name string) { (*engine.Pass)(p).Remove(name) }

// Observe makes Commit set the owner's status.observedGeneration too, if it has
// that field. Call it when the pass's conditions speak for the whole owner.
func (p *Pass) Observe() { (*engine.Pass)(p).Observe() }

// Condition returns the named condition as Commit would leave it.
func (p *Pass) Condition(name string) (metav1.Condition, bool) {
	return (*engine.Pass)(p).Condition(name)
}

// Fail adds an error of your own to the outcome of Commit, which then does not
// proceed. A conflict becomes a short requeue with no error. Nil is ignored.
func (p *Pass) Fail(err error) { (*engine.Pass)(p).Fail(err) }

// Reader reads as [Await] does: the next change to anything that it has been asked
// for wakes the owner. Use it in a [Probe] that needs several objects. Like a
// cache, it can be behind.
func (p *Pass) Reader() client.Reader { return (*engine.Pass)(p).Reader() }

// Commit saves the pass's conditions, in one write and only if they changed, and
// returns the merged outcome of everything in the pass.
//
// If the owner has changed since it was read, nothing is saved: the outcome does
// not proceed, and requeues shortly with no error. If the owner is gone, the
// outcome neither proceeds nor requeues.
func (p *Pass) Commit(ctx context.Context) Outcome { return Outcome((*engine.Pass)(p).Commit(ctx)) }

// fewWaits is how many waits are converted without an allocation.
const fewWaits = 4

// forEngine appends the waits to converted, in the engine's type. The caller makes that slice, so that it can stay
// on the stack.
func forEngine(converted []engine.Wait, waits []Wait) []engine.Wait {
	for i := range waits {
		converted = append(converted, engine.Wait(waits[i]))
	}
	return converted
}
